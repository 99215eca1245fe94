import subprocess
import sys

import pytest

from renyiflow import cli

COMMAND = [sys.executable, "-m", "renyiflow"]


@pytest.fixture
def run(capfd, monkeypatch):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["renyiflow", *line.split()])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code or 0, *capfd.readouterr()

    return run


def start(line, **settings):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(COMMAND + line.split(), **(pipes | settings))
