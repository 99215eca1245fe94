"""Learns what is usual on a channel, and compares frames with that."""

import math
from typing import Any

import numpy as np

from renyiflow.detection.channel import (
    COUNT,
    LEVEL,
    OFFSET,
    OPENING,
    SHAPE,
    SPECTRUM,
    Config,
)
from renyiflow.numerics.compiler import called, copy, inlined
from renyiflow.numerics.samples import Array

WANDER = 2.0  # dB that noise may move without being a signal
_COARSE = 4.0  # dB above the floor
_MEMORIES = 1024, 1024, 1024, 64  # frames. A receiver's own offset drifts
_UNEVEN = 6.0  # dB, between an opening's frames, that shows a signal among them
_MAD_TO_DEVIATION = math.sqrt(math.pi / 2)


@inlined
def spread_of(channel: Any, which: int, config: Config) -> Any:
    return max(channel.spread[which], config.spreads[which])


@inlined
def residual_of(channel: Any, which: int, value: float) -> Any:
    if which == LEVEL:
        return max(value, channel.floor) - max(channel.mean[LEVEL], channel.floor)
    return value - channel.mean[which]


@inlined
def dead_zone(usual: Array, which: int) -> Any:
    """What a wandering level does to a statistic: more, the less like white noise it is."""
    if which == LEVEL:
        return WANDER
    if which == OFFSET:
        return 0.1 + 0.25 * min(usual[OFFSET], 1.0)
    return 0.15 * abs(usual[which])


@inlined
def is_coarse(channel: Any, level: float) -> Any:
    """Near the quantiser's floor a frame is a few flickers, and only its level means anything."""
    return level < channel.floor + _COARSE


@inlined
def power_of(values: Array) -> Any:
    return 10 ** (values[LEVEL] / 10) * np.cosh(values[OFFSET]) ** 2


@inlined
def learn(channel: Any, values: Array, config: Config) -> None:
    channel.learned = min(channel.learned + 1, max(_MEMORIES))
    for which in range(COUNT):
        reach = 4 * spread_of(channel, which, config)
        residual = min(max(residual_of(channel, which, values[which]), -reach), reach)
        surprise = abs(residual) * _MAD_TO_DEVIATION - channel.spread[which]
        channel.mean[which] += residual / min(channel.learned, _MEMORIES[which])
        channel.spread[which] += surprise / channel.learned


@inlined
def gather(channel: Any, now: int, values: Array) -> Any:
    """Keep a frame towards a new baseline. True when there are enough, and the count restarts."""
    copy(values, channel.recent[channel.gathered])
    channel.recent_at[channel.gathered] = now
    channel.gathered = (channel.gathered + 1) % OPENING
    return not channel.gathered


@called
def _ranked(channel: Any, which: int, ceiling: float, centre: float, share: float) -> float:
    """A quantile of the gathered frames below a level or, given a centre, of their distances."""
    frames, is_plain, value = channel.recent, centre != centre, 0.0
    for frame in frames:
        value = frame[which] if is_plain else abs(frame[which] - centre)
        count = below = level_with = 0
        for each in frames:
            if each[LEVEL] <= ceiling:
                other = each[which] if is_plain else abs(each[which] - centre)
                count, below, level_with = (
                    count + 1,
                    below + (other < value),
                    level_with + (other == value),
                )
        if frame[LEVEL] <= ceiling and below <= int(share * count) < below + level_with:
            break
    return value


@inlined
def median(channel: Any, which: int) -> float:
    """Of the gathered frames."""
    return _ranked(channel, which, math.inf, math.nan, 0.5)


@called
def adopt(channel: Any, config: Config) -> None:
    """Make a baseline of the gathered frames. Three may be signal or, of loud I/Q, five."""
    ceiling = math.inf
    if config.is_iq:
        ceiling = max(_ranked(channel, LEVEL, ceiling, math.nan, 0.2), channel.floor) + _UNEVEN
    for which in range(COUNT):
        middle = _ranked(channel, which, ceiling, math.nan, 0.5)
        spread = 2 * _ranked(channel, which, ceiling, middle, 0.5)
        if which == LEVEL:  # more would come from a signal's edge, and would hide the next one
            spread = min(spread, WANDER) if middle > channel.floor else 0.0
        channel.mean[which], channel.spread[which] = middle, max(spread, config.spreads[which])
    channel.sums[:] = 0
    channel.learned, channel.born = OPENING, channel.recent_at[0]


@called
def is_like(channel: Any, which: int, value: float, usual: Array, config: Config) -> Any:
    """Whether the median of a few frames could come from a channel whose means are `usual`."""
    return abs(value - usual[which]) < dead_zone(usual, which) + 2 * spread_of(
        channel, which, config
    )


@called
def is_plain_after_signal(channel: Any, config: Config) -> Any:
    """Whether the gathered frames are plainly noise, and the baseline plainly is not."""
    whitening = median(channel, SPECTRUM) - channel.mean[SPECTRUM]
    gaussian = 1.5 * config.spreads[SHAPE]
    was_shaped = abs(channel.mean[SHAPE]) > 0.03 + 2 * gaussian and whitening > -0.1
    was_narrow = whitening > 0.3 + 2 * config.spreads[SPECTRUM] and config.is_iq
    is_noise = is_coarse(channel, median(channel, LEVEL)) or abs(median(channel, SHAPE)) < gaussian
    # Behind a filter bank, the edge of a real signal's band can look like either.
    return is_noise and (was_shaped or was_narrow) and (config.is_iq or config.width == 1)
