"""Runs every channel's tests over a stretch of statistics, and gives the signals that ended."""

import numpy as np

from renyiflow.estimators.compiler import listing_kernel
from renyiflow.estimators.monitoring import changes
from renyiflow.estimators.monitoring.changes import CLOSED, OPEN, SILENCE, Tuning, watch
from renyiflow.estimators.monitoring.frames import FrameStatistics
from renyiflow.estimators.monitoring.merging import Signal, report_finished
from renyiflow.estimators.samples import Array


def fresh(channels: int) -> Array:
    state = np.zeros(channels, changes.CHANNEL)
    state["is_tentative"] = True
    return state


def watched_values(statistics: FrameStatistics) -> Array:
    """Shaped (frames, channels, statistic), in the order of `changes.WATCHED`."""
    level = np.maximum(statistics.level, SILENCE)
    offset = np.arcsinh(statistics.offset * 10 ** (-level / 20) * (level > SILENCE))
    values = level, statistics.shape, statistics.spectrum, offset
    return np.stack([each.T for each in values], axis=-1).copy()


@listing_kernel
def detect(values: Array, start: int, state: Array, width: int, tuning: Tuning) -> list[Signal]:
    """Channels are neighbours in banks of `width`. `start` is the number of the first frame."""
    found = [(0, 0, 0, 0, 0, 0, 0.0, 0.0, False)][:0]
    for index in range(len(values)):
        for first in range(0, len(state), width):
            has_closed = False
            for row in range(first, first + width):
                watch(state[row], start + index, values[index, row], tuning)
                has_closed |= state[row].status == CLOSED
            if has_closed:
                report_finished(state[first : first + width], first, found)
    return found


def finish(state: Array, width: int, now: int, tuning: Tuning) -> list[Signal]:
    """End every spell."""
    state["status"][state["status"] == OPEN] = CLOSED
    return detect(np.full((1, len(state), len(changes.WATCHED)), np.nan), now, state, width, tuning)
