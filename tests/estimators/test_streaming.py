"""What every streaming estimator does alike: channels, invalid samples, state and threads."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow.errors import CheckpointError, ParameterError
from renyiflow.estimators.forgetting.literal import cpu
from tests.reference import draw

ESTIMATORS = {
    "defaults": rf.ForgettingEntropy,
    "long window": lambda: rf.ForgettingEntropy(window=2500),
    "paper": lambda: rf.ForgettingEntropy.paper(0.01, 40, 0.2),
    "paper, tracked": lambda: rf.ForgettingEntropy.paper(0.01, 40, 0.2, True),
    "paper, long window": lambda: rf.ForgettingEntropy.paper(0.01, 2500, 0.2),
    "exact": lambda: rf.ExactEntropy(0.2),
    "exact, own width": rf.ExactEntropy,
}


@pytest.fixture(params=ESTIMATORS)
def make(request):
    return ESTIMATORS[request.param]


@pytest.fixture
def many_threads():
    rf.set_threads(5)
    yield
    rf.set_threads(None)


def assert_same(found, expected):
    assert np.isfinite(expected[..., -1]).all()
    assert_allclose(found, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", ["gaussian", "complex"])
def test_invalid_samples_are_as_if_they_never_came(make, kind):
    x = draw(kind, (3, 4000))
    invalid = np.random.default_rng(1).random(4000) < 0.2
    invalid[:3] = True
    x[1, invalid] = np.resize([np.nan, np.inf, -1e200], invalid.sum())
    estimator = make()
    entropies = estimator.update(x)
    assert_array_equal(estimator.skipped, [0, invalid.sum(), 0])
    assert_same(entropies[1, ~invalid], make().update(x[1, ~invalid]))
    assert_same(entropies[1, 1:][invalid[1:]], entropies[1, :-1][invalid[1:]])
    assert_same(entropies[2], make().update(x[2]))


@pytest.mark.parametrize("shape", [(1, 200_000), (3, 70_000), (700, 150)])
def test_threads_and_strides_change_nothing(make, shape, many_threads):
    x = draw("gaussian", shape[::-1]).astype(np.float32).T
    x[-1, ::1000] = np.nan
    together = make().update(x)
    alone = make()
    assert_same(
        together[-1], np.concatenate([alone.update(part) for part in np.array_split(x[-1], 7)])
    )


@pytest.mark.parametrize("cut", [0, 10, 5000])
def test_state_carries_on_elsewhere(make, cut):
    x = draw("complex", (2, 7000))
    first, second = make(), make()
    first.update(x[:, :cut])
    state = first.state()
    expected = first.update(x[:, cut:])
    second.restore(state)
    assert_same(second.update(x[:, cut:]), expected)


def test_a_stream_cannot_change_shape(make):
    estimator = make()
    assert estimator.update([]).shape == (0,)
    estimator.update(np.ones((2, 5)))
    with pytest.raises(ParameterError, match="had 2 real channels, and now has 1 real channel"):
        estimator.update(np.ones(5))
    with pytest.raises(ParameterError, match="now has 2 complex channels"):
        estimator.update(np.ones((2, 5), complex))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rf.ForgettingEntropy(forgetting=0.99), "forgetting .* at most 0.5"),
        (lambda: rf.ForgettingEntropy(window=2.5), "window must be a whole number"),
        (lambda: rf.ForgettingEntropy(window=10**9), "window .* to 1,048,576"),
        (
            lambda: rf.ForgettingEntropy.paper(0.1, 10**6, 1).update(np.ones((400, 99))),
            "pass the limit",
        ),
        (lambda: rf.ForgettingEntropy().update(["a"]), "real, complex or integer"),
        (lambda: rf.ForgettingEntropy().update(np.ones((2, 2, 2, 2))), "must be shaped"),
        (lambda: rf.ForgettingEntropy().update([1, 2], step=-1), "step must be"),
        (lambda: rf.ForgettingEntropy.paper(0.1, 10, np.nan), "sigma"),
        (lambda: rf.ExactEntropy(0), "sigma"),
        (lambda: rf.entropy([]), "no samples"),
        (lambda: rf.entropy([1, 2], alpha=-1), "alpha"),
        (lambda: rf.entropy([1, np.nan, 2]), "1 of 3 samples are NaN"),
        (lambda: rf.entropy(np.r_[np.inf, np.ones(49_999)], 2, 1), "1 of 50,000 samples"),
        (lambda: rf.entropy([3, 3, 3]), "all the same"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ParameterError, match=message):
        call()


def test_state_of_another_window_is_refused():
    estimator = rf.ForgettingEntropy.paper(0.1, 10, 1)
    estimator.update(np.ones(5))
    with pytest.raises(CheckpointError, match="history"):
        rf.ForgettingEntropy.paper(0.1, 20, 1).restore(estimator.state())


def last_reading(seed):
    return rf.ForgettingEntropy().update(draw("gaussian", 200_000, seed))[-1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_from_many_threads_and_after_a_fork(many_threads):
    expected = [last_reading(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads, multiprocessing.get_context("fork").Pool(2) as forks:
        assert list(threads.map(last_reading, range(4))) == expected
        assert forks.map_async(last_reading, range(4)).get(60) == expected


def test_an_error_in_one_tile_leaves_no_thread_waiting(many_threads, monkeypatch):
    def fail(which, *_):
        if which & cpu.SUM:
            raise MemoryError

    monkeypatch.setattr(cpu, "_kernel_for", lambda scale: fail)
    with pytest.raises(MemoryError):
        ESTIMATORS["paper"]().update(draw("gaussian", 200_000))


def test_right_on_a_processor_without_wide_vectors():
    command = [sys.executable, "-m", "pytest", "-q", "tests/estimators/test_equations.py"]
    chosen = [
        "-k",
        "(float32 and gaussian and not integers) or outlier-complex and 100 or far_below",
    ]
    baseline = os.environ | {"NUMBA_CPU_NAME": "generic"}
    result = subprocess.run(command + chosen, env=baseline, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
