"""A channel's life: its first baseline, its spells, and when a baseline gives way to another."""

from typing import Any

from renyiflow.estimators.compiler import called, copy, inlined
from renyiflow.estimators.monitoring import baselines, changes
from renyiflow.estimators.monitoring.baselines import WANDER, is_like, median, residual_of
from renyiflow.estimators.monitoring.channel import (
    CLOSED,
    COUNT,
    IDLE,
    LEVEL,
    OPEN,
    OPENING,
    SHAPE,
    SILENCE,
    SPECTRUM,
    Tuning,
)
from renyiflow.estimators.samples import Array

_FIRST, _REVERSED, _SETTLED = range(3)  # a baseline's generation: how it came about
_LONG = 64  # frames
_OUTLASTING = 4  # times as long as the opening, for a fall in I/Q to be the true baseline
_STEP_AFTER = 8  # frames of a spell, before it may be a mere step in level


@called
def _begin(channel: Any, tuning: Tuning) -> None:
    baselines.adopt(channel, tuning)
    for index in range(OPENING):
        changes.judge(channel, channel.recent_at[index], channel.recent[index], tuning)


@called
def _reverse(channel: Any, tuning: Tuning) -> None:
    """What seemed the baseline was a signal, and what seemed a fall is the baseline."""
    start, stop = channel.born, max(channel.start, channel.born + 1)
    level, power = channel.mean[LEVEL], baselines.power_of(channel.mean)
    baselines.adopt(channel, tuning)
    channel.status, channel.generation = IDLE, _REVERSED
    total = residual_of(channel, LEVEL, level) * (stop - start)
    changes.fire(channel, LEVEL, start, stop, total, tuning)
    channel.status, channel.excess = CLOSED, power


@inlined
def _settle(channel: Any) -> None:
    """End the spell, and learn a new baseline."""
    copy(channel.mean, channel.former)
    channel.status, channel.is_lasting, channel.generation = CLOSED, True, _SETTLED
    channel.learned = channel.gathered = 0


@inlined
def _is_noise(channel: Any, tuning: Tuning) -> Any:
    return (
        abs(median(channel, SHAPE)) < 2 * tuning.spreads[SHAPE] and median(channel, SPECTRUM) > -2
    )


@called
def _reconsider(channel: Any, now: int, tuning: Tuning) -> None:
    """A few frames of a spell may show that it is the baseline that is the exception."""
    level, length, age = median(channel, LEVEL), now - channel.start, channel.start - channel.born
    is_opening = channel.generation == _FIRST and now - channel.born < tuning.settle
    change = residual_of(channel, LEVEL, level)
    is_relief = change < -2 * WANDER and baselines.is_plain_after_signal(channel, tuning)
    is_back = channel.generation == _SETTLED
    for which in range(COUNT):
        is_back = is_back and is_like(
            channel, which, median(channel, which), channel.former, tuning
        )
    if is_opening:
        outlasts = length > max(_LONG, _OUTLASTING * age)
        if is_relief or (outlasts and tuning.is_iq and change < -WANDER and level > SILENCE):
            _reverse(channel, tuning)
        elif (
            outlasts
            and channel.mean[LEVEL] == SILENCE
            and age < _LONG
            and _is_noise(channel, tuning)
        ):
            # Many drivers deliver zeros at first. Noise that follows them is no signal.
            channel.status, channel.firings, channel.learned = IDLE, 0, 0
    # A frozen input is a fault, and is never taken for the way that things now are.
    elif (is_back or is_relief) and level > SILENCE:
        _settle(channel)


@inlined
def watch(channel: Any, now: int, values: Array, tuning: Tuning) -> None:
    """Take one frame's statistics, which are NaN if it has none."""
    if values[LEVEL] != values[LEVEL]:
        channel.sums[:] = 0
    elif not channel.learned:
        if baselines.gather(channel, now, values):
            _begin(channel, tuning)
    else:
        is_wary = changes.judge(channel, now, values, tuning)
        if channel.status != OPEN:
            if not is_wary:
                baselines.learn(channel, values, tuning)
        elif channel.stop - channel.start >= tuning.settle and values[LEVEL] > SILENCE:
            _settle(channel)
        # In step on all channels, so that they come to the same view at the same time.
        elif (channel.gathered or now % OPENING == 0) and baselines.gather(channel, now, values):
            _reconsider(channel, now, tuning)
    if channel.status == OPEN and changes.is_finished(channel, now, tuning):
        channel.status = CLOSED


@called
def watch_within(outer: Any, inner: Any, now: int, values: Array, tuning: Tuning) -> None:
    """While a spell is a mere step in the noise's level, look for signals on top of it.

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
            baselines.adopt(inner, tuning)
    elif _is_same_noise(outer, inner, tuning):
        is_wary = changes.judge(inner, now, values, tuning)
        if inner.status != OPEN and not is_wary:
            baselines.learn(inner, values, tuning)
    if inner.status == OPEN and changes.is_finished(inner, now, tuning):
        inner.status = CLOSED
    # The outer spell's own edges are single frames, or falls.
    if inner.status == CLOSED and (inner.firings < 2 or inner.excess <= 0):
        inner.status, inner.firings = IDLE, 0


@inlined
def _is_same_noise(outer: Any, inner: Any, tuning: Tuning) -> Any:
    if baselines.is_coarse(outer, outer.mean[LEVEL]):
        return abs(inner.mean[SHAPE]) < 2 * tuning.spreads[SHAPE] and inner.mean[SPECTRUM] > -0.5
    return is_like(outer, SHAPE, inner.mean[SHAPE], outer.mean, tuning) and is_like(
        outer, SPECTRUM, inner.mean[SPECTRUM], outer.mean, tuning
    )
