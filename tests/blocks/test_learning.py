import numpy as np
import pytest
from numpy.testing import assert_array_equal

import renyiflow as rf
from renyiflow.blocks import ArraySource, Scaler, Stack
from renyiflow.blocks.processing.adaptive import AdaptiveFilter
from renyiflow.blocks.processing.entropy import JointEntropy
from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import check_block
from renyiflow.flowgraphs.chunk import join

CASES = {
    "filter": AdaptiveFilter,
    "prediction": lambda: AdaptiveFilter(3, output="prediction", weights=[1, 0, 0]),
    "joint": lambda: Scaler() | JointEntropy(every=7),
    "joint exact": lambda: JointEntropy(rf.ExactEntropy(), every=3),
}
NOISE = np.random.default_rng(0).normal(size=(4, 20_000))


@pytest.mark.parametrize("make", CASES.values(), ids=CASES)
@pytest.mark.parametrize("iq", [False, True])
def test_conformance(make, iq):
    check_block(make, (NOISE[:2] + 1j * NOISE[2:] if iq else NOISE)[:, :300])


def test_the_first_half_of_the_channels_predicts_the_second():
    inputs, desired = ArraySource(NOISE[:2]), ArraySource(NOISE[2:])
    found = join(list(Stack(inputs, desired) | AdaptiveFilter(4))).samples
    assert_array_equal(found, rf.MinimumEntropyFilter(4).update(NOISE[:2], NOISE[2:]).error)


def test_joint_entropy_falls_when_channels_become_correlated():
    samples = NOISE[:2].copy()
    samples[1, 10_000:] = 0.8 * samples[0, 10_000:] + 0.6 * samples[1, 10_000:]
    (readings,) = join(list(ArraySource(samples) | JointEntropy(every=1000))).samples
    assert readings[13:].mean() - readings[3:10].mean() == pytest.approx(np.log(0.6), abs=0.1)


def test_mistakes_are_named():
    with pytest.raises(WiringError, match="a desired channel for each input"):
        (ArraySource(NOISE[:3]) | AdaptiveFilter()).run()
    with pytest.raises(ParameterError, match="error or prediction"):
        AdaptiveFilter(output="weights")
