"""The literal estimators against the float64 equations, on both sides of the switch to the grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde

import renyiflow as rf
from tests import reference
from tests.reference import draw, in_pieces

paper = rf.ForgettingEntropy.paper
BOTH = pytest.mark.parametrize("kind", ["gaussian", "complex"])


def assert_close(found, expected, atol=1e-4):
    assert_allclose(found, expected, rtol=0, atol=atol, equal_nan=False)


def narrow(x):
    return x.astype(np.complex64 if np.iscomplexobj(x) else np.float32)


def with_outlier(x):
    x[len(x) // 3] = 1e30
    return narrow(x)


SIGNALS = {
    "float32": narrow,
    "offset": lambda x: x + 1e7,
    "offset step": lambda x: x + 1e7 * (np.arange(len(x)) > len(x) // 2),
    "cauchy": lambda x: x / draw("gaussian", len(x), seed=9),
    "outlier": with_outlier,
    "60 dB steps": lambda x: x * 1000.0 ** (np.arange(len(x)) // 700 % 2),
    "few values": np.round,
}
HARD = pytest.mark.parametrize("signal", SIGNALS)


@BOTH
@HARD
@pytest.mark.parametrize("track_scale", [False, True])
@pytest.mark.parametrize("window", [100, 2100])
def test_forgetting_recursion(kind, signal, track_scale, window):
    x, settings = SIGNALS[signal](draw(kind, 2 * window + 1500)), (0.01, window, 0.05, track_scale)
    whole = paper(*settings).update(x)
    assert_close(whole, reference.forgetting_entropy(x, *settings))
    assert_close(in_pieces(paper(*settings).update, x), whole, 1e-6)


@given(
    kind=st.sampled_from(reference.KINDS),
    forgetting=st.sampled_from([1e-7, 0.002, 0.3, 0.9]),
    window=st.integers(1, 600),
    sigma=st.sampled_from([0.01, 0.3, 5.0]),
    scale=st.sampled_from([1e-20, 1e-3, 1.0, 1e20]),
    track_scale=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_settings(kind, forgetting, window, sigma, scale, track_scale, seed):
    x = narrow(draw(kind, 700, seed) * scale)
    settings = forgetting, window, sigma if track_scale else sigma * scale, track_scale
    found = in_pieces(paper(*settings).update, x, seed)
    assert_close(found, reference.forgetting_entropy(x, *settings))


@pytest.mark.parametrize("window", [10, 500])
def test_potential_far_below_what_float32_holds(window):
    ramp = np.arange(900, dtype=np.float32)
    expected = reference.forgetting_entropy(ramp, 0.5, window, 0.05)
    assert expected[-1] > 190
    assert_close(paper(0.5, window, 0.05).update(ramp), expected)


@BOTH
@HARD
@pytest.mark.parametrize("sigma", [0.01, 0.3])
def test_exact_recursion(kind, signal, sigma):
    x = SIGNALS[signal](draw(kind, 2000))
    whole = rf.ExactEntropy(sigma).update(x)
    assert_close(whole, reference.exact_entropy(x, sigma))
    assert_close(in_pieces(rf.ExactEntropy(sigma).update, x), whole, 1e-6)


@BOTH
@HARD
@pytest.mark.parametrize("count", [300, 1500])
def test_batch_entropy_of_any_order(kind, signal, count):
    x = SIGNALS[signal](draw(kind, count))
    for alpha in 0, 0.5, 1, 2, 7:
        assert_close(rf.entropy(x, alpha, 0.1), reference.batch_entropy(x, alpha, 0.1))


def test_batch_entropy_against_scipy():
    x = draw("laplacian", 3000)
    densities = gaussian_kde(x, 0.2 / x.std(ddof=1))(x)
    assert_close(rf.information_potential(x, 0.2), densities.mean(), 1e-5)
    assert_close(rf.entropy(x, 1 + 1e-13, 0.2), -np.log(densities).mean())
    assert_close(rf.entropy(x, 1e6, 0.2), -np.log(densities.max()))
    assert_close(rf.entropy(x, np.inf, 0.2), -np.log(densities.max()))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, ">i2", np.int32, np.uint64, np.float16])
def test_integers_count_at_face_value(dtype):
    x = np.random.default_rng(0).integers(0, 120, 500).astype(dtype)
    assert_close(paper(0.01, 20, 2).update(x), reference.forgetting_entropy(x, 0.01, 20, 2))
    assert_close(rf.ExactEntropy(2).update(x), reference.exact_entropy(x, 2))
    assert_close(rf.entropy(x, 2, 2), reference.batch_entropy(x, 2, 2))


def test_float64_after_float32_keeps_its_precision():
    first, second = narrow(draw("gaussian", 300)), draw("gaussian", 300) + 1e7
    estimator = paper(0.05, 50, 0.1)
    found = np.concatenate([estimator.update(first), estimator.update(second)])
    assert_close(
        found, reference.forgetting_entropy(np.concatenate([first, second]), 0.05, 50, 0.1)
    )


def test_eq_8_the_forgetting_recursion_tends_to_the_exact_one():
    """Run eq. 7 with λ = 1 − k²/(k+1)² and L = k. With λ = 1 it gives each window's mean."""
    x, sigma = draw("uniform", 20_000), 0.1
    means = np.exp(-paper(1, len(x), sigma).update(x))
    potentials = [means[0]]
    for k in range(1, len(x)):
        potentials.append(potentials[-1] + (1 - k**2 / (k + 1) ** 2) * (means[k] - potentials[-1]))
    difference = np.abs(np.exp(-rf.ExactEntropy(sigma).update(x)) - potentials)
    assert difference[200] > 8 * difference[2000] > 64 * difference[-1]
    assert difference[-1] < 3e-4


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize("sigma", [0.1, 1.0])
def test_closed_forms(kind, sigma):
    x, expected = draw(kind, 400_000), reference.smoothed_entropy(kind, sigma)
    assert_close(rf.entropy(x, 2, sigma), expected, 0.008)
    assert_close(rf.ExactEntropy(sigma).update(x)[-1], expected, 0.008)
    for window in 100, 5000:
        assert_close(paper(0.001, window, sigma).update(x)[20_000:].mean(), expected, 0.01)
