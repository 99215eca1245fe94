import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow.detection.frames import _lags, frame_statistics, null_spreads
from tests.reference import draw


def by_definition(frame):
    """In float64 throughout, with a kernel that is never floored."""
    axes, centred = 1 + np.iscomplexobj(frame), frame - frame.mean()
    variance = centred.var(ddof=1) / axes
    lags = np.rint(len(frame) * np.array([13, 17, 23, 29, 33, 37, 43, 47]) / 100).astype(int)
    squares = np.abs([centred - np.roll(centred, lag) for lag in lags]) ** 2
    # For the entropy, each 16 samples meet 8 other runs of 16, in reverse.
    places, runs = np.arange(len(frame)), _lags(len(frame))[8:].reshape(-1, 8)
    others = (runs.repeat(16, axis=0) + 15 - places[:, None] % 16) % len(frame)
    spread_squares = np.abs(centred[others] - centred[:, None])[others != places[:, None]] ** 2

    def entropy(width, squares=squares):
        return -np.log(np.exp(-squares / (2 * width)).mean() / (2 * np.pi * width) ** (axes / 2))

    powers = np.abs(np.fft.fft(centred)) ** 2
    return (
        10 * np.log10(axes * variance),
        entropy(variance / 16, spread_squares),
        axes / 2 * np.log(2 * np.pi * 3 * variance) - entropy(variance),
        -np.log(((powers / powers.sum()) ** 2).sum() * len(frame) / 2),
        abs(frame.mean()),
    )


@pytest.mark.parametrize("kind", ["laplacian", "complex"])
@pytest.mark.parametrize("frame", [32, 208])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-100, 0), (1, 1e8)])
def test_statistics_are_as_defined(kind, frame, scale, offset):
    x = draw(kind, (3, 200 * frame)) * scale + offset
    found = np.array(frame_statistics(x, frame))
    for row, number in (0, 0), (2, 199):
        assert_allclose(
            found[:, row, number], by_definition(x[row].reshape(-1, frame)[number]), atol=2e-4
        )


@pytest.mark.parametrize(("kind", "axes"), [("gaussian", 1), ("complex", 2)])
def test_white_noise_has_the_stated_means_and_spreads(kind, axes):
    x = draw(kind, (1, 256 * 4000))
    found, spreads = (
        frame_statistics((x / x.real.std()).astype("c8" if axes == 2 else "f4"), 256),
        null_spreads(256, axes),
    )
    assert found.entropy.mean() == pytest.approx(
        axes / 2 * np.log(2 * np.pi * (2 + 1 / 16)), abs=0.02
    )
    assert_allclose([found.shape.mean(), found.spectrum.mean()], 0, atol=0.012)
    for name in "level", "shape", "spectrum":
        assert getattr(found, name).std() == pytest.approx(getattr(spreads, name), rel=0.08)


@pytest.mark.parametrize("frame", [32, 64, 256, 4096])
@pytest.mark.parametrize("phase", [0, 0.2])
def test_a_carrier_that_turns_once_a_frame_has_its_batch_entropy(frame, phase):
    periods = np.r_[2, 3, 4, 8, frame / 2, frame, np.geomspace(2.1, frame, 60)]
    x = np.exp(2j * np.pi * np.arange(8 * frame) / periods[:, None] + 1j * phase)
    expected = [rf.entropy(row[:frame], sigma=0.25 * 0.5**0.5) for row in x]
    assert_allclose(frame_statistics(x, frame).entropy.mean(axis=1), expected, atol=0.3)


def test_coarse_samples_do_not_read_low():
    x = np.round(draw("gaussian", (1, 25_600)) * 1.5)
    assert frame_statistics(x, 256).entropy.mean() == pytest.approx(np.log(1.5) + 1.2655, abs=0.1)


def test_constant_and_invalid_frames():
    x = np.full((1, 96), 0.1)
    x[0, 32:64], x[0, 70] = np.nan, np.inf
    constant = [-np.inf, np.nan, 0, 0, 0.1]
    assert_array_equal(
        np.array(frame_statistics(x, 32))[:, 0].T, [constant, [np.nan] * 5, constant]
    )
