"""The real rtl_tcp, and SoapySDR with its RTL-SDR module, over a stand-in for librtlsdr."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from renyiflow import blocks as b
from renyiflow.blocks.network import soapy_library
from renyiflow.errors import MissingExtra
from tests.conftest import free_address, missing

RADIO = "soapy://driver=rtlsdr"


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    if not (all(map(shutil.which, ["gcc", "rtl_tcp"])) and ctypes.util.find_library("SoapySDR")):
        missing("gcc, rtl-sdr and soapysdr-module-rtlsdr")
    library = tmp_path_factory.mktemp("dongle") / "librtlsdr.so"
    source = Path(__file__).with_name("librtlsdr.c")
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-o", library, source, "-lm"], check=True)
    return str(library)


@pytest.fixture
def start(stand_in, folder):
    """Starts a program that has the dongle."""
    started, settings = [], {"LD_PRELOAD": stand_in, "DONGLE_UNPLUGGED": str(folder / "unplugged")}

    def start(*command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | settings, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def run(start):
    return lambda line: start(sys.executable, "-m", "renyiflow", *line.split())


@pytest.fixture
def server(start):
    port = free_address().rpartition(":")[2]
    start("rtl_tcp", "-a", "127.0.0.1", "-p", port)
    return f"rtl_tcp://127.0.0.1:{port}"


def ending(process):
    output, errors = process.communicate(timeout=120)
    return process.returncode, [json.loads(line) for line in output.splitlines()], errors


def check_bursts(events):
    bursts = [each for each in events if each["kind"] == "signal" and "unfinished" not in each]
    assert len(bursts) >= 4
    assert_allclose(np.median([each["frequency"] for each in bursts]), 100.3e6, rtol=0, atol=2e3)
    assert_allclose(np.median([each["duration"] for each in bursts]), 0.016, atol=1e-3)


@pytest.mark.parametrize("link", ["soapy", "rtl_tcp"])
def test_a_burst_is_logged_truly(link, run, request):
    address = RADIO if link == "soapy" else request.getfixturevalue("server")
    options = "--frequency 100.1M --rate 1M --gain 20 --samples 1500000 --events -"
    status, events, errors = ending(run(f"monitor {address} {options}"))
    assert status == 0, errors
    assert "gain 200" in errors or link == "rtl_tcp"
    check_bursts(events)


def test_rtl_tcp_serves_one_client_after_another(run, server):
    for _ in range(2):
        status, events, errors = ending(
            run(f"monitor {server} --frequency 100.1M --rate 1M --samples 1500000")
        )
        assert status == 0, errors
        check_bursts(events)


def test_a_sweep_tags_each_tuning(run):
    options = "--sweep 100.1M,433.92M --dwell 0.5 --rate 1M --samples 2000000 --events -"
    status, events, errors = ending(run(f"monitor {RADIO} {options}"))
    assert status == 0, errors
    check_bursts(events)
    starts = [each["start"] for each in events]
    assert {start // 500_000 for start in starts} == {0, 2}


@pytest.mark.parametrize(
    ("link", "options", "message"),
    [
        ("soapy", "--rate 500k", "225,001 to 300,000 or 900,001 to 3,200,000 samples/s"),
        ("soapy", "--frequency 2.4G", "Hz, not 2,400,000,000"),
        ("soapy", "--sweep 100M,5M", "Hz, not 5,000,000"),
        ("soapy", "--gain 90", "0 to 49.6 dB"),
        ("soapy", "--antenna LNA", "it has RX"),
        ("rtl_tcp", "--rate 500k", "225,001 to 300,000 or 900,001 to 3,200,000 samples/s"),
        ("rtl_tcp", "--frequency 2.4G", "R820T"),
    ],
)
def test_a_refused_setting_is_an_error(link, options, message, run, request):
    address = RADIO if link == "soapy" else request.getfixturevalue("server")
    status, _, errors = ending(run(f"entropy {address} {options} -o h.csv"))
    assert (status, message in errors, "Traceback" in errors) == (2, True, False), errors
    assert not Path("h.csv").exists()


def wait_for(words, process):
    assert any(words in line for line in process.stderr)


def test_an_unplugged_radio_is_waited_for(run):
    (flag := Path("unplugged")).touch()
    process = run(f"entropy {RADIO} --frequency 100M --rate 2.4M --every 100000 -o h.sigmf-meta")
    wait_for("waiting for a radio", process)
    flag.unlink()
    while not Path("h.sigmf-meta").exists():
        time.sleep(0.1)
    flag.touch()
    wait_for("the radio stopped", process)
    flag.unlink()
    size = Path("h.sigmf-data").stat().st_size
    while Path("h.sigmf-data").stat().st_size < size + 24:
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    ending(process)
    assert None in b.FileSource("h").recording.values_of("gap")


def test_an_overflow_is_a_gap(start):
    program = """
import json, time
from renyiflow.blocks import *
source = SoapySource("driver=rtlsdr", rate=3.2e6)
for number, chunk in enumerate(source | Head(5_000_000)):
    time.sleep(1.5 * (number == 1))
    print(json.dumps([tag.value for tag in chunk.tags if tag.key == "gap"]))
"""
    status, gaps, errors = ending(start(sys.executable, "-c", program))
    assert (status, [None] in gaps, "overflowed" in errors) == (0, True, True), errors


def test_what_is_missing_gets_its_install_command(stand_in, monkeypatch):
    with pytest.raises(MissingExtra, match=r"no driver nonesuch \(it has .*rtlsdr.*apt install"):
        b.SoapySource("driver=nonesuch")
    soapy_library._library.cache_clear()
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    with pytest.raises(MissingExtra, match=r"need SoapySDR 0\.8 or later: apt install"):
        b.SoapySource("driver=rtlsdr")
