"""Runs every channel's tests over a stretch of statistics, and gives the signals that ended."""

import numpy as np

from renyiflow.detection.baselines import power_of
from renyiflow.detection.channel import (
    CHANNEL,
    CLOSED,
    COUNT,
    OPEN,
    SILENCE,
    Config,
)
from renyiflow.detection.frames import FrameStatistics
from renyiflow.detection.merging import Signal, report_finished
from renyiflow.detection.tracking import watch, watch_within
from renyiflow.numerics.compiler import listing_kernel
from renyiflow.numerics.samples import Array


def fresh(channels: int) -> Array:
    """Two records for each channel: its own, and one for watching within its detections."""
    return np.zeros((2, channels), CHANNEL)


def usual_power(state: Array) -> float:
    """Of these channels' baselines together."""
    return float(power_of(state[0]["mean"].T).sum())


def watched_values(statistics: FrameStatistics) -> Array:
    """Shaped (frames, channels, statistic), in the order of `channel.WATCHED`."""
    level = np.maximum(statistics.level, SILENCE)
    offset = np.arcsinh(statistics.offset * np.exp(level * (-np.log(10) / 20)) * (level > SILENCE))
    values = np.empty((*level.T.shape, COUNT))
    for which, each in enumerate((level, statistics.shape, statistics.spectrum, offset)):
        values[..., which] = each.T
    return values


@listing_kernel
def detect(values: Array, start: int, state: Array, config: Config) -> list[Signal]:
    """`start` is the number of the first frame."""
    found = [Signal(0, 0, 0, 0, 0, 0, 0.0, 0.0, 0.0, False)][:0]
    for first in range(0, state.shape[1], config.width):
        outer, inner = (
            state[0, first : first + config.width],
            state[1, first : first + config.width],
        )
        for index in range(len(values)):
            has_closed = has_closed_within = False
            for at in range(config.width):
                was_open = outer[at].status == OPEN
                watch(outer[at], start + index, values[index, first + at], config)
                has_closed |= outer[at].status == CLOSED
                if was_open or outer[at].status == CLOSED:
                    watch_within(
                        outer[at], inner[at], start + index, values[index, first + at], config
                    )
                    has_closed_within |= inner[at].status == CLOSED
            if has_closed_within:
                report_finished(inner, first, found)
            if has_closed:
                report_finished(outer, first, found)
    return found


def finish(state: Array, now: int, config: Config) -> list[Signal]:
    """End every detection."""
    state[0]["status"][state[0]["status"] == OPEN] = CLOSED
    return detect(np.full((1, state.shape[1], COUNT), np.nan), now, state, config)
