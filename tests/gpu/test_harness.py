"""What only the harness can show: that it catches faults, and what crosses the bus."""

import sys
import types
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow import devices
from renyiflow.blocks import ArraySource, Channeliser, Collect, Entropy, FileSource, Scaler, Stack
from renyiflow.dsp.scaling import RunningScale
from renyiflow.errors import DeviceError, ParameterError
from renyiflow.flowgraphs import Map
from renyiflow.gpu import placement
from renyiflow.gpu.placement import takes_gpu
from tests.gpu.harness import DeviceArray, Stream, Tensor
from tests.reference import draw

X = draw("gaussian", (2, 3000)).astype(np.float32)


def paper(device="cuda", window=300):
    return rf.ForgettingEntropy.paper(0.005, window, 0.1, device=device)


def check(x=X):
    assert_allclose(paper().update(x), paper("cpu").update(x), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("right", "wrong", "symptom"),
    [
        (
            "head < farthest ? head - farthest + RING",
            "head < farthest ? head - farthest + RING - 1",
            "Not equal",
        ),
        ("used == GROUP && first >= 0 && first + GROUP <= s.kept", "true", "out of bounds"),
        (
            "places + SIZE, group);\n    lanes::synchronise();",
            "places + SIZE, group);",
            "Not equal",
        ),
        ("if (channel < s.channels)", "if (channel < s.channels && threadIdx.x)", "barrier"),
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
    card, estimator = harness(), paper()
    samples = card.asarray(X)
    estimator.update(samples)
    before = card.counts["allocations"]
    assert isinstance(estimator.update(samples), DeviceArray)
    assert card.counts["allocations"] == before + 1  # the output
    assert card.counts["bytes up"] == card.counts["bytes down"] == card.stream.done == 0


def test_another_librarys_array_is_waited_for_and_outlives_the_kernels(harness, monkeypatch):
    def check_tensor():
        harness()
        assert_allclose(paper().update(Tensor(X)).get(), paper("cpu").update(X), atol=1e-4)

    check_tensor()
    monkeypatch.setattr(devices, "weakref", types.SimpleNamespace(finalize=lambda *_: Tensor))
    with pytest.raises(AssertionError):
        check_tensor()


@pytest.mark.parametrize(
    "make", [rf.ForgettingEntropy, partial(rf.ForgettingEntropy.paper, window=100, sigma=0.1)]
)
def test_one_long_channel_fills_the_card_and_its_guesses_hold(harness, make):
    """With `mend` unable to redo a piece, any guess that was still wrong would show."""
    card = harness(
        edit=lambda code: code.replace(
            "if (!is_redone) continue;", "if (is_redone) abort(); continue;"
        )
    )
    x = draw("gaussian", 12_800).astype(np.float32) + 100
    x[[1000, 7000]] = np.nan
    found = make(0.05, device="cuda").update(x)
    assert_allclose(found, make(0.05).update(x), rtol=0, atol=1e-4)
    assert card.counts["guess"] == 3 * 32 * 8 and not card.counts["advance"]


def test_a_scaler_and_the_estimator_are_one_launch(harness):
    card = harness()
    (chunk,) = ArraySource(X) | Scaler(device="cuda") | Entropy(every=100, device="cuda")
    assert card.counts["advance"] == 32
    assert card.counts["bytes down"] < X.nbytes / 10  # the readings, and the states once
    (expected,) = ArraySource(X) | Scaler() | Entropy(every=100)
    assert_allclose(chunk.on_host(), expected.samples, atol=1e-4)


def test_a_branch_cannot_change_what_another_sees(harness):
    def double(samples):
        samples *= 2
        return samples

    samples, sinks = harness().asarray(X), [Collect(), Collect()]
    (ArraySource(samples) | [Map(double) | sinks[0], sinks[1]]).run()
    assert_array_equal([sinks[0].samples, sinks[1].samples, samples.get()], [2 * X, X, X])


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


@pytest.mark.parametrize(
    ("shape", "dtype", "is_there", "cores", "is_chosen"),
    [
        ((1, 10_000), "f4", True, 2, False),  # one team would do it all
        ((1, 1 << 25), "f4", True, 16, True),
        ((4096, 4096), "f4", True, 64, True),
        ((2, 3000), "f4", False, 1, False),
        ((4096, 4096), "f4", False, 2, True),
        ((4096, 4096), "f4", False, 64, False),  # which are faster than the bus
        ((4096, 4096), "f8", True, 2, True),
    ],
)
def test_auto_takes_the_faster(harness, monkeypatch, shape, dtype, is_there, cores, is_chosen):
    card, samples = harness(multiprocessors=132), np.broadcast_to(np.zeros(1, dtype), shape)
    monkeypatch.setenv("RENYIFLOW_THREADS", str(cores))
    samples = DeviceArray(card, samples) if is_there else samples
    assert takes_gpu("auto", samples, rf.ForgettingEntropy()._work((shape[0], 1, 1))) == is_chosen


@pytest.mark.parametrize(("forgetting", "shape"), [(4e-5, (1, 1 << 25)), (1e-4, (16, 10**7))])
def test_auto_counts_on_no_cut_that_will_not_be_made(harness, monkeypatch, forgetting, shape):
    harness(multiprocessors=132)
    monkeypatch.setenv("RENYIFLOW_THREADS", "2")
    work = rf.ForgettingEntropy(forgetting)._work((shape[0], 1, 1))
    assert not takes_gpu("auto", np.broadcast_to(np.float32(0), shape), work)


def test_auto_runs_where_it_chose(harness, monkeypatch):
    card = harness()
    assert isinstance(paper("auto").update(card.asarray(X[:1])), np.ndarray)
    monkeypatch.setattr(placement, "_LAUNCH", -1e9)
    assert isinstance(paper("auto").update(card.asarray(X[:1])), DeviceArray)


def test_a_missing_fft_is_named_and_auto_falls_back(harness, monkeypatch):
    harness(extras=["cupy"])
    monkeypatch.setattr(placement, "_LAUNCH", -1e9)
    x = draw("complex", 1 << 20)
    with pytest.raises(DeviceError, match="cannot load a CUDA library: pip install"):
        list(ArraySource(x[:99]) | Channeliser(4, device="cuda"))
    (chunk,) = ArraySource(x) | Channeliser(4, device="auto")
    assert isinstance(chunk.samples, np.ndarray)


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


def test_kernels_that_do_not_compile_are_named_and_auto_falls_back(harness, monkeypatch):
    harness(edit=lambda code: "#error too old\n" + code)
    monkeypatch.setattr(placement, "_LAUNCH", -1e9)
    with pytest.raises(DeviceError, match=r"do not compile for this card: .*too old"):
        paper().update(X)
    assert paper("auto").update(np.zeros(1 << 20)).shape == (1 << 20,)


def test_a_scalers_pinned_buffers_outlive_their_upload(harness):
    harness()
    assert_allclose(
        RunningScale(device="cuda").update(X).get(), RunningScale().update(X), atol=1e-5
    )
