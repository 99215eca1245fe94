import os
import signal
import socket
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
# A shell's background job ignores Ctrl-C, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


def missing(what):
    """Skip for want of something, except in CI, which must have it all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def public_data(name):
    if "RENYIFLOW_TEST_DATA" not in os.environ:
        missing("RENYIFLOW_TEST_DATA, a folder that holds the public recordings and frames")
    return Path(os.environ["RENYIFLOW_TEST_DATA"]).resolve() / name


@pytest.fixture(scope="session")
def recordings():
    return public_data("recordings")


@pytest.fixture(scope="session")
def frames():
    return public_data("gr-zeromq-frames")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def address():
    return free_address()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
