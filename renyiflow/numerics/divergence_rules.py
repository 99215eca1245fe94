"""Cauchy–Schwarz divergences, a group of 32 samples at a time, for the CPU and the GPU.

Each is log(V_pp · V_qq / V_pq²). One kernel serves all three sums, so its peak cancels, and they
are kept as shares of it. A pair fades as both its samples age, which is twice as fast as one does.
"""

from typing import NamedTuple

from renyiflow.numerics import lanes
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.group_rules import Running, Settings
from renyiflow.numerics.lanes import Shares

STRIDE = 37  # points, by which each group moves on through a reference. No period keeps in step
FAINTEST = 1e-15  # the least overlap, which bounds a divergence at about 65 nats
LEAST_JOINT = 0.05  # of the cross term. Less says only that too few pairs have met


class Separation(NamedTuple):
    """Of recent samples from a reference."""

    own: Running = 0.0  # the mean kernel value among them
    cross: Running = 0.0  # and between them and the reference
    pairs: float = 0.0  # the totals of the weights in those two
    samples: float = 0.0


class Dependence(NamedTuple):
    """Between two streams: the joint density, against the product of its marginals."""

    joint: Running = 0.0
    cross: Running = 0.0
    pairs: float = 0.0
    first: Running = 0.0  # the product of these two is the marginals' own term
    second: Running = 0.0


class Divergences(NamedTuple):
    readings: Shares
    sums: Separation


class Informations(NamedTuple):
    readings: Shares
    sums: Dependence


@inlined
def _weights(total: float, like: Shares, forgetting: float) -> Shares:
    """Their total after each sample of the group."""
    return lanes.faded_sums(like * 0.0 + 1.0, 1.0 - forgetting) * (1.0 - total * forgetting) + total


@inlined
def _changes(mean: float, values: Shares, weights: Shares, forgetting: float) -> Shares:
    """How far a running mean has moved, after each of these values."""
    return lanes.faded_sums(values - mean, 1.0 - forgetting) / weights


@inlined
def _log(overlaps: Shares) -> Shares:
    return lanes.log(lanes.maximum(overlaps, FAINTEST))


@inlined
def diverge(
    old: Separation, own: Shares, cross: Shares, reference: float, settings: Settings
) -> Divergences:
    """Take each sample's mean kernel values. `reference` is the logarithm of V_qq."""
    forgetting = settings.forgetting * (2.0 - settings.forgetting)
    pairs = _weights(old.pairs, own, forgetting)
    samples = _weights(old.samples, own, settings.forgetting)
    own = _changes(old.own, own, pairs, forgetting)
    cross = _changes(old.cross, cross, samples, settings.forgetting)
    logs = _log(lanes.maximum(own + old.own, settings.floor)) - _log(cross + old.cross) * 2.0
    sums = Separation(
        old.own + lanes.last(own),
        old.cross + lanes.last(cross),
        lanes.last(pairs),
        lanes.last(samples),
    )
    return Divergences(lanes.maximum(logs + reference, 0.0), sums)


@inlined
def depend(
    old: Dependence, first: Shares, second: Shares, joint: Shares, lags: float, settings: Settings
) -> Informations:
    """Take each sample's mean kernel value in each stream, and the mean of their products."""
    forgetting = settings.forgetting * (2.0 - settings.forgetting)
    pairs = _weights(old.pairs, joint, forgetting)
    # The cross term pairs each lag in one stream with the other lags in the other.
    cross = (first * second * lags - joint) * (1.0 / (lags - 1.0))
    cross = _changes(old.cross, cross, pairs, forgetting)
    joint = _changes(old.joint, joint, pairs, forgetting)
    first = _changes(old.first, first, pairs, forgetting)
    second = _changes(old.second, second, pairs, forgetting)
    crossed = lanes.maximum(cross + old.cross, FAINTEST)
    ratios = lanes.maximum((joint + old.joint) / crossed, LEAST_JOINT)
    logs = _log(ratios * ((first + old.first) * (second + old.second) / crossed))
    sums = Dependence(
        old.joint + lanes.last(joint), old.cross + lanes.last(cross), lanes.last(pairs),
        old.first + lanes.last(first), old.second + lanes.last(second),
    )  # fmt: skip
    return Informations(lanes.maximum(logs, 0.0), sums)
