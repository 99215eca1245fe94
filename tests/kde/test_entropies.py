import importlib
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import renyiflow as rf
from renyiflow import kde
from renyiflow.errors import ParameterError
from renyiflow.kde import inputs, losses
from renyiflow.kde import quadratic_entropy_and_gradient as quadratic
from tests.conftest import missing
from tests.kde.peers import finite_differences, torch_entropy

BOX = np.array([(2.0, 5.0), (-40.0, -10.0), (0.0, 0.5)])
WIDTHS = np.array([0.4, 6.0, 0.1])


def peer(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        missing(name)


def scatter(batch, count, axes, seed=0):
    """Points in the box, and a little beyond it."""
    unit = np.random.default_rng(seed).uniform(-0.1, 1.1, (batch, count, axes))
    return BOX[:axes, 0] + unit * np.ptp(BOX[:axes], axis=1)


@pytest.fixture(params=["whole", "in batches"])
def batches(request, monkeypatch):
    if request.param == "in batches":
        monkeypatch.setattr(inputs, "_BATCH", 90)


def test_density_matches_scipy_with_its_rule_of_thumb(batches):
    points, at = scatter(3, 40, 1), scatter(3, 9, 1, seed=1)
    expected = [stats.gaussian_kde(p.T)(a.T) for p, a in zip(points, at, strict=True)]
    assert_allclose(kde.density(points, at), expected, rtol=1e-12)


def test_density_matches_scikit_learn(batches):
    points, at = scatter(1, 50, 3)[0], scatter(1, 20, 3, seed=1)[0]
    model = peer("sklearn.neighbors").KernelDensity(bandwidth=1).fit(points / WIDTHS)
    expected = np.exp(model.score_samples(at / WIDTHS)) / WIDTHS.prod()
    assert_allclose(kde.density(points, at, WIDTHS), expected, rtol=1e-9)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("bandwidth", [None, 0.02])
def test_grid_density_is_the_density_at_the_nodes(axes, bandwidth, batches):
    points, nodes = scatter(2, 7, axes), [np.linspace(*ends, 6) for ends in BOX[:axes]]
    at = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, axes)
    expected = kde.density(points, at, bandwidth)
    found = kde.grid_density(points, BOX[:axes], bandwidth, grid=6)
    assert found.shape == (2, *[6] * axes)
    assert_allclose(found.reshape(2, -1), expected, rtol=1e-9, atol=1e-60 * expected.max())


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_entropy_and_gradient_match_autograd(axes, batches):
    points, settings = scatter(3, 5, axes), (BOX[:axes], WIDTHS[:axes], 12)
    tensor = peer("torch").tensor(points, requires_grad=True)
    expected = torch_entropy(tensor, *settings)
    expected.sum().backward()
    entropies, gradients = kde.entropy_and_gradient(points, *settings)
    assert_allclose(entropies, expected.detach().numpy(), atol=1e-12)
    assert_allclose(gradients, tensor.grad.numpy(), atol=1e-12)


ENTROPIES = {
    "shannon": lambda points: kde.entropy_and_gradient(points, BOX, WIDTHS, 15),
    "quadratic": lambda points: quadratic(points, WIDTHS),
    "in a box": lambda points: quadratic(points, WIDTHS, bounds=BOX),
}


@pytest.mark.parametrize("function", ENTROPIES.values(), ids=ENTROPIES)
def test_gradients_match_finite_differences(function):
    points = scatter(2, 6, 3)
    expected = finite_differences(lambda each: function(each)[0], points, 1e-6)
    assert_allclose(function(points)[1], expected, atol=1e-8)


@pytest.mark.parametrize("function", ENTROPIES.values(), ids=ENTROPIES)
def test_results_take_the_form_of_the_points(function):
    points = scatter(2, 6, 3)
    for single, batched in zip(function(np.float32(points[1])), function(points), strict=True):
        assert (single.dtype, single.shape) == (np.float32, batched.shape[1:])
        assert_allclose(single, batched[1], atol=2e-4)


def test_a_point_far_outside_gives_its_truncated_tail():
    entropy, gradient = kde.entropy_and_gradient([[51.0]], (0, 1), 1, grid=20_000)
    assert entropy == pytest.approx(1 - np.log(50), abs=1e-3)  # nearly an exponential
    assert gradient[0, 0] == pytest.approx(-1 / 50, rel=1e-2)


def test_a_kernel_far_narrower_than_the_grid_fills_one_cell():
    with np.errstate(all="raise"):
        entropy, gradient = kde.entropy_and_gradient([[0.52, 0.31]], (0, 1), 1e-5, grid=11)
    assert entropy == pytest.approx(np.log(0.01))
    assert np.abs(gradient).max() < 1e-4


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1, 1e9)])
def test_units_only_shift_the_entropy(scale, offset):
    points = scatter(2, 9, 3)
    moved, box, widths = points * scale + offset, BOX * scale + offset, WIDTHS * scale
    found = [
        kde.entropy_and_gradient(moved, box, widths, 15),
        quadratic(moved, widths),
        quadratic(moved, widths, bounds=box),
    ]
    for (entropy, gradient), function in zip(found, ENTROPIES.values(), strict=True):
        assert_allclose(entropy - 3 * np.log(scale), function(points)[0], atol=1e-5)
        assert_allclose(gradient * scale, function(points)[1], atol=1e-5)


@pytest.mark.parametrize(("count", "axes"), [(1, 1), (17, 40), (600, 3)])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-12), (np.float32, 2e-4)])
@pytest.mark.parametrize("threads", [1, 5])
def test_quadratic_entropy_matches_the_double_sum(count, axes, dtype, error, threads, monkeypatch):
    monkeypatch.setenv("RENYIFLOW_THREADS", str(threads))
    points, width = np.random.default_rng(0).normal(size=(2, count, axes)).astype(dtype), axes / 9
    apart = np.float64(points[:, :, None]) - points[:, None]
    kernels = stats.norm.pdf(apart, scale=2**0.5 * width).prod(axis=3, keepdims=True)
    slopes = (
        (kernels * apart).sum(axis=2) / kernels.sum(axis=(1, 2), keepdims=True)[:, 0] / width**2
    )
    entropies, gradients = quadratic(points, width)
    assert_allclose(entropies, -np.log(kernels.mean(axis=(1, 2, 3))), atol=error)
    assert_allclose(gradients, slopes, atol=error * np.abs(slopes).max() + 1e-25)


def test_quadratic_entropy_is_the_batch_estimate_with_a_wider_kernel():
    points = scatter(1, 200, 1)[0]
    assert quadratic(points, 0.2)[0] == pytest.approx(
        rf.entropy(points[:, 0], sigma=0.2 * 2**0.5), abs=1e-4
    )


@pytest.mark.parametrize("bandwidth", [0.2, 30, 1e7])
def test_quadratic_entropy_in_a_box_matches_quadrature(bandwidth, batches):
    points, nodes = scatter(1, 12, 1)[0], np.linspace(*BOX[0], 2001)
    density = stats.norm.pdf(nodes, points, bandwidth).sum(axis=0)
    square, mass = (integrate.simpson(density**power, x=nodes) for power in (2, 1))
    entropy, _ = quadratic(points, bandwidth, bounds=BOX[0])
    assert entropy == pytest.approx(np.log(mass**2 / square), abs=1e-9)


def test_memory_follows_neither_cells_nor_pairs():
    points = scatter(1, 3000, 3)
    quadratic(points[:, :2], 1)
    tracemalloc.start()
    quadratic(points, WIDTHS)
    kde.density(points, points[0, :1000])
    kde.entropy_and_gradient(points[:, :10], BOX, WIDTHS, grid=160)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    "loss",
    [
        losses.quadratic_entropy,
        lambda points: losses.entropy(points, BOX[:2]),
        lambda points: losses.entropy(points, BOX[:2], WIDTHS[:2], 20),
        lambda points: losses.quadratic_entropy(points, WIDTHS[:2]),
        lambda points: losses.quadratic_entropy(points[0], WIDTHS[:2], bounds=BOX[:2]),
    ],
)
def test_losses_pass_gradcheck(loss):
    torch = peer("torch")
    points = torch.tensor(scatter(2, 4, 2), requires_grad=True)
    assert torch.autograd.gradcheck(loss, points, atol=1e-8)
    assert loss(points.bfloat16()).dtype == torch.bfloat16
    with pytest.raises(ParameterError, match="floating-point tensor"):
        loss(points.int())
    with pytest.raises(ParameterError, match="requires grad"):
        kde.entropy_and_gradient(points, BOX[:2])


@pytest.mark.parametrize("loss", [losses.entropy, losses.quadratic_entropy])
def test_a_loss_on_a_box_needs_a_bandwidth(loss):
    with pytest.raises(ParameterError, match="give a bandwidth"):
        loss(peer("torch").tensor(scatter(1, 4, 2)), bounds=BOX[:2], bandwidth=None)


def test_float32_gives_faint_gradients_to_a_percent():
    points = np.float32(np.random.default_rng(0).normal(size=(200, 2)))
    points[100:] += 1e6
    rough, exact = (
        kde.quadratic_entropy_and_gradient(each, 1e5) for each in (points, np.float64(points))
    )
    assert rough[0] == pytest.approx(exact[0], abs=1e-4)
    assert np.linalg.norm(rough[1] - exact[1]) < 0.02 * np.linalg.norm(exact[1])


def test_losses_name_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rf.RenyiflowError, match=r"pip install 'renyiflow\[torch\]'"):
        losses.entropy(np.ones((1, 1)), (0, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kde.density([1, 2], [[1]]), r"shaped \(n, d\)"),
        (lambda: kde.density([[1], [2, 3]], [[1]]), "rectangular"),
        (lambda: kde.density([[1j]], [[1]]), "real numbers"),
        (lambda: kde.density([[np.nan]], [[1]]), "NaN"),
        (lambda: kde.density(np.ones((0, 1)), [[1]], 1), "no points"),
        (lambda: kde.density([[1, 1], [2, 1]], [[1, 1]]), "do not vary"),
        (lambda: kde.density([[1]], [[1, 1]], 1), "at must be shaped"),
        (lambda: kde.density([[1]], [[1]], -1), "bandwidth must be at least"),
        (lambda: kde.density([[1]], [[1]], [1, 2]), "one for each of 1 axes"),
        (lambda: kde.grid_density(np.ones((200, 1, 3)), (0, 1), 1), "200 grids"),
        (lambda: kde.entropy_and_gradient([[1]], BOX), r"bounds must be shaped \(1, 2\)"),
        (lambda: kde.entropy_and_gradient([[1]], (1, 1)), "below its high"),
        (lambda: kde.entropy_and_gradient([[1]], (0, 1), grid=1), "grid must be"),
        (lambda: kde.entropy_and_gradient([[1]], (0, 1), 1e-40), "bandwidth differs"),
        (lambda: kde.entropy_and_gradient(np.ones((1, 32)), (0, 1)), r"100\^32 cells"),
        (lambda: kde.entropy_and_gradient(np.ones((99, 1)), (0, 1), grid=10**7), "factors"),
        (lambda: quadratic(np.ones((70_000, 1)), 1, bounds=(0, 1)), "past the limit"),
        (lambda: kde.max_entropy_sample([[1]], -1, (0, 1)), "count must be"),
        (lambda: kde.max_entropy_sample([[1]], 1, (0, 1), seed=0.5), "seed must be"),
        (lambda: kde.max_entropy_sample(np.ones((1, 32)), 4000, (0, 1)), "fewer at a time"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ParameterError, match=message):
        call()
