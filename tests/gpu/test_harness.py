"""What only the harness can show: that it catches faults, and what crosses the bus."""

import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import renyiflow as rf
from renyiflow.blocks import ArraySource, FileSource, Scaler, Stack
from renyiflow.dsp.scaling import RunningScale
from renyiflow.errors import DeviceError, ParameterError
from renyiflow.gpu import feeding
from tests.gpu.harness import CompileException, DeviceArray, Stream
from tests.reference import draw

X = draw("gaussian", (2, 3000)).astype(np.float32)


def paper(device="cuda", window=300):
    return rf.ForgettingEntropy.paper(0.01, window, 0.1, device=device)


def check(x=X):
    assert_allclose(paper().update(x), paper("cpu").update(x), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("right", "wrong", "symptom"),
    [
        ("- s.window + done;", "- s.window + done + 1;", "Not equal"),
        (
            "if (me >= threads) return;",
            "s.sums[row * s.length + place.first + me] = 0;",
            "out of bounds",
        ),
        ("if (done) __syncthreads();", "", "Not equal"),
        (
            "double total = 0;\n  for (Index done",
            "double total = 0; if (me) return; for (Index done",
            "barrier",
        ),
    ],
    ids=["window off by one", "write past the end", "missing barrier", "divergent barrier"],
)
def test_a_planted_fault_is_caught(harness, right, wrong, symptom):
    harness()
    check()
    harness(edit=lambda code: code.replace(right, wrong))
    with pytest.raises(AssertionError, match=symptom):
        check()


def test_a_missing_wait_between_streams_is_caught(harness, monkeypatch):
    harness()
    monkeypatch.setattr(Stream, "wait_event", lambda *_: None)
    with pytest.raises(AssertionError), np.errstate(invalid="ignore"):
        check()


def test_small_samples_cross_as_they_are_and_readings_are_thinned_first(harness):
    card = harness()
    paper().update(np.int8(X * 9), keep=slice(99, None, 100))
    assert (card.counts["bytes up"], card.counts["bytes down"]) == (X.size, 4 * X.size // 100)


def test_an_eight_bit_recording_crosses_as_it_is(harness, folder):
    card = harness()
    np.zeros(5000, np.uint8).tofile("in.cu8")
    (chunk,) = FileSource("in.cu8", device="cuda")
    assert (chunk.samples.nbytes, card.counts["bytes placed"]) == (20_000, 5000)


def test_device_arrays_never_touch_the_host_and_nothing_waits(harness):
    card, estimator = harness(), paper("auto")
    tensor = types.SimpleNamespace(storage=card.asarray(X), __dlpack_device__=lambda: (2, 0))
    estimator.update(tensor)
    before = card.counts["allocations"]
    assert isinstance(estimator.update(tensor), DeviceArray)
    assert card.counts["allocations"] == before + 1  # the output
    assert card.counts["bytes up"] == card.counts["bytes down"] == card.stream.done == 0


def test_few_long_channels_get_as_many_threads_as_many_short_ones(harness):
    for shape in (8, 1 << 14), (1 << 11, 64):
        card = harness()
        paper().update(card.asarray(np.zeros(shape, np.float32)))
        assert card.counts["sum_windows"] == 1 << 17


def test_samples_on_another_card_are_refused(harness):
    samples = harness().asarray(X)
    samples.device = types.SimpleNamespace(id=1)
    with pytest.raises(DeviceError, match="began on GPU 0"):
        paper().update(samples)


def test_a_fan_in_takes_branches_from_either_side(harness):
    harness()
    (chunk,) = ArraySource(X) | Stack(Scaler(device="cuda"), Scaler())
    assert_allclose(chunk.samples[:2], chunk.samples[2:], atol=1e-5)


def test_offsets_past_32_bits(harness):
    card, far = harness(), np.zeros((2, 2**31 + 2**12), np.int16)[:, : 2**31 + 300 : 2**23]
    far[...] = X[:, : far.shape[1]] * 2
    assert_allclose(
        paper().update(DeviceArray(card, far)).get(), paper("cpu").update(far), atol=1e-4
    )


def test_auto_takes_the_gpu_only_for_a_large_job(harness, monkeypatch):
    card = harness()
    paper("auto", 4).update(X)
    rf.ForgettingEntropy(device="auto").update(np.zeros((2, 1 << 19), np.int8))
    assert not card.counts
    monkeypatch.setattr(feeding, "HOST_BATCH", 1 << 19)
    paper("auto", 1).update(np.zeros((2, 1 << 19), np.int8))
    assert card.counts["sum_windows"]


def test_without_a_gpu_cuda_fails_and_auto_does_not(harness, monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    harness(memory=1000)
    with pytest.raises(DeviceError, match="out of memory: use fewer channels"):
        paper().update(X)
    harness().cuda.runtime.getDeviceCount = no_driver
    with pytest.raises(DeviceError, match="needs an NVIDIA GPU and a driver"):
        paper()
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match="needs CuPy: pip install"):
        paper()
    assert paper("auto", 1).update(np.zeros(1 << 20)).shape == (1 << 20,)
    with pytest.raises(ParameterError, match="cpu, cuda or auto"):
        paper("gpu")


def test_a_card_that_is_too_old_is_named_and_auto_falls_back(harness):
    def refuse():
        raise CompileException("nvrtc: error: invalid value for --gpu-architecture")

    harness().RawModule = lambda **_: types.SimpleNamespace(compile=refuse)
    with pytest.raises(DeviceError, match="do not compile for this card: nvrtc"):
        paper().update(X)
    assert paper("auto", 1).update(np.zeros(1 << 20)).shape == (1 << 20,)


def test_a_scaler_waits_for_its_upload(harness):
    harness()
    scale = RunningScale(device="cuda")
    scale.update(X)
    assert not scale._gpu._feeder._up.queue
