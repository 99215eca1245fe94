"""`ForgettingEntropy()` on what radios produce."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import resample_poly

import renyiflow as rf
from renyiflow.blocks import ArraySource, Collect, Entropy, FileSource, Scaler, Stack
from tests.reference import KINDS, draw, from_first_estimate, in_pieces, true_entropy

RECOVERY = round(10 / rf.ForgettingEntropy().forgetting)
BOTH = pytest.mark.parametrize("kind", ["gaussian", "complex"])


def settled(x, **settings):
    return rf.ForgettingEntropy(**settings).update(x)[RECOVERY:].mean()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-7, 1, 1e7])
@pytest.mark.parametrize("offset", [0, 10])
@pytest.mark.parametrize("window", [32, 3000])
def test_settles_on_the_true_entropy(kind, scale, offset, window):
    x = ((draw(kind, 60_000) + offset) * scale).astype("c8" if kind == "complex" else "f4")
    assert abs(settled(x, window=window) - true_entropy(kind, scale)) < 0.06


@BOTH
@pytest.mark.parametrize("factor", [4, 16])
def test_oversampled(kind, factor):
    x = draw(kind, 20_000)
    assert abs(settled(resample_poly(x, factor, 1)) - true_entropy(kind)) < 0.1
    assert abs(settled(np.repeat(x, factor)) - true_entropy(kind)) < 0.1


@BOTH
def test_eight_bit_noise(kind):
    steps = np.round(1.5 * draw(kind, 60_000))
    assert abs(settled(steps) - true_entropy(kind, 1.5)) < 0.2
    floats = ((steps - 0.5) / 127.5).astype("c8" if kind == "complex" else "f4")
    floats[1000:1100] = 0  # a dropout, half a step off the lattice
    assert abs(settled(floats) - true_entropy(kind, 1.5 / 127.5)) < 0.2


@BOTH
@pytest.mark.parametrize("quantise", [np.round, np.positive])
def test_behind_a_scaler_it_is_free_of_scale(kind, quantise):
    sink = Collect()
    (ArraySource(1e-4 * quantise(1.5 * draw(kind, 60_000))) | Scaler() | Entropy() | sink).run()
    expected = true_entropy(kind, 0.5**0.5 if kind == "complex" else 1)
    assert abs(sink.samples[0, RECOVERY:].mean() - expected) < (
        0.2 if quantise is np.round else 0.06
    )


def test_a_known_step_of_zero_lifts_the_floor():
    bits = np.sign(draw("gaussian", 20_000))
    entropies = rf.ForgettingEntropy().update(bits, step=0)
    assert_allclose(entropies[RECOVERY:].mean(), np.log(2 * 0.1 * np.sqrt(2 * np.pi)), atol=0.02)


FAULTS = {
    "nan": [np.nan] * 3000,
    "infinity": [np.inf, -np.inf],
    "outlier": [1e30],
    "outliers": 1e30 * draw("gaussian", 300),
    "short dropout": np.zeros(40),
    "long dropout": np.zeros(200_000),
    "stuck": np.full(20_000, 7.25),
    "ring-down": 0.9 ** np.arange(5000),
    "slow ring-down": 0.99 ** np.arange(10_000),
    "silence and an outlier": np.r_[np.zeros(500), 1e30, np.zeros(500)],
}


@BOTH
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("at", [0, 1, 2, 4000])
def test_recovers_from(kind, fault, at):
    channels, scale = 12, 1e-3
    clean = scale * (draw(kind, (channels, at + RECOVERY + 2000)) + 3)
    broken = np.insert(clean, [at], np.tile(FAULTS[fault], (channels, 1)), axis=1)
    entropies = rf.ForgettingEntropy().update(broken.astype("c8" if kind == "complex" else "f4"))
    assert np.isfinite(from_first_estimate(entropies)).all()
    assert abs(entropies[:, -2000:].mean() - true_entropy(kind, scale)) < 0.06


@BOTH
@pytest.mark.parametrize("ratio", [1e-14, 1e-3, 1e-2, 1e2, 1e14])
def test_follows_a_step_in_level(kind, ratio):
    x = draw(kind, (12, 3000 + RECOVERY + 2000))
    x[:, 3000:] *= ratio
    assert (
        abs(rf.ForgettingEntropy().update(x)[:, -2000:].mean() - true_entropy(kind, ratio)) < 0.06
    )


def test_recurring_outliers_do_not_keep_a_poisoned_start_alive():
    x = draw("gaussian", 30_000)
    x[1::200] = 1e30
    assert abs(settled(x) - true_entropy("gaussian")) < 0.06


def test_recovers_from_a_ring_down_through_all_of_float64():
    x = np.r_[
        draw("gaussian", 999), 0.99 ** np.arange(30_000), draw("gaussian", RECOVERY + 9000, 1)
    ]
    assert abs(rf.ForgettingEntropy().update(x)[-9000:].mean() - true_entropy("gaussian")) < 0.06


@pytest.mark.parametrize(
    "after",
    [
        lambda: Scaler() | Entropy(rf.ExactEntropy()),
        lambda: Stack(Scaler(), lambda x: x / 1.5) | Entropy(),
    ],
)
def test_the_quantisers_step_gets_through(after):
    (ArraySource(np.round(1.5 * draw("gaussian", 30_000))) | after() | (sink := Collect())).run()
    assert_allclose(sink.samples[:, RECOVERY:].mean(axis=1), true_entropy("gaussian"), atol=0.2)


def test_scaled_bursts_over_a_nearly_constant_floor_stay_in_range(recordings):
    (FileSource(recordings / "pwm.complex16s") | Scaler() | Entropy() | (sink := Collect())).run()
    assert np.nanmin(sink.samples) > -7
    assert np.nanmedian(sink.samples[:, :40_000]) < true_entropy("complex", 0.5**0.5) + 0.6


def test_reads_nan_until_the_first_estimate():
    entropies = rf.ForgettingEntropy().update(
        np.r_[np.nan, np.full(999, 5.0), draw("gaussian", 100)]
    )
    assert_array_equal(np.flatnonzero(np.isfinite(entropies)), np.arange(1025, 1100))


@BOTH
@pytest.mark.parametrize("window", [32, 2500])
def test_guards_do_not_depend_on_the_cuts(kind, window):
    noise = draw(kind, 3000)
    x = np.concatenate(
        [part for fault in FAULTS.values() for part in (fault[:2000], np.round(noise * 3))]
    )
    whole = rf.ForgettingEntropy(window=window).update(x)
    assert_allclose(
        in_pieces(rf.ForgettingEntropy(window=window).update, x), whole, rtol=0, atol=1e-6
    )
