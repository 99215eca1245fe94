"""Against the real GNU Radio."""

import contextlib
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from renyiflow import blocks as b
from renyiflow.dsp.filtering import low_pass
from renyiflow.errors import FormatError
from renyiflow.flowgraphs import Tag
from tests.blocks.network.test_zmq import PATIENCE, collect
from tests.blocks.test_gating import bursts
from tests.conftest import missing
from tests.reference import draw, true_entropy

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".venv-gnuradio/bin/python"
CONDA = ROOT / ".venv-conda"
LINKS = pytest.mark.parametrize(
    ("sends", "receives", "key"),
    [("pub", "sub", None), ("pub", "sub", "ch1"), ("push", "pull", None), ("rep", "req", None)],
)


@pytest.fixture(autouse=True)
def gnuradio(folder):
    if not PYTHON.exists():
        missing(
            "GNU Radio: install it (Debian's gnuradio and python3-venv), and run `make test-all`"
        )


@contextlib.contextmanager
def peer(name, *arguments):
    command = [PYTHON, Path(__file__).with_name("peer.py"), name, json.dumps(arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def ending_of(process):
    output = process.communicate(timeout=90)[0]
    assert process.returncode == 0
    return json.loads(output.splitlines()[-1]) if output else None


def send_to(process, graph):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(graph.run)
        try:
            return ending_of(process)
        finally:
            graph.stop()


@LINKS
@pytest.mark.parametrize("pass_tags", [False, True])
def test_from_gnu_radio(address, sends, receives, key, pass_tags):
    with peer("send", address, sends, pass_tags, key):
        source = b.ZmqSource(address, socket=receives, channels=2, key=key, idle_timeout=PATIENCE)
        received = collect(source, 50_000)
    values = received.samples.T.ravel()
    first = 2 * received.indices[0] if pass_tags else values[0].real
    assert_array_equal(values, (first + np.arange(100_000)) % 40_000 * (1 - 1j))
    facts = {"time": 1_700_000_000.25, "frequency": 433.92e6, "rate": 25e4} if pass_tags else {}
    assert {tag.key: tag.value for tag in received.tags} == facts
    assert all(tag.index % 20_000 == 7 for tag in received.tags)


@LINKS
@pytest.mark.parametrize("pass_tags", [False, True])
def test_to_gnu_radio(address, sends, receives, key, pass_tags):
    x = draw("complex", (2, 20_000)).astype("c8")
    source = b.ArraySource(
        x, 48e3, tags=[Tag(9, "frequency", 1e8), Tag(15_000, "time", 12.5)], chunk_length=7000
    )
    sink = b.ZmqSink(address, socket=sends, key=key, pass_tags=pass_tags, wait=True)
    with peer("receive", address, receives, pass_tags, key) as process:
        tags = send_to(process, source | sink)
    assert_array_equal(np.load("received.npy"), x)
    assert (
        tags
        == [[0, "rx_rate", 48e3], [9, "rx_freq", 1e8], [15_000, "rx_time", [12, 0.5]]] * pass_tags
    )


@pytest.mark.parametrize(
    ("pdu", "expected"),
    [
        (False, {"sample": 0, "signal": 1.5}),
        (True, [{"sample": 0, "channels": 1, "decimation": 1}, [1.5, 2]]),
    ],
)
def test_readings_reach_its_message_blocks(address, pdu, expected):
    with peer("receive_message", address) as process:
        graph = b.ArraySource([1.5, 2]) | b.ZmqMessageSink(address, socket="push", pdu=pdu)
        assert send_to(process, graph) == [pdu, expected]


def test_its_pdus_reach_us(address):
    with peer("send_pdus", address):
        received = collect(b.ZmqMessageSource(address, socket="pull", idle_timeout=PATIENCE), 4)
    assert_array_equal(received.samples[0], [1.5, -2, 1.5, -2])
    assert received.tags[1] == Tag(2, "pdu", {"freq": 1e8})


@pytest.mark.parametrize(
    ("kind", "channels", "every", "scale"), [("gaussian", 1, 1, False), ("complex", 3, 50, True)]
)
def test_hosted_blocks_give_what_ours_do(kind, channels, every, scale):
    x = np.round(2 * draw(kind, (channels, 30_000))).astype("c8" if kind == "complex" else "f4")
    np.save("given.npy", x)
    with peer("host", every, scale) as process:
        ending_of(process)
    source = b.ArraySource(x) | b.Scaler() if scale else b.ArraySource(x)
    assert_allclose(
        np.load("received.npy"), collect(source | b.Entropy(every=every), 10**6).samples, atol=1e-5
    )


def check_overflow(result):
    assert_array_equal(result.samples[0], np.arange(100_000) * 1j)
    assert_array_equal(result.indices, np.r_[:70_001, 320_001:350_000])
    assert [tag for tag in result.tags if tag.key == "gap"] == [(320_001, "gap", 250_000)]
    assert (result.chunks[0].rate, result.to_xarray().frequency) == (1e6, 1e8)
    assert_allclose(result.times[-1].astype(float) / 1e9, 1.7e9 + 0.35, rtol=0, atol=3e-6)


def test_the_docs_recipe_keeps_the_first_tags_and_counts_an_overflow(address):
    with peer("overflow", address):
        time.sleep(1.5)  # the radio starts first
        source = b.ZmqSource(address, socket="pull", idle_timeout=PATIENCE)
        (source | b.Head(100_000) | (result := b.Collect())).run()
    check_overflow(result)
    assert source.losses.samples == 250_000


@pytest.mark.parametrize("is_detached", [False, True])
def test_its_file_meta_sink(is_detached):
    with peer("record_meta", is_detached, 1) as process:
        ending_of(process)
    (b.FileSource("a.dat") | (result := b.Collect())).run()
    check_overflow(result)


def test_the_times_that_its_file_meta_sink_makes_up_are_no_gaps():
    with peer("record_meta", True, 0.25) as process:
        ending_of(process)
    os.truncate("a.dat", 8 * 50_000)  # as when the headers reach the disk first
    (b.FileSource("a.dat") | (result := b.Collect())).run()
    assert_array_equal(result.indices, np.arange(50_000))


def test_headers_that_are_left_from_another_recording_are_doubted(caplog):
    with peer("record_meta", True, 1) as process:
        ending_of(process)
    b.FileSource("a.dat")
    assert not caplog.text
    np.random.default_rng(0).normal(0, 300, 100_000).astype("i2").tofile("a.dat")
    with pytest.raises(FormatError, match="cs16"):
        b.FileSource("a.dat")
    assert "a.dat.hdr describes more or fewer samples" in caplog.text
    source = b.FileSource("a.dat", "cs16")
    assert (source.length, source.rate) == (50_000, None)


def built_and_run(example, folder, compiler=("grcc",), python=PYTHON):
    home = {key: value for key, value in os.environ.items() if not key.startswith(("XDG", "GRC"))}
    home["HOME"] = str(folder)
    subprocess.run([sys.executable, "-m", "renyiflow", "install-grc"], env=home, check=True)
    subprocess.run([*compiler, "-o", ".", ROOT / f"examples/{example}.grc"], env=home, check=True)
    return subprocess.check_output([python, f"{example}.py"], timeout=120, text=True)


def test_the_example_builds_and_runs(folder):
    built_and_run("entropy_of_noise", folder)
    entropies = np.fromfile("entropy.f32", "f4")
    assert len(entropies) == 2000
    assert abs(entropies[50:].mean() - true_entropy("complex", 0.5**0.5)) < 0.06


@pytest.mark.parametrize("version", ["Debian's", "conda-forge's"])
def test_the_gating_example_keeps_only_the_bursts(version, folder):
    programs = ()
    if version == "conda-forge's":
        if not (CONDA / ".installed").exists():
            missing("GNU Radio 3.10.12: with micromamba, run `make .venv-conda/.installed`")
        (folder / ".local/state/gnuradio").mkdir(parents=True)  # which hides the old folder
        programs = [CONDA / "compiler/bin/grcc"], CONDA / "runtime/bin/python"
    printed = built_and_run("gated_bursts", folder, *programs)
    kept = np.fromfile("bursts.cf32", "c8")
    assert printed.count("kind . signal") == 4
    assert len(kept) == pytest.approx(4 * (25_000 + 2 * 100), rel=0.02)
    assert np.mean(abs(kept) ** 2) == pytest.approx(1.01, abs=0.03)


def test_every_block_in_the_palette_compiles(folder):
    (folder / ".grc_gnuradio").mkdir()
    (folder / ".grc_gnuradio/mine.py").touch()
    built_and_run("entropy_of_noise", folder)
    assert not (folder / ".local/state/gnuradio/renyiflow_gate.block.yml").exists()
    text = (ROOT / "examples/gated_bursts.grc").read_text()
    draw("complex", 5000).astype("c8").tofile("normal.cf32")
    text = text.replace(
        "connections:",
        "- {name: d, id: renyiflow_divergence, parameters: {reference: normal.cf32}, states: {}}\n"
        "- {name: n, id: blocks_null_sink, parameters: {type: float}, states: {}}\n"
        "- {name: m, id: renyiflow_monitor, parameters: {}, states: {}}\n"
        "connections:\n- [head, '0', d, '0']\n- [d, '0', n, '0']\n- [head, '0', m, '0']",
    )
    Path("all.grc").write_text(text)
    subprocess.run(["grcc", "all.grc"], env=os.environ | {"HOME": str(folder)}, check=True)
    subprocess.run([PYTHON, "gated_bursts.py"], check=True, timeout=120)
    assert "hosting.monitor(" in Path("gated_bursts.py").read_text()


@pytest.mark.parametrize(
    ("name", "kind"), [("monitor", "complex"), ("gate", "complex"), ("gate", "gaussian")]
)
def test_hosted_events_and_gating_are_ours(name, kind):
    x = bursts(kind, 700_001, (100_000, 103_000), (300_000, 450_000), (690_000, 700_001))
    np.save("given.npy", x)
    source = b.ArraySource(x, 1e5, tags=[Tag(0, "frequency", 1e8)])
    (source | b.Gate(b.Monitor()) | (ours := b.Collect())).run()
    with peer("watch", name, name == "gate") as process:
        events, tags = ending_of(process)
    assert [each["kind"] for each in events].count("signal") == 3
    assert events == ours.events
    if name == "gate":
        assert_array_equal(np.load("received.npy"), ours.samples[0])
        jumps = np.flatnonzero(np.diff(ours.indices, prepend=-9) > 1)
        places = [[at, "index", ours.indices[at]] for at in jumps]
        assert sorted(tags) == sorted([[0, "rx_freq", 1e8], *places])


def test_hosted_divergence_is_ours():
    x, reference = np.split(draw("complex", 9000).astype("c8"), 2)
    np.save("given.npy", x + 1)
    reference.tofile("normal.cf32")
    with peer("diverge", "normal.cf32") as process:
        ending_of(process)
    (ours,) = b.ArraySource(x + 1) | b.Divergence(reference, every=10)
    assert_allclose(np.load("received.npy"), ours.samples[0], atol=1e-5)


def test_our_channeliser_is_gnu_radios():
    x, taps = draw("complex", 16 * 500).astype(np.complex64), low_pass(16)
    np.save("given.npy", x)
    with peer("channelise", 16, taps.tolist()) as process:
        ending_of(process)
    theirs = np.fft.fftshift(np.load("received.npy"), axes=0)
    (ours,) = b.ArraySource(x) | b.Channeliser(16)
    # GNU Radio counts a carrier's phase from the last sample of a group, and we from the first.
    turned = ours.samples * np.exp(2j * np.pi * ours.centres * 15)[:, None]
    assert theirs.shape[1] > 400
    assert_allclose(turned[:, : theirs.shape[1]], theirs, atol=1e-5)


def test_gnu_radio_reads_our_events(address):
    with peer("receive_message", address) as process:
        sink = b.ZmqEventSink(address, pmt=True, socket="push")
        _, event = send_to(process, b.Scenario("stuck", length=1 << 16) | b.Monitor() | sink)
    assert (event["kind"], event["stop"] - event["start"]) == ("stuck", 16_384)


def test_tables_and_plots_work_in_gnu_radios_python():
    Path("in.csv").write_text("Flow\n" + "\n".join(map(str, draw("gaussian", 3000))))
    command = [PYTHON, "-m", "renyiflow", "monitor", "in.csv", "-o", "h.csv", "--plot", "h.png"]
    subprocess.run(command, check=True, timeout=120)
    assert np.loadtxt("h.csv", delimiter=",", skiprows=1)[:, -1].mean() == pytest.approx(
        1.27, abs=0.1
    )
    subprocess.run([PYTHON, "-m", "compileall", "-q", ROOT / "renyiflow"], check=True)
