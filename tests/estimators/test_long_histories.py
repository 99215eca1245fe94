"""What the grid makes possible: chosen widths, merging, flat memory and no drift."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow.errors import ParameterError
from renyiflow.numerics.grid import store
from tests import reference
from tests.reference import KINDS, draw, in_pieces, true_entropy

BOTH = pytest.mark.parametrize("kind", ["gaussian", "complex"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_a_chosen_width_is_sound(kind, scale):
    x = scale * (draw(kind, 100_000) + 10)
    x[7] = 1e30
    assert abs(rf.entropy(x) - true_entropy(kind, scale)) < 0.015
    assert abs(rf.ExactEntropy().update(x)[-1] - true_entropy(kind, scale)) < 0.04


@BOTH
def test_a_chosen_width_does_not_resolve_the_quantiser(kind):
    x = np.round(1.5 * draw(kind, 100_000))
    assert abs(rf.entropy(x) - true_entropy(kind, 1.5)) < 0.2
    assert abs(rf.ExactEntropy().update(x)[-1] - true_entropy(kind, 1.5)) < 0.2


@BOTH
@pytest.mark.parametrize("length", [50, 4000])
def test_a_silent_start_counts(kind, length):
    x = np.r_[np.zeros(6000), draw(kind, length)]
    estimator = rf.ExactEntropy()
    entropies = in_pieces(estimator.update, x)
    assert_array_equal(entropies[:6000], np.nan)
    assert_allclose(entropies[-1], rf.entropy(x), atol=0.1)
    assert_allclose(entropies[-1], rf.entropy(x, 2, estimator.sigma[0]), atol=1e-4)
    assert_allclose(entropies, rf.ExactEntropy().update(x), rtol=0, atol=1e-6)


@BOTH
def test_without_self_terms(kind):
    x, sigma = draw(kind, 1500), 0.02
    pairs = np.cumsum([2 * reference.kernel(x[k] - x[:k], sigma).sum() for k in range(len(x))])
    found = rf.ExactEntropy(sigma, self_terms=False).update(x)
    first, counts = np.isnan(found).argmin(), np.arange(1, len(x) + 1)
    assert 0 < first < 100
    assert_allclose(
        found[first:], -np.log(pairs[first:] / (counts * (counts - 1))[first:]), atol=1e-4
    )


@BOTH
@pytest.mark.parametrize("sigma", [0.003, 0.2])
@pytest.mark.parametrize("cuts", [[0], [3], [10, 2000], [2990]])
def test_pieces_merge_into_the_whole(kind, sigma, cuts):
    x = draw(kind, 3500) / draw("gaussian", 3500, seed=1)
    expected, merged = reference.exact_entropy(x, sigma), rf.ExactEntropy(sigma)
    for piece in np.split(x[:3000], cuts):
        estimator = rf.ExactEntropy(sigma)
        estimator.update(piece)
        merged.merge(estimator)
    assert_allclose(merged.entropy, expected[2999], atol=1e-4)
    assert_allclose(merged.update(x[3000:]), expected[3000:], atol=1e-4)


def test_merging_needs_one_width():
    with pytest.raises(ParameterError, match="same given sigma"):
        rf.ExactEntropy(0.1).merge(rf.ExactEntropy(0.2))


def test_exact_memory_follows_the_range_not_the_length():
    estimator, sizes = rf.ExactEntropy(0.05), []
    for count in 100_000, 1_000_000:
        estimator.update(draw("uniform", count))
        sizes.append(
            sum(array.nbytes for array in estimator.state()["channels"][0]["grid"].values())
        )
    assert sizes[0] == sizes[1]


def test_data_past_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setattr(store, "MAX_GRID_BYTES", 1 << 20)
    with pytest.raises(ParameterError, match="use a larger sigma"):
        rf.ExactEntropy(1e-9).update(draw("complex", 20_000))


def test_a_drifting_window_lets_go_of_old_pages(monkeypatch):
    monkeypatch.setattr(store, "MAX_GRID_BYTES", 1 << 20)
    x = draw("gaussian", 300_000) + np.arange(300_000) / 10
    found = rf.ForgettingEntropy.paper(0.05, 1000, 0.3).update(x)
    expected = reference.forgetting_entropy(x[-2000:], 0.05, 1000, 0.3)
    assert_allclose(found[-500:], expected[-500:], atol=1e-4)


@BOTH
def test_samples_that_have_left_leave_nothing_behind(kind):
    """After the window has turned over, the cells are those of a grid that never held the rest."""
    tail = draw(kind, 6000, seed=1) * 0.1
    used, fresh = (rf.ForgettingEntropy.paper(1, 2496, 0.1) for _ in range(2))
    used.update(draw(kind, 500_000))
    assert_allclose(used.update(tail)[-2000:], fresh.update(tail)[-2000:], rtol=0, atol=1e-13)


@pytest.mark.parametrize("alpha", [0, 1, 2, 5])
@pytest.mark.parametrize("sigma", [1e-7, 0.3])
def test_a_large_batch_is_as_exact_as_a_small_one(alpha, sigma):
    """Repeating every sample leaves the density, and so the entropy, as it was."""
    x = 1e7 + draw("gaussian", 400) / draw("gaussian", 400, seed=1)
    x[0] = 1e30
    expected = reference.batch_entropy(x, alpha, sigma)
    assert_allclose(rf.entropy(np.tile(x, 200), alpha, sigma), expected, rtol=0, atol=1e-4)


def test_a_window_of_a_million():
    x = draw("gaussian", 1_200_000)
    found = rf.ForgettingEntropy.paper(1, 10**6, 0.1).update(x)
    for k in 999_999, 1_000_001, 1_199_999:
        mean = reference.kernel(x[max(0, k - 10**6) : k] - x[k], 0.1).mean()
        assert_allclose(found[k], -np.log(mean), atol=1e-4)


@BOTH
@pytest.mark.parametrize("forgetting", [0.002, 0.3])
def test_running_density(kind, forgetting):
    x = draw(kind, (2, 1500)) + np.linspace(0, 40, 1500)
    x[1, 700] = np.nan
    points = draw(kind, (5, 8), seed=1) * 2 + 38
    estimator, expected = (
        rf.RunningDensity(0.3, forgetting),
        reference.kernel(points - x[1, 0], 0.3),
    )
    for piece in np.split(x, [1, 1, 280, 281, 900], axis=1):
        estimator.update(piece)
    for sample in np.delete(x[1], [0, 700]):
        expected += forgetting * (reference.kernel(points - sample, 0.3) - expected)
    assert expected.max() > 0.005
    assert_allclose(estimator.at(points)[1], expected, rtol=1e-4, atol=1e-9)
    assert_array_equal(estimator.skipped, [0, 1])


def test_a_drifting_density_stays_small_and_whole(monkeypatch):
    monkeypatch.setattr(store, "MAX_GRID_BYTES", 4 << 20)
    estimator = rf.RunningDensity(0.3, 0.05)
    estimator.update(np.arange(300_000.0))
    assert_allclose(estimator.at(np.arange(299_500, 300_005, 0.1)).sum() * 0.1, 1, atol=1e-4)
