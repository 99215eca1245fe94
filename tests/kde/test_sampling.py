import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from renyiflow import kde
from renyiflow.kde import lattice
from renyiflow.kde.objectives import Quadratic, Shannon
from tests.kde.peers import adam, entropy_with

# The box, the bandwidth, how many points are given and wanted, and the grid.
CASES = {
    "line": ([(-1, 1)], 0.25, 1, 3, 100),
    "empty": ([(-1, 1)], 0.1, 0, 5, 100),
    "plane": ([(-1, 1)] * 2, 0.25, 10, 5, 100),
    "crowded": ([(-1, 1)] * 2, 0.25, 40, 1, 40),
    "tiny": ([(0, 1e-9)] * 2, 1e-10, 4, 4, 30),
    "huge": ([(-1e12, 1e12)], 1e11, 4, 6, 100),
    "offset": ([(1e6, 1e6 + 2)], 0.25, 3, 2, 100),
    "anisotropic": ([(4e8, 1e9), (0, 50)], [5e7, 10], 6, 4, 40),
    "wide kernel": ([(0, 0.1)] * 2, 0.25, 3, 2, 30),
    "narrow kernel": ([(0, 100)], 0.25, 5, 4, 100),
    "cube": ([(0, 1)] * 3, 0.25, 5, 3, 12),
}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CASES)), ids=CASES)
def test_beats_random_draws_and_adam_on_every_member(seed, name):
    bounds, bandwidth, known, count, grid = CASES[name]
    rng, (low, high) = np.random.default_rng(seed), np.transpose(bounds)
    points = rng.uniform(low, high, (2, known, len(low)))
    new = kde.max_entropy_sample(points, count, bounds, bandwidth, seed, grid=grid)
    assert new.shape == (2, count, len(low))
    assert ((low <= new) & (new <= high)).all()

    def evaluate(new):
        return entropy_with(new, points, bounds, bandwidth, grid)

    draws, ours = rng.uniform(low, high, (200, *new.shape)), evaluate(new)[0]
    assert (ours > np.max([evaluate(draw)[0] for draw in draws], axis=0)).all()
    assert (ours >= evaluate(adam(evaluate, draws[0], bounds))[0] - 1e-8).all()


def test_beats_random_draws_among_many_points():
    points = np.random.default_rng(2).uniform(-1, 1, (1000, 2))
    new = kde.max_entropy_sample(points, 1, (-1, 1), 0.03)
    draws = np.random.default_rng(0).uniform(-1, 1, (200, 1, 2))
    sets = [np.vstack([each, points]) for each in (new, *draws)]
    assert kde.entropy_and_gradient(sets, (-1, 1), 0.03)[0].argmax() == 0


def test_many_points_on_a_fine_grid_are_not_refused():
    points = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    assert kde.max_entropy_sample(points, 1, (-1, 1), grid=1400).shape == (1, 2)


def test_leaves_the_saddle_of_a_symmetric_start():
    new = np.sort(kde.max_entropy_sample([[0.0], [0.0]], 2, (-1, 1))[:, 0])
    assert new[0] == pytest.approx(-new[1], abs=1e-4)
    assert new[1] > 0.5


def test_points_spread_out_where_the_kernel_is_too_narrow_for_any_grid():
    points = np.random.default_rng(0).uniform(0, 1e6, (4, 3, 2))
    both = np.concatenate([points, kde.max_entropy_sample(points, 4, (0, 1e6))], axis=1)
    entropies, _ = kde.quadratic_entropy_and_gradient(both, 0.25, bounds=(0, 1e6))
    assert_allclose(entropies, np.log(7 * 4 * np.pi * 0.25**2))  # of seven lone kernels


def test_the_seed_decides():
    first, again, other = (
        kde.max_entropy_sample(np.empty((0, 1)), 6, (0, 1), 0.01, seed) for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_rounding_keeps_float32_points_in_the_box():
    new = kde.max_entropy_sample(np.float32([[0.2]] * 9), 2, (0.1, 0.3), 0.1)
    assert new.dtype == np.float32
    assert 0.1 <= float(new.min()) < 0.1001 and 0.2999 < float(new.max()) <= 0.3


def test_no_points_can_be_asked_for():
    assert kde.max_entropy_sample(np.ones((3, 1, 2)), 0, (0, 1)).shape == (3, 0, 2)


@pytest.mark.parametrize(("axes", "bandwidth"), [(32, 0.25), (6, 0.5)])
def test_beats_random_draws_where_no_grid_fits(axes, bandwidth):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (8, axes))
    new = kde.max_entropy_sample(points, 3, (-1, 1), bandwidth)
    sets = [np.vstack([each, points]) for each in (new, *rng.uniform(-1, 1, (200, 3, axes)))]
    entropies, _ = kde.quadratic_entropy_and_gradient(sets, bandwidth, bounds=(-1, 1))
    assert entropies[0] > entropies[1:].max()
    assert np.abs(new).max() <= 1


def test_the_objective_on_a_grid_is_the_whole_sets_entropy():
    points, members = np.random.default_rng(0).random((2, 9, 3)), np.array([1, 1, 0])
    entropies, gradients = kde.entropy_and_gradient(points[members], (0, 1), 0.3, 12)
    objective = Shannon(points[:, 3:], np.full((2, 1, 3), 0.3), lattice.trapezoid(12, 3, 9))
    found = objective(points[members, :3], members)
    assert_allclose(found[0], entropies)
    assert_allclose(found[1], gradients[:, :3])


def test_the_gridless_objective_is_the_whole_sets_entropy():
    points = np.random.default_rng(0).random((2, 9, 4))
    entropies, gradients = kde.quadratic_entropy_and_gradient(points, 0.3, bounds=(0, 1))
    found = Quadratic(points[:, 3:], np.full((2, 1, 4), 0.3))(points[:, :3], np.arange(2))
    assert_allclose(found[0], entropies)
    assert_allclose(found[1], gradients[:, :3])


@pytest.mark.parametrize("script", ["max_entropy_sampling", "scanner_plan"])
def test_examples_draw_their_pictures(script, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script, "picture.png"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{script}.py"))
    assert (folder / "picture.png").stat().st_size
