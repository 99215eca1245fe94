"""A channel's life: its first baseline, its detections, and each change of baseline."""

from typing import Any

from renyiflow.detection import baselines, cusum
from renyiflow.detection.baselines import WANDER, is_like, median, residual_of
from renyiflow.detection.channel import (
    CLOSED,
    COUNT,
    IDLE,
    LEVEL,
    OPEN,
    OPENING,
    SHAPE,
    SILENCE,
    SPECTRUM,
    Config,
)
from renyiflow.numerics.compiler import called, copy, inlined
from renyiflow.numerics.samples import Array

_FIRST, _REVERSED, _SETTLED = range(3)  # a baseline's generation: how it came about
_LONG = 64  # frames
_OUTLASTING = 4  # times as long as the opening, for a fall in I/Q to be the true baseline
_STEP_AFTER = 8  # frames of a detection, before it may be a mere step in level


@called
def _begin(channel: Any, config: Config) -> None:
    baselines.adopt(channel, config)
    for index in range(OPENING):
        cusum.judge(channel, channel.recent_at[index], channel.recent[index], config)


@called
def _reverse(channel: Any, config: Config) -> None:
    """What seemed the baseline was a signal, and what seemed a fall is the baseline."""
    start, stop = channel.born, max(channel.start, channel.born + 1)
    level, power = channel.mean[LEVEL], baselines.power_of(channel.mean)
    baselines.adopt(channel, config)
    channel.status, channel.generation = IDLE, _REVERSED
    total = residual_of(channel, LEVEL, level) * (stop - start)
    cusum.fire(channel, LEVEL, start, stop, total, config)
    channel.status, channel.excess = CLOSED, power


@inlined
def _settle(channel: Any) -> None:
    """End the detection, and learn a new baseline."""
    copy(channel.mean, channel.former)
    channel.status, channel.is_lasting, channel.generation = CLOSED, True, _SETTLED
    channel.learned = channel.gathered = 0


@inlined
def _is_noise(channel: Any, config: Config) -> Any:
    return (
        abs(median(channel, SHAPE)) < 2 * config.spreads[SHAPE] and median(channel, SPECTRUM) > -2
    )


@called
def _reconsider(channel: Any, now: int, config: Config) -> None:
    """A few frames of a detection may show that it is the baseline that is the exception."""
    level, length, age = median(channel, LEVEL), now - channel.start, channel.start - channel.born
    is_opening = channel.generation == _FIRST and now - channel.born < config.settle
    change = residual_of(channel, LEVEL, level)
    is_relief = change < -2 * WANDER and baselines.is_plain_after_signal(channel, config)
    is_back = channel.generation == _SETTLED
    for which in range(COUNT):
        is_back = is_back and is_like(
            channel, which, median(channel, which), channel.former, config
        )
    if is_opening:
        outlasts = length > max(_LONG, _OUTLASTING * age)
        if is_relief or (outlasts and config.is_iq and change < -WANDER and level > SILENCE):
            _reverse(channel, config)
        elif (
            outlasts
            and channel.mean[LEVEL] == SILENCE
            and age < _LONG
            and _is_noise(channel, config)
        ):
            # Many drivers deliver zeros at first. Noise that follows them is no signal.
            channel.status, channel.firings, channel.learned = IDLE, 0, 0
    # A frozen input is a fault, and is never taken for the way that things now are.
    elif (is_back or is_relief) and level > SILENCE:
        _settle(channel)


@inlined
def watch(channel: Any, now: int, values: Array, config: Config) -> None:
    """Take one frame's statistics, which are NaN if it has none."""
    if values[LEVEL] != values[LEVEL]:
        channel.sums[:] = 0
    elif not channel.learned:
        if baselines.gather(channel, now, values):
            _begin(channel, config)
    else:
        is_wary = cusum.judge(channel, now, values, config)
        if channel.status != OPEN:
            if not is_wary:
                baselines.learn(channel, values, config)
        elif channel.stop - channel.start >= config.settle and values[LEVEL] > SILENCE:
            _settle(channel)
        # In step on all channels, so that they come to the same view at the same time.
        elif (channel.gathered or now % OPENING == 0) and baselines.gather(channel, now, values):
            _reconsider(channel, now, config)
    if channel.status == OPEN and cusum.is_finished(channel, now, config):
        channel.status = CLOSED


@called
def watch_within(outer: Any, inner: Any, now: int, values: Array, config: Config) -> None:
    """While a detection is a mere step in the noise's level, look for signals on top of it.

    Otherwise a change of gain would hide everything until it had settled.
    """
    if outer.status != OPEN:
        inner.learned = inner.gathered = 0
        inner.status = CLOSED if inner.status == OPEN else inner.status
    elif (
        now - outer.start < _STEP_AFTER
        or not abs(residual_of(outer, LEVEL, values[LEVEL])) > WANDER
    ):
        inner.sums[:] = 0
    elif not inner.learned:
        inner.floor = outer.floor
        if baselines.gather(inner, now, values):
            baselines.adopt(inner, config)
    elif _is_same_noise(outer, inner, config):
        is_wary = cusum.judge(inner, now, values, config)
        if inner.status != OPEN and not is_wary:
            baselines.learn(inner, values, config)
    if inner.status == OPEN and cusum.is_finished(inner, now, config):
        inner.status = CLOSED
    # The outer detection's own edges are single frames, or falls.
    if inner.status == CLOSED and (inner.firings < 2 or inner.excess <= 0):
        inner.status, inner.firings = IDLE, 0


@inlined
def _is_same_noise(outer: Any, inner: Any, config: Config) -> Any:
    if baselines.is_coarse(outer, outer.mean[LEVEL]):
        return abs(inner.mean[SHAPE]) < 2 * config.spreads[SHAPE] and inner.mean[SPECTRUM] > -0.5
    return is_like(outer, SHAPE, inner.mean[SHAPE], outer.mean, config) and is_like(
        outer, SPECTRUM, inner.mean[SPECTRUM], outer.mean, config
    )
