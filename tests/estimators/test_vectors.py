import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import renyiflow as rf
from renyiflow.errors import CheckpointError, ParameterError

MAKERS = {
    "guarded": rf.ForgettingEntropy,
    "paper": lambda: rf.ForgettingEntropy.paper(0.01, 21, 0.5, track_scale=True),
    "exact": rf.ExactEntropy,
    "no self-terms": lambda: rf.ExactEntropy(0.5, self_terms=False),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def correlated(axes, length):
    """Unit-variance Gaussian vectors, and their covariance."""
    covariance = 0.6 ** np.abs(np.subtract.outer(range(axes), range(axes)))
    return np.linalg.cholesky(covariance) @ normal(axes, length), covariance


def smoothed_entropy(covariance, widths):
    return np.linalg.slogdet(2 * np.pi * (2 * covariance + np.diag(widths**2)))[1] / 2


@pytest.mark.parametrize(("axes", "sigma"), [(2, 0.25), (3, 0.254), (4, 0.365), (8, 0.655)])
def test_defaults_match_the_closed_form_at_any_scales(axes, sigma):
    (x, covariance), scales = correlated(axes, 40_000), np.geomspace(1e-70, 1e-40, axes)
    readings = rf.ForgettingEntropy().update([(x + 50) * scales[:, None]])[0, 5000:]
    expected = smoothed_entropy(covariance, np.full(axes, sigma)) + np.log(scales).sum()
    assert readings.mean() == pytest.approx(expected, abs=0.03)
    assert readings.std() < 0.08


@pytest.mark.parametrize("axes", [2, 4])
def test_exact_defaults_approach_the_true_entropy(axes):
    (x, covariance), scales = correlated(axes, 5000), np.geomspace(1e-3, 1e6, axes)
    reading = rf.ExactEntropy().update([x * scales[:, None]])[0, -1]
    expected = smoothed_entropy(covariance, np.zeros(axes)) + np.log(scales).sum()
    assert reading == pytest.approx(expected, abs=0.15)


def test_the_literal_equations():
    x = normal(3, 200)
    kernels = stats.norm.pdf(x[:, :, None] - x[:, None], scale=0.7).prod(axis=0)
    potentials = [kernels[0, 0]]
    for k in range(1, 200):
        potentials.append(0.95 * potentials[-1] + 0.05 * kernels[k, max(k - 21, 0) : k].mean())
    found = rf.ForgettingEntropy.paper(0.05, 21, 0.7).update([x])[0]
    assert_allclose(found, -np.log(potentials), atol=1e-4)
    exact = [-np.log(kernels[:k, :k].mean()) for k in range(1, 201)]
    assert_allclose(rf.ExactEntropy(0.7).update([x])[0], exact, atol=1e-4)


def test_a_complex_dimension_is_two_axes():
    x = normal(1, 4, 20_000)
    iq = x[:, ::2] + 1j * x[:, 1::2]
    fixed = [rf.ForgettingEntropy.paper(0.01, 40, 0.5).update(each) for each in (x, iq)]
    assert_allclose(*fixed, atol=1e-9)
    tracked = rf.ForgettingEntropy().update(iq * [[1], [100]])[0, 3000:].mean()
    expected = smoothed_entropy(np.eye(4), np.full(4, 0.365)) + 2 * np.log(100)
    assert tracked == pytest.approx(expected, abs=0.04)


def test_one_dimension_is_the_plain_stream(make):
    x, step = normal(2, 1, 300), np.full((2, 1, 300), 0.5)
    assert_array_equal(make().update(x, step=step), make().update(x[:, 0], step=0.5))


def test_cuts_restores_and_invalid_samples_change_nothing(make):
    x = normal(2, 3, 400)
    expected = make().update(x)
    estimator, pieces = make(), []
    for piece in np.split(
        np.insert(x, 150, [[np.nan, 1, 1]] * 2, axis=2), [0, 1, 150, 151, 256], 2
    ):
        pieces.append(estimator.update(piece))
        state, estimator = estimator.state(), make()
        estimator.restore(state)
    assert_array_equal(np.hstack(pieces), np.insert(expected, 150, expected[:, 149], axis=1))
    assert_array_equal(estimator.skipped, [1, 1])


def test_recovers_from_one_dimensions_outlier_silence_and_jump():
    x = normal(1, 3, 14_000)
    x[0, 0, 1000], x[0, 1, 2000:4000] = 1e140, 0
    x[0, 2, 5000:] *= 1e6
    readings = rf.ForgettingEntropy().update(x)[0]
    expected = smoothed_entropy(np.eye(3), np.full(3, 0.254)) + np.log(1e6)
    assert np.isfinite(readings[32:]).all()
    assert readings[10_000:].mean() == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("make", [rf.ForgettingEntropy, rf.ExactEntropy])
def test_there_is_no_estimate_until_every_dimension_has_varied(make):
    assert np.isnan(make().update(normal(1, 2, 500) * [[1], [0]])).all()


def test_merging_is_feeding():
    x = normal(1, 3, 300)
    first, second = rf.ExactEntropy(0.5), rf.ExactEntropy(0.5)
    first.update(x[..., :100])
    second.update(x[..., 100:])
    assert_allclose(first.merge(second).entropy, rf.ExactEntropy(0.5).update(x)[:, -1])


def test_mistakes_are_named(make):
    estimator = make()
    estimator.update(normal(1, 3, 5))
    with pytest.raises(ParameterError, match=r"of 3 dimensions, and now has 1 real channel$"):
        estimator.update(normal(5))
    with pytest.raises(ParameterError, match="1 to 64 dimensions"):
        estimator.update(normal(1, 500, 3))
    with pytest.raises(ParameterError, match="must be shaped"):
        estimator.update(normal(1, 1, 1, 1))


def test_limits():
    with pytest.raises(ParameterError, match="at most 131,072"):
        rf.ExactEntropy().update(np.zeros((1, 2, 200_000)))
    estimator = rf.ForgettingEntropy()
    estimator.update(normal(1, 2, 5000))
    with pytest.raises(CheckpointError, match="history"):
        rf.ForgettingEntropy(0.1).restore(estimator.state())
