"""Divergence and mutual information, against all-pairs sums and the Gaussian closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import renyiflow as rf
from renyiflow import blocks as b
from renyiflow.errors import ParameterError, WiringError
from tests import reference
from tests.reference import in_pieces

DISTRIBUTIONS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.random(n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "two values": lambda rng, n: rng.choice([-1, 1], n),
    "sparse": lambda rng, n: rng.poisson(0.02, n),
    "on an offset": lambda rng, n: 1e9 + rng.lognormal(size=n),
    "tiny": lambda rng, n: np.float32(1e-20 * rng.normal(size=n)),
    "i/q": lambda rng, n: rng.normal(size=2 * n).view(complex),
    "qpsk": lambda rng, n: 1j ** rng.integers(4, size=n),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def gaussian(rng, count, axes):
    return DISTRIBUTIONS["i/q" if axes == 2 else "gaussian"](rng, count)


def information_of_gaussians(correlation, sigma, axes):
    width = 2 + sigma**2
    joint, cross = width**2 - 4 * correlation**2, width**2 - correlation**2
    return axes * np.log(cross / (width * joint**0.5))


@pytest.mark.parametrize("count", [1, 2, 101, 1000])
@pytest.mark.parametrize("axes", [(1, 1), (1, 2), (2, 2)])
def test_the_batch_forms_are_the_sums_over_all_pairs(count, axes, rng):
    x, y = gaussian(rng, count, axes[0]), gaussian(rng, count, axes[1])
    y, other = y + np.abs(x), 1 + 2 * gaussian(rng, 333, axes[0])
    assert rf.divergence(x, other, 0.4) == pytest.approx(
        reference.divergence(x, other, 0.4), abs=1e-3
    )
    assert rf.mutual_information(x, y, 0.4) == pytest.approx(
        reference.mutual_information(x, y, 0.4), abs=1e-3
    )


@pytest.mark.parametrize("apart", [7, 9, 12, 1000])
def test_sets_that_barely_meet(apart, rng):
    x, y = rng.normal(size=(2, 1500)) + np.array([[0], [apart]])
    logs = [
        special.logsumexp(-((one[:, None] - two) ** 2) / (2 * 0.3**2))
        for one, two in ((x, x), (y, y), (x, y))
    ]
    assert rf.divergence(x, y, 0.3) == pytest.approx(logs[0] + logs[1] - 2 * logs[2], rel=0.01)


@pytest.mark.parametrize("axes", [1, 2])
def test_the_gaussian_closed_forms(axes, rng):
    x, y, z = (gaussian(rng, 100_000, axes) for _ in range(3))
    expected = 1.5**2 / 2.25
    assert rf.divergence(x, y + 1.5, 0.5) == pytest.approx(expected, rel=0.03)
    streamed = rf.ForgettingDivergence(x, sigma=0.5).update(y + 1.5)
    assert streamed[2000:].mean() == pytest.approx(expected, rel=0.05)
    expected, related = information_of_gaussians(0.8, 0.5, axes), 0.8 * x + 0.6 * z
    assert rf.mutual_information(x, related, 0.5) == pytest.approx(expected, rel=0.03)
    streamed = rf.ForgettingMutualInformation(sigma=0.5).update(x, 40 * related + 1000)
    assert streamed[2000:].mean() == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_unrelated_streams_read_near_zero(name, rng):
    x, y = (DISTRIBUTIONS[name](rng, 30_000) for _ in range(2))
    assert 0 <= rf.divergence(x[:2000], y[:3000]) < 0.02
    assert 0 <= rf.mutual_information(x[:2000], y[:2000]) < 0.02
    for readings in (
        rf.ForgettingDivergence(x).update(y),
        rf.ForgettingMutualInformation().update(x, y),
    ):
        assert readings[2000:].mean() < 0.02 and np.quantile(readings[2000:], 0.99) < 0.05


def test_dependence_without_correlation(rng):
    x = rng.normal(size=20_000)
    assert abs(np.corrcoef(x, x**2)[0, 1]) < 0.05 and rf.mutual_information(x, x**2) > 0.2


SIGNALS = {
    "noise": lambda t, rng: rng.normal(size=len(t)),
    "a slow sine": lambda t, rng: 1.4 * np.sin(t / 37.3),
    "a fast carrier": lambda t, rng: 1.4 * np.exp(2.1j * t),
    "a change of shape": lambda t, rng: np.where(
        t > 3600, rng.choice([-1, 1], len(t)), rng.normal(size=len(t))
    ),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_the_streaming_forms_follow_the_sums_over_recent_pairs(name, rng):
    x = SIGNALS[name](np.arange(4000), rng)
    normal = gaussian(rng, 1024, 1 + np.iscomplexobj(x))
    y = x + 0.5 * gaussian(rng, 4000, 1 + np.iscomplexobj(x))
    divergence, information = rf.ForgettingDivergence(normal), rf.ForgettingMutualInformation()
    found = divergence.update(x)[-1], information.update(x, y)[-1]
    expected = (
        reference.recent_divergence(x, normal, 0.002, divergence.sigma[0]),
        reference.recent_information(x, y, 0.002, information.sigma[0]),
    )
    assert found == pytest.approx(expected, abs=0.1)


def test_a_stream_that_leaves_the_reference_far_behind(rng):
    x = rng.normal(size=20_000)
    estimator = rf.ForgettingDivergence(x)
    away, wide, stuck, back = (estimator.update(each)[-1] for each in (x + 1e6, x * 1e6, 0 * x, x))
    assert away > 40 and wide > 5 and 0.5 < stuck < 2 and back < 0.05


@pytest.mark.parametrize("forgetting", [0.3, 0.002, 1e-6])
@pytest.mark.parametrize("axes", [1, 2])
def test_chunks_checkpoints_and_invalid_samples_change_nothing(forgetting, axes, rng):
    x = gaussian(rng, 3 * 3000, axes).reshape(3, -1)
    holed = np.insert(x, rng.integers(3000, size=200), np.nan, axis=1)
    for make, arguments in (
        (lambda: rf.ForgettingDivergence(x[:, :500], forgetting), lambda x: (x,)),
        (lambda: rf.ForgettingMutualInformation(forgetting), lambda x: (x, x[0] + x[::-1])),
    ):
        state = {}

        def resumed(piece, make=make, arguments=arguments, state=state):
            estimator = make()
            estimator.restore(state)
            readings = estimator.update(*arguments(piece))
            state.update(estimator.state())
            return readings

        whole, found = make().update(*arguments(x)), in_pieces(resumed, holed)
        assert np.isnan(whole[:, :32]).all() and (whole[:, 32:] >= 0).all()
        assert_array_equal(found[:, ~np.isnan(holed[0])], whole)
        assert list(state["skipped"]) == [200] * 3


def test_a_long_channel_that_is_shared_among_threads(rng):
    x, y = rng.normal(size=(2, 600_000)).astype(np.float32)
    y[300_000:] += x[300_000:]
    found = []
    for threads in 1, 2:
        rf.set_threads(threads)
        found.append(
            [rf.ForgettingDivergence(x).update(y), rf.ForgettingMutualInformation().update(x, y)]
        )
    rf.set_threads(None)
    assert_allclose(*found, atol=1e-5)


def test_the_blocks(rng):
    x = rng.normal(size=(4, 5000))
    x[3] += 2 * x[0]
    names = ["Flow (l/min)", "b", "c", "Pressure"]
    stream = lambda block: next(iter(b.ArraySource(x, names=names) | block))  # noqa: E731
    assert_array_equal(
        stream(b.Divergence(x[1], every=100)).samples,
        rf.ForgettingDivergence(x[1]).update(x)[:, 99::100],
    )
    assert_array_equal(
        stream(b.MutualInformation()).samples, rf.ForgettingMutualInformation().update(x[:2], x[2:])
    )
    chosen = stream(b.MutualInformation([("Flow", "Pressure"), (1, 2)], every=5000))
    assert chosen.stream.names == ("Flow (l/min) and Pressure", "b and c")
    assert chosen.samples[0, 0] > 0.25 and chosen.samples[1, 0] < 0.05


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda x: rf.divergence(x, x + 1j), "both real or both I/Q"),
        (lambda x: rf.divergence(x, x[:2]), "3 channels"),
        (lambda x: rf.divergence(x, x * np.nan), "NaN"),
        (lambda x: rf.divergence(x, []), "no samples"),
        (lambda x: rf.mutual_information(x, x[:, 1:]), "99"),
        (lambda x: rf.ForgettingDivergence(x).update(x[0]), "reference has 3 real channels"),
        (lambda x: rf.ForgettingDivergence([np.nan]), "no valid sample"),
        (lambda x: rf.ForgettingMutualInformation().update(x, x[:2]), "same shape"),
        (lambda x: list(b.ArraySource(x) | b.MutualInformation()), "give pairs"),
        (lambda x: b.MutualInformation([0, 1]), "pairs is a list"),
    ],
)
def test_refusals(run, message, rng):
    with pytest.raises((ParameterError, WiringError), match=message):
        run(rng.normal(size=(3, 100)))
