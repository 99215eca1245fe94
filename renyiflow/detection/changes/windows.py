"""Averages each channel's features over several windows, until something needs attention."""

import math

import numpy as np

from renyiflow.detection.changes import features
from renyiflow.detection.changes.baseline import WINDOWS
from renyiflow.detection.changes.features import (
    FEATURES,
    FIRST_FEATURES,
    FRAME,
    SCORING,
    SPREAD,
    TEST_OF,
    TESTS,
    USUAL,
)
from renyiflow.numerics import lanes, simd
from renyiflow.numerics.compiler import called, kernel
from renyiflow.numerics.samples import Array

RUNNING, OPENED, ENDED = range(3)
BLOCK = 1024  # samples that are scored at a time

# An exponential mean with these weights is as steady as a plain mean over the window.
_WEIGHTS = (2 / (WINDOWS / FRAME + 1)).astype(np.float32)
_PATIENCE = 6.0  # times the usual wait between alarms, after which a change is taken to be over
# A system takes time to come all the way back. For as long again as an event has lasted, up to so
# many samples, what is under this share of its size is no change.
_RESIDUE, _RECOVERY = 0.5, 4096
_PAUSE_SHARE = 0.25  # of an event's length so far, for which it may pause

# Positions count the samples that the search has been given.
WATCH = np.dtype(
    [
        ("scoring", SCORING), ("usual", USUAL),
        ("means", "f4", (len(WINDOWS), FEATURES)),  # of the deviations, since the last alarm
        ("weights", "f4", (2, len(WINDOWS), FEATURES)),  # one over the limits, to open and to hold
        ("rise_shares", "f4", (2, len(WINDOWS))),  # of the spread's weight, if it has risen
        ("tested", "i8"), ("due", "i8"),  # how far it has got, and where it must stop
        ("status", "i8"), ("is_open", "?"),
        ("opened", "i8"), ("alarmed", "i8"), ("wait", "f8"),  # the first alarm and the last
        ("size", "f8"), ("recovered", "i8"),  # its mean size, and when that no longer matters
        ("window", "i8"), ("test", "i8"),  # of the last
    ],
    align=True,
)  # fmt: skip


@called
def _size(means: Array) -> float:
    return math.sqrt(lanes.total(lanes.load(means, 0) * lanes.load(means, 0)))


@called
def _raises_alarm(watch: np.void, window: int, sums: Array) -> bool:
    means, weights = watch["means"][window], watch["weights"][int(watch["is_open"]), window]
    if watch["tested"] < watch["recovered"] and _size(means) < _RESIDUE * watch["size"]:
        return False
    for test in range(len(TESTS)):
        sums[test] = 0
    for feature in range(FEATURES):
        sums[TEST_OF[feature]] += means[feature] * means[feature] * weights[feature]
    if means[FIRST_FEATURES[SPREAD]] > 0:
        sums[SPREAD] *= watch["rise_shares"][int(watch["is_open"]), window]
    best = 0
    for test in range(len(TESTS)):
        best = test if sums[test] > sums[best] else best
    if sums[best] > 1:
        watch["window"], watch["test"] = window, best
    return bool(sums[best] > 1)


@called
def _note_alarm(watch: np.void) -> None:
    """The windows start again, so that the next alarm says that the change goes on."""
    now, size = watch["tested"], _size(watch["means"][watch["window"]])
    if watch["is_open"]:
        watch["size"] += (size - watch["size"]) * (now - watch["alarmed"]) / (now - watch["opened"])
        watch["wait"] += (now - watch["alarmed"] - watch["wait"]) / 4
    else:
        watch["status"], watch["is_open"] = OPENED, True
        watch["opened"], watch["wait"], watch["size"] = now, WINDOWS[watch["window"]], size
    watch["alarmed"], watch["recovered"] = now, now + min(now - watch["opened"], _RECOVERY)
    for window in range(len(WINDOWS)):
        for feature in range(FEATURES):
            watch["means"][window, feature] = 0


@kernel
def advance(
    samples: Array,
    origin: int,
    stop: int,
    watches: Array,
    pauses: tuple[int, int, int],
    scratch: tuple[Array, Array, Array],
) -> None:
    """Test each row up to `stop`, or until its event opens or ends, or it is due for review.

    Column 0 of `samples` is at position `origin`. `pauses` are the shortest and the longest pause
    within an event, and the longest wait for the next alarm.
    """
    (scores, rows, sums), (shortest, longest, patience) = scratch, pauses
    for channel in range(len(watches)):
        watch = watches[channel]
        end = min(stop, watch["due"])
        while watch["tested"] < end and watch["status"] == RUNNING:
            first, count = watch["tested"] - origin, min(end - watch["tested"], BLOCK)
            features.score(
                samples[channel, first - FRAME : first + count], watch["scoring"], scores, rows
            )
            for at in range(FRAME, FRAME + count, FRAME):
                found = features.deviations(scores, rows, at, FRAME, watch["usual"]) * (1 / FRAME)
                watch["tested"] += FRAME
                for window in range(len(WINDOWS)):
                    means = lanes.load(watch["means"][window], 0)
                    means = simd.fma(found - means, _WEIGHTS[window], means)
                    simd.store(watch["means"][window], 0, means)
                    weights = lanes.load(watch["weights"][int(watch["is_open"]), window], 0)
                    if simd.total(means * means * weights) > 1 and _raises_alarm(
                        watch, window, sums
                    ):
                        _note_alarm(watch)
                        break
                if watch["is_open"]:
                    pause = _PAUSE_SHARE * (watch["alarmed"] - watch["opened"])
                    wait = min(_PATIENCE * watch["wait"], patience)
                    if watch["tested"] - watch["alarmed"] > max(
                        min(pause, longest), shortest, wait
                    ):
                        watch["status"] = ENDED
                    if watch["status"] != RUNNING:
                        break
