"""The channeliser and the statistics on a GPU, against those on the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from renyiflow import blocks as b
from renyiflow.flowgraphs import check_block
from renyiflow.flowgraphs.chunk import join
from tests.reference import draw


def through(block, x):
    return join(list(b.ArraySource(x, chunk_length=1111) | block))


def samples(dtype, shape):
    return (100 * draw("complex" if np.dtype(dtype).kind == "c" else "laplacian", shape)).astype(
        dtype
    )


def bursty():
    x = samples("c8", 9000)
    x[5000:6000] += 300 * np.exp(1j * np.arange(1000))
    return x


@pytest.mark.parametrize("dtype", ["c8", "c16", "f4", "i2"])
@pytest.mark.parametrize("channels", [3, 20])
def test_monitor_channeliser(cupy, dtype, channels):
    x = samples(dtype, (2, 2500))
    x[0, 700] = 0 if dtype == "i2" else np.nan
    found, expected = (through(b.Channeliser(channels, device=each), x) for each in ("cuda", "cpu"))
    assert_allclose(found.samples, expected.samples, atol=1e-9 if dtype == "c16" else 1e-3)


@pytest.mark.parametrize("dtype", ["c8", "c16", "f4", "f8"])
@pytest.mark.parametrize("frame", [32, 208])
def test_monitor_statistics(cupy, dtype, frame):
    x = samples(dtype, (3, 1500))
    x[0, 100], x[0, 500:1000], x[1, 200:700], x[2] = np.nan, np.nan, 7, np.round(x[2] / 80)
    found, expected = (through(b.Statistics(frame, device=each), x) for each in ("cuda", "cpu"))
    assert_allclose(found.samples, expected.samples, atol=2e-4)


def test_monitor_finds_the_same_events(cupy):
    found, expected = (
        through(b.Monitor(4, frame=32, device=each), bursty()) for each in ("cuda", "cpu")
    )
    assert found.events == expected.events != ()


def test_only_readings_come_back(harness):
    card = harness()
    readings = through(b.Monitor(4, frame=64, device="cuda"), bursty())
    assert card.counts["bytes down"] == 6 * 8 * readings.samples.size


def test_the_command_sends_a_recording_across_once(harness, folder):
    pytest.importorskip("zmq")
    from renyiflow.cli import app

    card, x = harness(), np.tile(bursty(), 3)
    x.tofile("in.cf32")
    options = ["--rate", "1M", "--channels", "4", "--device", "cuda"]
    assert not app(["monitor", "in.cf32", *options], standalone_mode=False)
    assert x.nbytes <= card.counts["bytes up"] + card.counts["bytes placed"] < 1.1 * x.nbytes
    assert card.counts["bytes down"] < x.nbytes / 10


def test_the_gpu_blocks_keep_the_contract(harness):
    harness()
    check_block(
        lambda: b.Channeliser(2, [1, 2, 3, 4, 5], device="cuda") | b.Statistics(32, device="cuda"),
        draw("complex", 300),
    )


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("  __syncthreads();\n  if (group + fast", "  if (group + fast"),
        ("__syncthreads();\n    if (threadIdx.x < half)", "if (threadIdx.x < half)"),
        ("channel + fast + s.first_bin", "channel + fast"),
    ],
)
def test_the_harness_would_see_a_fault_here(harness, right, wrong):
    harness(edit=lambda code: code.replace(right, wrong))
    found, expected = (
        through(b.Monitor(4, frame=64, device=each), bursty()) for each in ("cuda", "cpu")
    )
    assert not np.allclose(found.samples, expected.samples, atol=1e-3)
