"""The GPU path against the reference and the CPU: on the harness, and on a card if there is one."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow.blocks import ArraySource, Collect, Entropy, FileSource, Scaler
from renyiflow.errors import ParameterError
from renyiflow.estimators.forgetting import lags
from renyiflow.flowgraphs import check_block
from renyiflow.gpu import feeding
from tests import reference
from tests.estimators.test_defaults import FAULTS
from tests.estimators.test_equations import SIGNALS, narrow
from tests.reference import draw, in_pieces

BOTH = pytest.mark.parametrize("kind", ["gaussian", "complex"])
paper = rf.ForgettingEntropy.paper


def assert_close(found, expected):
    found = found if isinstance(found, np.ndarray) else found.get()
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=0, atol=1e-4)


def on_both(x, **settings):
    gpu, cpu = (rf.ForgettingEntropy(device=device).update for device in ("cuda", "cpu"))
    return gpu(x, **settings), cpu(x if isinstance(x, np.ndarray) else x.get(), **settings)


@BOTH
@pytest.mark.parametrize("signal", ["float32", "offset step", "outlier"])
@pytest.mark.parametrize("track_scale", [False, True])
def test_literal_equations(cupy, kind, signal, track_scale):
    x, settings = SIGNALS[signal](draw(kind, 5500)), (0.01, 100, 0.05, track_scale)
    expected = reference.forgetting_entropy(x, *settings)
    assert_close(paper(*settings, device="cuda").update(cupy.asarray(x)), expected)
    assert_close(in_pieces(paper(*settings, device="cuda").update, x, longest=900), expected)


@pytest.mark.parametrize(
    ("x", "settings"),
    [
        pytest.param(
            draw("complex", 14_000), (0.01, 13_000, 0.1), id="window beyond shared memory"
        ),
        pytest.param(narrow(draw("gaussian", 300)), (1, 1, 2.0), id="no memory"),
        pytest.param(np.arange(900, dtype="f4"), (0.5, 10, 0.05), id="faint"),
        pytest.param(narrow(draw("complex", 900) * 1e-20), (0.3, 9, 0.3, True), id="tiny"),
        pytest.param(narrow(draw("gaussian", 900) * 1e20), (0.3, 9, 1e19), id="huge"),
    ],
)
def test_extremes(cupy, x, settings):
    assert_close(
        paper(*settings, device="cuda").update(x), reference.forgetting_entropy(x, *settings)
    )


@BOTH
@pytest.mark.parametrize("resident", [False, True])
def test_every_guard(cupy, kind, resident):
    x = draw(kind, (len(FAULTS) + 1, 4000)) + 5
    for row, fault in zip(x, FAULTS.values(), strict=False):
        row[:300], row[1500:2700] = np.resize(fault, 300), np.resize(fault, 1200)
    x[-1] = np.round(x[-1])
    x = narrow(x)
    gpu, cpu = rf.ForgettingEntropy(device="cuda"), rf.ForgettingEntropy()
    assert_close(gpu.update(cupy.asarray(x) if resident else x), cpu.update(x))
    assert_array_equal(gpu.skipped, cpu.skipped)


@pytest.mark.parametrize("forgetting", [0.3, 1e-7])
def test_short_and_thinned_histories_on_a_large_offset(cupy, forgetting, monkeypatch):
    monkeypatch.setattr(lags, "_MOST_SLOTS", 16)
    x = narrow(np.sin(np.arange(6000) / 40) + draw("gaussian", (2, 6000)) * [[0], [1]] + 1000)
    gpu, cpu = (rf.ForgettingEntropy(forgetting, device=each) for each in ("cuda", "cpu"))
    assert_close(in_pieces(gpu.update, x), cpu.update(x))


def test_the_scale_starts_again_after_a_fall(cupy):
    assert_close(*on_both(narrow(draw("gaussian", 7500) * np.where(np.arange(7500) < 500, 1e4, 1))))


def test_a_memory_shorter_than_a_group_on_a_square_wave(cupy):
    x = np.sign(np.sin(np.arange(4000, dtype="f4") / 20 + 0.1))
    found, expected = (rf.ForgettingEntropy(0.5, device=each).update(x) for each in ("cuda", "cpu"))
    assert_allclose(found, expected, rtol=0, atol=5e-3)


def eventful(kind, length=7000):
    """Channels in which a guess at the state is right, is wrong at first, and stays wrong."""
    x = draw(kind, (4, length)) * 1e-3 + 0.3
    x[1, ::97], x[2, 1500:5500], x[3, 2000:4500] = np.nan, 0.3, np.nan
    x[3, 5000:] = np.round(x[3, 5000:] * 2000) / 2000
    return narrow(x)


@BOTH
@pytest.mark.parametrize(
    "make", [rf.ForgettingEntropy, partial(paper, window=40, sigma=0.2, track_scale=True)]
)
def test_long_channels_are_cut_in_time(cupy, kind, make, monkeypatch):
    monkeypatch.setattr(feeding, "DEVICE_BATCH", 20_000)
    x, keep = eventful(kind), slice(3, None, 2)
    gpu, cpu = make(0.04, device="cuda"), make(0.04)
    assert_close(gpu.update(cupy.asarray(x), keep=keep), cpu.update(x, keep=keep))
    assert_array_equal(gpu.skipped, cpu.skipped)
    cpu.restore(gpu.state())
    assert_close(gpu.update(x[:, :333]), cpu.update(x[:, :333]))


@BOTH
@pytest.mark.parametrize("chunk_length", [77, 4321])
def test_scaler_and_entropy_as_one_kernel(cupy, kind, chunk_length):
    x, sinks = cupy.asarray(eventful(kind)[1:]), {"cuda": Collect(), "cpu": Collect()}
    for device, sink in sinks.items():
        blocks = Scaler(0.05, device=device) | Entropy(forgetting=0.04, every=3, device=device)
        (ArraySource(x, chunk_length=chunk_length) | blocks | sink).run()
    assert_close(*(sink.samples for sink in sinks.values()))


def test_an_estimator_that_is_out_of_step_with_its_scaler(cupy):
    x, sinks = narrow(draw("gaussian", (2, 900))), {"cuda": Collect(), "cpu": Collect()}
    for device, sink in sinks.items():
        estimator = rf.ForgettingEntropy(device=device)
        estimator.update(x[:, :45])
        (ArraySource(x) | Scaler(device=device) | Entropy(estimator) | sink).run()
    assert_close(*(sink.samples for sink in sinks.values()))


@pytest.mark.parametrize(
    "make", [rf.ForgettingEntropy, partial(paper, window=9, sigma=0.1, track_scale=True)]
)
def test_a_small_forgetting_factor_does_not_stall(cupy, make):
    """From a state with a long past, where each group adds less than float32's last digit."""
    cpu, gpu = make(1e-8), make(1e-8, device="cuda")
    cpu.update(narrow(draw("gaussian", 3_000_000)) + 1e4)
    gpu.restore(cpu.state())
    x = narrow(draw("laplacian", 9000)) + 1e4
    assert_close(gpu.update(x), cpu.update(x))
    for name in {"scale_deviation", "potentials", "variances"} & set(cpu.state()):
        assert_allclose(gpu.state()[name], cpu.state()[name], rtol=1e-7)


def test_a_misshapen_step_on_the_card_is_named(cupy):
    x = cupy.asarray(draw("gaussian", (2, 50)))
    with pytest.raises(ParameterError, match=r"step is shaped \(7,\)"):
        rf.ForgettingEntropy(device="cuda").update(x, step=cupy.asarray(np.ones(7)))


def test_scattered_invalid_samples_with_known_steps(cupy):
    x, steps = draw("gaussian", (3, 3000)), np.linspace(0, 1, 3000)
    x[np.random.default_rng(0).random(x.shape) < [[0], [0.3], [1]]] = np.nan
    assert_close(*on_both(x, step=steps))


@pytest.mark.parametrize("shape", [(1, 1), (300, 70), (33, 257)])
def test_shapes(cupy, shape):
    assert_close(*on_both(narrow(draw("gaussian", shape))))


@pytest.mark.parametrize(
    "keep", [slice(9, None, 10), slice(4000, None, 9000), slice(5, 9), slice(0)]
)
def test_thinning(cupy, keep):
    x = draw("gaussian", (4, 4100))
    x[1, ::7] = np.inf
    assert_close(*on_both(x, keep=keep))
    assert_close(*on_both(cupy.asarray(x), keep=keep))


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "u2", ">i2", "i4", "u4", "i8", "u8", "f2", "g", ">c8"]
)
def test_sample_types(cupy, dtype):
    assert_close(*on_both(np.random.default_rng(0).integers(-9, 99, 300).astype(dtype)))


def test_strided_device_arrays(cupy):
    assert_close(*on_both(cupy.asarray(draw("complex", (6, 900)))[::-2, ::3]))


@BOTH
def test_scaler_and_entropy_in_a_flowgraph(cupy, kind):
    x = narrow(np.round(2 * draw(kind, (3, 4000))))
    x[1, 500] = np.nan
    outputs = []
    for device in "cuda", "cpu":
        scaled, readings = Collect(), Collect()
        source = ArraySource(x, chunk_length=2500)
        (source | Scaler(device=device) | scaled | Entropy(every=7, device=device) | readings).run()
        outputs.append((scaled.samples, readings.samples))
    for found, expected in zip(*outputs, strict=True):
        assert_close(found, expected)


@pytest.mark.parametrize(
    "make", [lambda: Scaler(device="cuda"), lambda: Entropy(device="cuda", every=3)]
)
def test_conformance(cupy, make):
    check_block(make, draw("gaussian", (2, 170)), tolerance=1e-5)


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("window", [32, 500])
def test_a_checkpoint_moves_between_devices(cupy, devices, window, folder):
    x = narrow(draw("laplacian", (2, 2000)))

    def build(device):
        blocks = Scaler(device=device) | Entropy(window=window, device=device)
        return ArraySource(x, chunk_length=900) | blocks | (sink := Collect()), sink

    (first, _), (second, resumed), (unbroken, expected) = map(build, (*devices, "cpu"))
    first.run("state", progress=first.stop)
    assert second.run("state").resumed
    unbroken.run()
    assert_close(resumed.samples, expected.samples)


@pytest.mark.parametrize("format", ["cu8", "cs16", "f32", "ci16_be"])
def test_a_recording_is_decoded_on_the_card(cupy, format, folder):
    np.float32(draw("gaussian", 3000)).tofile("in.bin")
    readings = [Collect(), Collect()]
    for device, sink in zip(("cuda", "cpu"), readings, strict=True):
        source = FileSource("in.bin", format, channels=2, device=device, chunk_length=999)
        (source | Entropy(device=device) | sink).run(f"{device}.checkpoint")
    assert_close(*(sink.samples for sink in readings))
