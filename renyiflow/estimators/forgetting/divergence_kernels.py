"""The measures of divergence and mutual information on the CPU."""

import numpy as np

from renyiflow.estimators.forgetting import kernels
from renyiflow.estimators.forgetting.group_loop import (
    ONES,
    Channel,
    Group,
    is_kept,
    lag_row,
    lagged,
)
from renyiflow.estimators.forgetting.kernels import AGE, ROOT_SLOPE, kernel_values
from renyiflow.numerics import divergence_rules, group_rules, groups, lanes, simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.divergence_rules import STRIDE, Dependence, Separation
from renyiflow.numerics.gaussian import GAUSSIAN_SCALE
from renyiflow.numerics.group_rules import Settings
from renyiflow.numerics.lanes import GROUP, Lanes
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES, Vector


@inlined
def _sum_reference(channel: Channel, group: Group, reference: Array, count: int) -> Lanes:
    """Each sample's mean kernel value over points that are spread evenly through the reference."""
    points, at, gains, axes = channel.points, group.first, channel.gains, channel.axes
    size = reference.shape[1] - GROUP
    low = high = simd.splat(np.float32(0))
    for index in range(count):
        other = group.number * STRIDE + (index * ((size << 16) // count) >> 16) & size - 1
        low = low + kernel_values(points, at, reference, other, gains, axes)
        high = high + kernel_values(points, at + LANES, reference, other + LANES, gains, axes)
    return lanes.joined(low, high) * (GAUSSIAN_SCALE / count)


@inlined
def divergence(channel: Channel, group: Group, settings: Settings) -> tuple[Lanes, bool, bool]:
    """It is given the reference, whose width it keeps. So there is no scale to track."""
    (references, widths, logs), f, age = channel.given, channel.sums, channel.scales[0, AGE]
    row, readings = min(channel.number, len(references) - 1), lanes.load(ONES, 0)
    channel.widths[0] = widths[row]
    channel.gains[0] = channel.gains[channel.axes - 1] = ROOT_SLOPE / widths[row]
    if age > 0:
        lags, sums = channel.lags[lag_row(channel, group, age)], Separation(f[0], f[1], f[2], f[3])
        own = kernels.sum_lags(channel, group.first, lags, 0)[0]
        cross = _sum_reference(channel, group, references[row], len(lags))
        readings, sums = divergence_rules.diverge(sums, own, cross, logs[row], settings)
        if group.is_full:
            groups.save(sums, f)
    stays = is_kept(channel, group, age)
    if group.is_full and stays:
        channel.scales[0, AGE] = min(age + 1, settings.oldest)
    return readings, age > 0, stays


@inlined
def _sum_pair_from(
    lane: int, channel: Channel, at: int, lags: Array, nearest: int
) -> tuple[Vector, Vector, Vector]:
    """For sixteen lanes, as the sums of a whole group would not fit in the registers."""
    points, gains, axes = channel.points, channel.gains, channel.axes
    firsts = seconds = joints = simd.splat(np.float32(0))
    for index in range(len(lags)):
        other = lagged(at, max(lags[index], nearest), channel.size) + lane
        first = kernel_values(points, at + lane, points, other, gains, axes)
        second = kernel_values(points[axes:], at + lane, points[axes:], other, gains[axes:], axes)
        firsts, seconds, joints = firsts + first, seconds + second, simd.fma(first, second, joints)
    return firsts, seconds, joints


@inlined
def _sum_pair(channel: Channel, at: int, lags: Array, nearest: int) -> tuple[Lanes, Lanes, Lanes]:
    """Each sample's mean kernel value in each stream, and the mean of their products."""
    low = _sum_pair_from(0, channel, at, lags, nearest)
    high = _sum_pair_from(LANES, channel, at, lags, nearest)
    firsts, seconds = lanes.joined(low[0], high[0]), lanes.joined(low[1], high[1])
    joints, share = lanes.joined(low[2], high[2]), GAUSSIAN_SCALE / len(lags)
    return firsts * share, seconds * share, joints * (share * GAUSSIAN_SCALE)


@inlined
def information(channel: Channel, group: Group, settings: Settings) -> tuple[Lanes, bool, bool]:
    """Of the two dimensions of a vector."""
    f, age, readings = channel.sums, kernels.youngest(channel, settings), lanes.load(ONES, 0)
    sums = Dependence(f[0], f[1], f[2], f[3], f[4])
    if age == 1 and group.is_new:
        sums = Dependence(0.0, 0.0, 0.0, 0.0, 0.0)
    for dimension in range(2 * group.is_new):
        scale = groups.load_scale(channel.scales[dimension])
        channel.widths[dimension] = group_rules.kernel_width(scale, np.nan, settings)
    nearest, has_widths, stays = kernels.follow_scales(channel, group, age, settings)
    if has_widths:
        lags = channel.lags[lag_row(channel, group, age)]
        one, two, joint = _sum_pair(channel, group.first, lags, nearest)
        readings, after = divergence_rules.depend(sums, one, two, joint, float(len(lags)), settings)
        sums = after if group.is_full else sums
    groups.save(sums, f)
    return readings, has_widths, stays
