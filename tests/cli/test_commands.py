import io
import json
import os
import resource
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import zmq
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow.blocks import Collect, Head, ZmqSource
from renyiflow.formats import gr_stream
from tests.cli.conftest import start
from tests.conftest import free_address
from tests.reference import draw, from_first_estimate

X = draw("complex", 30_000).astype(np.complex64)


@pytest.fixture(autouse=True)
def recording(folder):
    X.tofile("in.cf32")


def table(source):
    return np.loadtxt(source, delimiter=",", skiprows=1, ndmin=2)


def test_both_bursts_stand_out_of_a_real_recording(run, recordings):
    name = "homematic.complex32s"
    status, out, err = run(f"entropy {recordings / name} --plot h.png -o h.csv")
    assert (status, out) == (0, "")
    assert "ci16_le (I/Q), 1 channel, rate unknown" in err
    assert Path("h.png").read_bytes().startswith(b"\x89PNG")
    labels = next(
        e for e in json.loads((recordings / "manifest.json").read_text()) if e["file"] == name
    )
    entropies = table("h.csv")[:, 1]
    idle = max(entropies[start + 64 : stop].max() for start, stop in labels["idle"])
    assert all(entropies[start + 1000 : stop].min() > idle + 4 for start, stop in labels["bursts"])


def test_every_public_recording_opens(run, recordings):
    for entry in json.loads((recordings / "manifest.json").read_text()):
        option = "--format cu8" if entry["file"].endswith(".bin") else ""
        assert run(f"entropy {recordings / entry['file']} {option} -o h.npy")[0] == 0
        assert np.isfinite(from_first_estimate(np.load("h.npy"))).all()


def test_standard_output_holds_the_table_alone(run):
    _, out, err = run("entropy in.cf32 --every 1000 --rate 2000 --samples 5500")
    assert out.startswith("sample,seconds,entropy\n")
    indices, seconds, entropies = table(io.StringIO(out)).T
    assert_array_equal(indices, [999, 1999, 2999, 3999, 4999])
    assert_allclose(seconds, indices / 2000)
    assert_allclose(entropies, rf.ForgettingEntropy().update(X)[999:5000:1000], atol=2e-6)
    assert "5,500 samples, 5 readings" in err


def test_info_says_what_was_understood_and_why(run):
    Path("in.cf32").rename(name := "gqrx_20260102_030405_433920000_250000_fc.raw")
    status, out, _ = run(f"info {name} --rate 2.4M")
    assert status == 0
    assert [" ".join(line.split()) for line in out.splitlines()[1:]] == [
        "format cf32_le (I/Q) the name, as gqrx writes it",
        "channels 1 the default",
        "scale as stored",
        "rate 2,400,000 samples/s --rate",
        "frequency 433,920,000 Hz the name, as gqrx writes it",
        "time 2026-01-02T03:04:05Z at sample 0 the name, as gqrx writes it",
        "length 30,000 samples, 0.0125 s the size of the file",
    ]
    assert "cu8 (I/Q)" in run(f"info {name} --format cu8 --no-check")[1]
    assert "at 868,300,000 Hz" in run(f"entropy {name} --frequency 868.3MHz -o h.npy")[2]


def test_info_prints_a_files_text_as_text(run):
    Path("\x1b[2J.csv").write_text("[red]\x1b[1mvolts\n1.5\n2.5\n")
    _, out, _ = run("info \x1b[2J.csv")
    assert "[red]" in out
    assert "\x1b" not in out


def test_a_raw_file_loads_no_other_formats_library():
    listing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with start("entropy in.cf32 -o h.npy", env=listing, text=True) as process:
        loaded = {line.split("|")[-1].strip() for line in process.communicate()[1].splitlines()}
    assert "renyiflow.formats.opening" in loaded
    assert not loaded & {"soundfile", "sigmf", "pyarrow", "pandas"}


def test_exact(run):
    run("entropy in.cf32 --exact --sigma 0.2 -o h.npy")
    assert_allclose(np.load("h.npy")[-1], rf.entropy(X, 2, 0.2), atol=1e-4)


def test_standard_input_with_invalid_and_partial_samples():
    broken = np.insert(X, 100, np.nan)
    with start("entropy - --format cf32") as process:
        out, err = process.communicate(broken.tobytes() + b"12")
    assert_allclose(table(io.BytesIO(out))[:, 1], rf.ForgettingEntropy().update(broken), atol=2e-6)
    assert b"partial sample" in err
    assert b"skipped 1 invalid sample" in err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("nowhere.cu8 -o old.csv", 1, "nowhere.cu8: No such file"),
        ("empty.cu8 -o old.csv", 1, "empty.cu8 is empty"),
        ("old.csv", 1, "no column of plain numbers"),
        ("- -o old.csv", 1, "give --format"),
        ("in.cf32 --format cu8 -o old.csv", 1, "more likely cf32"),
        ("in.cf32 --rate 2,4M", 2, "such as 48000, 2.4M"),
        (". -o old.csv", 1, "is a folder"),
        ("in.cf32 --format cf33", 1, "unknown format 'cf33'"),
        ("in.cf32 --every 0 -o old.csv", 2, "every must be"),
        ("in.cf32 --every often", 2, "--every"),
        ("in.cf32 --rate nan", 2, "rate must be"),
        ("in.cf32 --exact --window 5", 2, "--exact takes no --window"),
        ("in.cf32 --device tpu", 2, "cpu, cuda or auto"),
        ("in.cf32 --exact --device cuda", 2, "runs on the CPU"),
        ("tcp://127.0.0.1:9", 2, "give --format"),
        ("tcp://127.0.0.1 --format cf32", 2, "tcp://HOST:PORT"),
        ("tcp://127.0.0.1:9 --format cf32 --socket push", 2, "an input is sub, pull or req"),
        ("tcp://127.0.0.1:9 --format cf32 --curve old.csv", 1, "not a key"),
        ("rtl_tcp://127.0.0.1:9 --curve old.csv", 2, "cannot encrypt"),
        ("in.cf32 -o ipc://out --messages pdu --pass-tags", 2, "--messages takes no"),
        ("in.cf32 --colour", 2, "--colour"),
        ("in.cf32 -o h.xlsx", 2, "must end in"),
        ("in.cf32 -o old.csv --plot no/h.png", 1, "no/h.png: No such file"),
        ("in.cf32 -o link.csv", 2, "link.csv is also an input"),
        ("in.cf32 -o old.csv --checkpoint in.cf32", 2, "in.cf32 is also an input"),
        ("in.cf32 -o h.csv --checkpoint old.csv", 1, "not a renyiflow checkpoint"),
        ("in.cf32 --checkpoint state", 1, "standard output cannot be taken back"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(run, line, status, message):
    Path("empty.cu8").touch()
    Path("old.csv").write_text("precious")
    Path("link.csv").hardlink_to("in.cf32")
    found, out, err = run(f"entropy {line}")
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert message in err
    assert Path("old.csv").read_text() == "precious"
    assert Path("in.cf32").read_bytes() == X.tobytes()


def test_a_full_disk_leaves_whole_rows(run):
    np.tile(X, 3).tofile("in.cf32")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    run("entropy in.cf32 -o h.npy")  # so that no kernel is cached under the limit
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_200_000, hard))
    try:
        status, _, err = run("entropy in.cf32 -o h.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert (status, err.splitlines()[-1]) == (1, "renyiflow: error: h.csv: File too large")
    assert_allclose(table("h.csv")[:, 1], np.load("h.npy")[: 1 << 16], atol=2e-6)


def test_a_closed_pipe():
    with start("entropy in.cf32") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == 141
        assert process.stderr.read().endswith(b"error: standard output was closed by its reader\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_waiting_command_with_its_file_whole(number):
    def default_handler():  # a shell starts background jobs with SIGINT ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start("entropy - --format cf32 -o h.npy", preexec_fn=default_handler) as process:
        process.stdin.write(X.tobytes())
        process.stdin.flush()
        while not Path("h.npy").exists() or Path("h.npy").stat().st_size < 8 * len(X):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert_allclose(np.load("h.npy"), rf.ForgettingEntropy().update(X), atol=1e-6)


def test_a_recording_that_grew_is_resumed(run):
    X[:12_345].tofile("in.cf32")
    run("entropy in.cf32 --every 10 -o h.npy --checkpoint state")
    X.tofile("in.cf32")
    _, _, err = run("entropy in.cf32 --every 10 -o h.npy --checkpoint state")
    assert "resuming at sample 12,345" in err
    assert_allclose(np.load("h.npy"), rf.ForgettingEntropy().update(X)[9::10], atol=1e-6)


def test_help_loads_no_heavy_library():
    listing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with start("entropy --help", env=listing, text=True) as process:
        out, err = process.communicate()
    loaded = {line.split("|")[-1].strip() for line in err.splitlines()}
    assert "--every" in out
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "matplotlib"}


def test_demo(run):
    _, out, _ = run("demo")
    assert "missed" not in out and "nothing" not in out
    assert out.count(" signal ") == 24 and all(
        f"\n{name} " in out for name in ("tone", "fsk", "ofdm")
    )
    assert Path("renyiflow-demo.png").exists()


def test_a_simulation_through_sockets_is_what_the_file_gives(run, address):
    run("simulate scene.cf32 --samples 200000")
    run("entropy scene.cf32 --every 100 -o direct.npy")
    onward = free_address()
    with (
        start(
            f"simulate {address} --samples 200000 --socket push --pass-tags --flat-out"
        ) as sender,
        start(
            f"entropy {address} --format cf32 --socket pull --every 100 --samples 200000 "
            f"-o {onward} --wait"
        ) as middle,
    ):
        readings = Collect()
        (ZmqSource(onward, "f32", idle_timeout=60) | Head(2000) | readings).run()
        assert (sender.wait(60), middle.wait(60)) == (0, 0)
    assert_allclose(readings.samples[0], np.load("direct.npy"), atol=1e-5)
    truth = Path("simulation.truth.jsonl").read_text()
    assert truth == Path("scene.cf32.truth.jsonl").read_text()
    assert [json.loads(line)["signal"] for line in truth.splitlines()] == ["tone", "psk", "ook"]


def test_a_recording_is_played_as_it_is(run):
    assert run("simulate copy.cf32 --recording in.cf32")[0] == 0
    assert Path("copy.cf32").read_bytes() == X.tobytes()
    assert "is also an input" in run("simulate in.cf32 --recording in.cf32")[2]
    assert "give --rate" in run("simulate copy.cf32 --recording in.cf32 --realtime")[2]


def test_a_waiting_command_says_so_and_stops_cleanly(address):
    with start(f"entropy {address} --format cf32 -o h.csv") as process:
        assert any(b"waiting for a PUB sender from tcp://" in line for line in process.stderr)
        process.terminate()
        assert process.wait(60) == 143


def test_losses_are_summed_up(run, address):
    def send():
        with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
            socket.bind(address)
            for offset in 0, 400:
                socket.send(gr_stream.header(offset, []) + X[:100].tobytes())

    threading.Thread(target=send).start()
    _, out, err = run(f"entropy {address} --format cf32 --socket pull --every 100 --samples 200")
    assert_array_equal(table(io.StringIO(out))[:, 0], [99, 499])
    assert "300 samples lost in 1 gap" in err


def test_keygen_never_overwrites(run):
    assert (run("keygen secret")[0], run("keygen secret")[0]) == (0, 1)
