import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import renyiflow as rf
from examples import adaptive_filter as example
from renyiflow import MinimumEntropyFilter
from renyiflow.errors import CheckpointError, ParameterError

both_kinds = pytest.mark.parametrize("iq", [False, True], ids=["real", "iq"])


def system(length, taps=8, iq=False):
    """An input, the output of a filter of unit gain, noise 30 dB down, and the filter."""
    rng = np.random.default_rng(0)
    x, noise, truth = (example.gaussian(rng, (count,), iq) for count in (length, length, taps))
    truth /= np.linalg.norm(truth)
    return x, signal.lfilter(truth, 1, x), 0.03 * noise, truth


def miss(learner, truth):
    return np.linalg.norm(learner.weights[0] - truth)


@both_kinds
@pytest.mark.parametrize("task", [example.identification, example.equalisation])
@pytest.mark.parametrize(("impulsive", "least_lead"), [(True, 10), (False, -3)])
def test_against_nlms_of_the_same_speed(task, impulsive, least_lead, iq):
    ours, nlms = example.compare(task(impulsive, iq, seed=1))
    assert example.time_to_converge(nlms) == pytest.approx(example.time_to_converge(ours), rel=0.1)
    assert example.final(nlms) - example.final(ours) > least_lead


@both_kinds
def test_the_gradient_is_that_of_eq_7(iq):
    # Inputs of one magnitude have no outliers, so that every pair counts in full.
    x = np.sign(system(600)[0]) * np.exp(1j * np.arange(600) ** 2.0 if iq else 0)
    _, desired, _, weights = system(600, taps=19, iq=iq)

    def entropy(weights):
        errors = desired - signal.lfilter(weights, 1, x)
        return rf.ForgettingEntropy.paper(0.05, 21, 1.5).update(errors)[-1]

    def slopes(step):
        nudges = np.eye(19) * step
        return np.array([entropy(weights + each) - entropy(weights - each) for each in nudges])

    held = MinimumEntropyFilter(19, 0, forgetting=0.05, window=21, sigma=1.5, weights=weights)
    held.update(x, desired)
    expected = (slopes(0.02) + (1j * slopes(0.02j) if iq else 0)) / 0.04
    assert_array_equal(held.weights[0], weights)
    assert held.entropy[0] == pytest.approx(entropy(weights), abs=1e-4)
    assert_allclose(held.gradient[0], expected, atol=5e-4)


@both_kinds
@pytest.mark.parametrize("taps", [1, 3, 33])
def test_learns_through_offsets_and_removes_them(taps, iq):
    x, echo, noise, truth = system(20_000, taps, iq)
    learner = MinimumEntropyFilter(taps)
    error = learner.update(x + 1000, echo + noise - 70).error[-3000:]
    assert miss(learner, truth) < 0.03
    assert np.abs(error.mean()) < 0.005
    assert error.std() < 0.033
    assert learner.offset[0] == pytest.approx(-70 - 1000 * learner.weights.sum(), abs=0.05)


@pytest.mark.parametrize(("gain_in", "gain_out"), [(1e-50, 1e-50), (1e-20, 1e30), (1e40, 1)])
def test_scale_makes_no_difference(gain_in, gain_out):
    x, echo, noise, _ = system(2000)
    expected = MinimumEntropyFilter(8).update(x, echo + noise).error
    found = MinimumEntropyFilter(8).update(x * gain_in, (echo + noise) * gain_out).error
    assert_allclose(found / gain_out, expected, atol=1e-6)


TIME = np.arange(30_000)


def draws():
    """White input, noise 30 dB down, and their generator."""
    rng = np.random.default_rng(0)
    return rng.normal(size=len(TIME)), 0.03 * rng.normal(size=len(TIME)), rng


@both_kinds
@pytest.mark.parametrize("period", [4, 8, 16])
def test_a_tone_whose_period_divides_the_window(period, iq):
    tone = np.exp(2j * np.pi * TIME / period) if iq else np.sin(2 * np.pi * TIME / period)
    error = MinimumEntropyFilter().update(tone, 0.5 * tone + draws()[1]).error
    assert error[1000:].std() < 0.033


@pytest.mark.parametrize("forgetting", [1, 0.001])
def test_is_stable_at_the_highest_rate(forgetting):
    x, noise, _ = draws()
    learner = MinimumEntropyFilter(2, 1, forgetting=forgetting)
    assert learner.update(x, 0.5 * x + noise).error[-5000:].std() < 0.04


@pytest.mark.parametrize("floor", [0, 1e-3])
@pytest.mark.parametrize(("burst", "density"), [(50, 1), (20, 1), (500, 0.1), (500, 0.02)])
def test_learns_from_bursty_and_sparse_input(burst, density, floor):
    x, noise, rng = draws()
    hiss = floor * rng.normal(size=len(x))
    x = x * (burst > TIME % 500) * (rng.random(len(x)) < density) + hiss
    learner = MinimumEntropyFilter()
    assert learner.update(x, 0.5 * x + noise).error[-5000:].std() < 0.033
    assert miss(learner, 0.5 * np.eye(16)[0]) < 0.04


@pytest.mark.parametrize(("run", "period"), [(1, 3), (1, 5), (1, 10), (8, 100), (16, 100)])
def test_learns_from_pilots(run, period):
    x, noise, _ = draws()
    learner = MinimumEntropyFilter()
    learner.update(x, np.where(TIME % period < run, 0.5 * x + noise, np.nan))
    assert miss(learner, 0.5 * np.eye(16)[0]) < 0.05


def test_the_offset_ignores_impulses_and_follows_a_step():
    x, noise, rng = draws()
    desired = 0.5 * x + noise + 30 * (rng.random(len(x)) < 0.05) + 100 * (TIME > 15_000)
    error = MinimumEntropyFilter().update(x, desired).error
    assert abs(np.median(error[5000:15_000])) < 0.01
    assert abs(np.median(error[16_000:18_000])) < 0.01


def test_one_tap_stays_converged_on_bpsk():
    x, noise, _ = draws()
    learner = MinimumEntropyFilter(1)
    error = learner.update(np.sign(x) + noise / 3, np.sign(x)).error
    assert np.abs(error[2000:]).max() < 0.06
    assert miss(learner, 1) < 0.01


# What a stretch of the input is multiplied by, and then the desired signal.
UPSETS = {
    "silence": (0, 0, 9000),
    "silent input": (0, 1, 9000),
    "silent desired": (1, 0, 5000),
    "faded input": (1e-4, 1, 30_000),
    "missing input": (np.nan, 1, 500),
    "missing desired": (1, np.inf, 500),
    "input outlier": (1e140, 1, 1),
    "desired outlier": (1, 1e140, 1),
    "burst": (1, 1e6, 20),
}


@pytest.mark.parametrize(("of_input", "of_desired", "length"), UPSETS.values(), ids=UPSETS)
def test_keeps_its_weights_through_an_upset(of_input, of_desired, length):
    x, echo, noise, truth = system(5000 + length + 4000)
    stretch = slice(5000, 5000 + length)
    x[stretch] *= of_input
    desired = (signal.lfilter(truth, 1, x) if of_input < 1 else echo) + noise
    desired[stretch] *= of_desired
    learner = MinimumEntropyFilter(8)
    learner.update(x[: stretch.stop + 50], desired[: stretch.stop + 50])
    assert miss(learner, truth) < 0.02
    error = learner.update(x[stretch.stop + 50 :], desired[stretch.stop + 50 :]).error
    assert np.sqrt(np.mean(error[-2000:] ** 2)) < 0.033


@pytest.mark.parametrize("size", [1e3, 1e9, 1e140])
@pytest.mark.parametrize("which", [0, 1], ids=["input", "desired"])
def test_an_outlier_cannot_spoil_the_start(which, size):
    for time in range(60):
        x, echo, noise, truth = system(6000)
        signals = np.array([x, echo + noise])
        signals[which, time] = size
        learner = MinimumEntropyFilter(8)
        error = learner.update(*signals).error
        assert miss(learner, truth) < 0.02
        assert np.sqrt(np.mean(error[-500:] ** 2)) < 0.04


@pytest.mark.parametrize("gain", [-1, 1e-6, 1e6])
def test_follows_a_change_after_a_perfect_fit(gain):
    x, echo, _, truth = system(20_000)
    learner = MinimumEntropyFilter(8)
    learner.update(x, echo)
    assert miss(learner, truth) < 1e-12
    learner.update(x, gain * echo)
    assert miss(learner, gain * truth) < 1e-3 * abs(gain)


def test_predictions_are_nan_only_while_an_invalid_input_is_under_the_taps():
    x, echo, _, _ = system(100)
    x[20], echo[50] = np.nan, np.nan
    learner = MinimumEntropyFilter(8)
    assert_array_equal(np.flatnonzero(np.isnan(learner.update(x, echo).prediction)), range(20, 28))
    assert_array_equal(learner.skipped, [2])


@both_kinds
def test_cuts_and_restores_change_nothing(iq):
    x, echo, noise, _ = system(70_000, iq=iq)
    x[100] = np.nan
    expected = MinimumEntropyFilter(5).update(x, echo + noise).error
    pieces, state = [], {}
    for times in np.split(np.arange(70_000), [0, 1, 2, 102, 1000]):
        learner = MinimumEntropyFilter(5)
        learner.restore(state)
        pieces.append(learner.update(x[times], (echo + noise)[times]).error)
        state = learner.state()
    assert_array_equal(np.concatenate(pieces), expected)
    with pytest.raises(CheckpointError, match="other settings"):
        MinimumEntropyFilter(6).restore(state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MinimumEntropyFilter(0), "taps must be"),
        (lambda: MinimumEntropyFilter(4, 3), "learning_rate .* at most 1"),
        (lambda: MinimumEntropyFilter(4, weights=[1, 2]), "4 finite numbers"),
        (lambda: MinimumEntropyFilter().update([1, 2], [1]), r"desired \(1,\)"),
        (lambda: MinimumEntropyFilter(4096).update(*np.ones((2, 10**5, 1))), "pass the limit"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ParameterError, match=message):
        call()
