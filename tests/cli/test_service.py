"""The systemd unit and the logrotate rule of docs/outputs.md, and a terminal that closes."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from renyiflow import blocks as b
from tests.cli.conftest import start
from tests.cli.test_monitor import logged, wait_for
from tests.conftest import missing

PAGE = (Path(__file__).parents[2] / "docs/outputs.md").read_text(encoding="utf-8")


def from_the_docs(language, folder):
    text = re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]
    text = text.replace("/opt/renyiflow/bin", str(Path(sys.executable).parent))
    return re.sub(r"/var/\w+/renyiflow", str(folder), text)


def program(name):
    return shutil.which(name, path=f"{os.defpath}:/usr/sbin") or missing(name)


def test_systemd_accepts_the_unit(folder):
    Path("renyiflow.service").write_text(from_the_docs("ini", folder))
    command = [program("systemd-analyze"), "verify", "./renyiflow.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "renyiflow.service" not in result.stderr, result.stderr


@pytest.mark.parametrize("directive", ["", "copytruncate"])
def test_the_units_command_lasts_through_rotations_and_restarts(folder, address, directive):
    line = re.search(r"ExecStart=\S+ (.*)", from_the_docs("ini", folder))[1]
    line = line.replace("tcp://127.0.0.1:5555", address)

    def rotate(reload):
        rule = re.sub(r"systemctl .*", reload, from_the_docs("text", folder))
        Path("rule").write_text(rule.replace("    compress\n", f"    {directive}\n"))
        subprocess.run([program("logrotate"), "--force", "--state", "status", "rule"], check=True)

    def wait_for_more():
        count = len(logged())
        wait_for(lambda: len(logged()) >= count + 3 or monitor.poll() is not None)
        assert monitor.poll() is None, monitor.stderr.read()

    with start(f"simulate {address} --pass-tags --scenario tone") as sender:
        try:
            for ending in signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGTERM:
                with start(line) as monitor:
                    try:
                        wait_for_more()
                        rotate(f"kill -HUP {monitor.pid}")
                        wait_for_more()
                    finally:
                        monitor.send_signal(ending)
                if ending == signal.SIGTERM:
                    assert monitor.returncode == 143
                    rotate("true")  # while it is down
        finally:
            sender.kill()
    events = [event for path in Path().glob("events.jsonl*") for event in logged(path)]
    starts = [e["start"] for e in events if e["kind"] == "signal" and not e.get("unfinished")]
    assert len(starts) == len(set(starts)) >= 15
    assert len([event for event in events if event["kind"] == "gap"]) >= 3


def start_in_a_terminal(line):
    """Returns the process, and the side of its terminal that a user would close."""

    def take_the_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which nohup would have left ignored
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = start(line, **streams, preexec_fn=take_the_terminal)
    os.close(theirs)
    return process, ours


def read_until(terminal, words):
    shown = b""
    while words not in shown:
        shown += os.read(terminal, 1 << 16)


def test_files_are_written_before_the_page_waits(folder):
    (b.Scenario(length=1 << 17) | b.RawSink("a.cu8")).run()
    outputs = "--plot h.png --events a.sigmf-meta --events events.jsonl --listen 127.0.0.1:0"
    process, terminal = start_in_a_terminal(f"monitor a.cu8 {outputs}")
    with process:
        try:
            read_until(terminal, b"the page stays up")
            assert len(json.loads(Path("a.sigmf-meta").read_text())["annotations"]) == 2
            assert Path("h.png").read_bytes().endswith(b"IEND\xaeB`\x82")
        finally:
            os.close(terminal)
        assert process.wait(60) == 128 + signal.SIGHUP


def test_closing_the_terminal_stops_a_live_run_with_its_files_whole(folder, address):
    line = f"monitor {address} --format cf32 --events events.jsonl --plot h.png"
    with start(f"simulate {address}") as sender:
        process, terminal = start_in_a_terminal(line)
        with process:
            try:
                read_until(terminal, b"Entropy over time")
                os.close(terminal)
                assert process.wait(60) == 128 + signal.SIGHUP
            finally:
                sender.kill(), process.kill()
    assert Path("h.png").exists()
