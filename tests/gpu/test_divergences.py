"""Divergence and mutual information on the GPU, against the CPU."""

import numpy as np
import pytest

import renyiflow as rf
from renyiflow.gpu import feeding
from tests.estimators.test_equations import narrow
from tests.gpu.test_kernels import BOTH, assert_close, eventful
from tests.reference import draw


def estimators(measure, x, forgetting):
    """One for each device."""
    if measure == "information":
        return [rf.ForgettingMutualInformation(forgetting, device=each) for each in ("cuda", "cpu")]
    reference = x[:, :500] if measure == "divergence" else x[0, :900]
    return [rf.ForgettingDivergence(reference, forgetting, device=each) for each in ("cuda", "cpu")]


def streams(measure, x):
    return (x, x + np.roll(x, 1, axis=0)) if measure == "information" else (x,)


MEASURES = pytest.mark.parametrize("measure", ["divergence", "one reference", "information"])


@BOTH
@MEASURES
def test_long_channels_with_faults(cupy, kind, measure, monkeypatch):
    monkeypatch.setattr(feeding, "DEVICE_BATCH", 40_000)
    x, keep = eventful(kind), slice(3, None, 2)
    gpu, cpu = estimators(measure, x, 0.03)
    given = streams(measure, x)
    assert_close(gpu.update(*map(cupy.asarray, given), keep=keep), cpu.update(*given, keep=keep))


@pytest.mark.parametrize("measure", ["divergence", "information"])
@pytest.mark.parametrize("dtype", [narrow, np.asarray])
def test_a_state_moves_between_the_devices_in_mid_group(cupy, measure, dtype):
    x = dtype(draw("gaussian", (2, 3000)) + np.linspace(100, 102, 3000))
    (gpu, cpu), whole = estimators(measure, x, 0.002), estimators(measure, x, 0.002)[1]
    found, before = [], None
    for estimator, piece in zip((gpu, cpu, gpu), np.split(x, [1001, 2017], axis=1), strict=True):
        estimator.restore(before.state() if before else {})
        found.append(estimator.update(*streams(measure, piece)))
        before = estimator
    assert_close(np.hstack(found), whole.update(*streams(measure, x)))
