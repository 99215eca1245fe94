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
from renyiflow.numerics.compiler import called, inlined, kernel
from renyiflow.numerics.lanes import Lanes
from renyiflow.numerics.samples import Array

RUNNING, OPENED, ENDED = range(3)
BLOCK = 1024  # samples that are scored at a time

# An exponential mean with these weights is as steady as a plain mean over the window.
_WEIGHTS = (2 / (WINDOWS / FRAME + 1)).astype(np.float32)
_PATIENCE = 6.0  # times the usual wait between alarms, after which a change is taken to be over
# A system takes time to come all the way back. What is under this share of an event's size, and
# follows it within so many samples, is its tail. A tail that outlasts the event is part of it.
_TAIL, _TAIL_GAP, _LONGEST_TAIL = 0.5, 128, 4096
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
        ("size", "f8"), ("stirred", "i8"),  # its mean size, and the last alarm with its tail's
        ("held", "f8"), ("is_stuck", "?"), ("deaf", "i8"),  # a value, and the end of its echo
        ("window", "i8"), ("test", "i8"),  # of the last
    ],
    align=True,
)  # fmt: skip


@called
def _size(means: Array) -> float:
    return math.sqrt(lanes.total(lanes.load(means, 0) * lanes.load(means, 0)))


@called
def _alarming_test(watch: np.void, window: int, sums: Array) -> int:
    """The one that is furthest past its limit, or −1."""
    means, weights = watch["means"][window], watch["weights"][int(watch["is_open"]), window]
    for test in range(len(TESTS)):
        sums[test] = 0
    for feature in range(FEATURES):
        sums[TEST_OF[feature]] += means[feature] * means[feature] * weights[feature]
    if means[FIRST_FEATURES[SPREAD]] > 0:
        sums[SPREAD] *= watch["rise_shares"][int(watch["is_open"]), window]
    best = 0
    for test in range(len(TESTS)):
        best = test if sums[test] > sums[best] else best
    return best if sums[best] > 1 else -1


@called
def _note_alarm(watch: np.void, window: int, test: int) -> None:
    """The windows start again, so that the next alarm says that the change goes on."""
    now, size = watch["tested"], _size(watch["means"][window])
    since = now - watch["alarmed"]
    is_tail = size < _TAIL * watch["size"] and now - watch["stirred"] <= _TAIL_GAP
    is_tail &= since <= min(watch["alarmed"] - watch["opened"], _LONGEST_TAIL)
    if not watch["is_open"]:
        watch["status"], watch["is_open"], is_tail = OPENED, True, False
        watch["opened"], watch["wait"], watch["size"] = now, WINDOWS[window], size
    elif not is_tail:
        watch["size"] += (size - watch["size"]) * since / (now - watch["opened"])
        watch["wait"] += (now - watch["stirred"] - watch["wait"]) / 4
    if not is_tail:
        watch["alarmed"], watch["window"], watch["test"] = now, window, test
    watch["stirred"] = now
    for each in range(len(WINDOWS)):
        simd.store(watch["means"][each], 0, simd.zeros_like(lanes.load(watch["means"][each], 0)))


@inlined
def _test_frame(watch: np.void, found: Lanes, sums: Array) -> None:
    for window in range(len(WINDOWS)):
        means = lanes.load(watch["means"][window], 0)
        means = simd.fma(found - means, _WEIGHTS[window], means)
        simd.store(watch["means"][window], 0, means)
        weights = lanes.load(watch["weights"][int(watch["is_open"]), window], 0)
        # No test can pass its limit unless all together do.
        if simd.total(means * means * weights) > 1:
            test = _alarming_test(watch, window, sums)
            if test >= 0:
                _note_alarm(watch, window, test)
                return


@inlined
def _is_over(watch: np.void, pauses: tuple[int, int, int]) -> bool:
    shortest, longest, patience = pauses
    pause = max(min(_PAUSE_SHARE * (watch["alarmed"] - watch["opened"]), longest), shortest)
    return bool(
        watch["tested"] - watch["stirred"] > max(pause, min(_PATIENCE * watch["wait"], patience))
    )


@called
def _follow_stuck(watch: np.void, samples: Array, origin: int, end: int) -> None:
    """The event ends at the first other value. The next frames would only see the way back."""
    at = watch["tested"]
    while at < end and samples[at - origin] == watch["held"]:
        at += 1
    watch["alarmed"], watch["tested"] = at, min(at // FRAME * FRAME + FRAME, end)
    if at < end:
        watch["status"], watch["deaf"] = ENDED, watch["tested"] + FRAME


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
    scores, rows, sums = scratch
    for channel in range(len(watches)):
        watch, row = watches[channel], samples[channel]
        end = min(stop, watch["due"])
        if watch["is_stuck"] and watch["tested"] < end:
            _follow_stuck(watch, row, origin, end)
        watch["tested"] = max(
            watch["tested"], min(watch["deaf"], end) * (watch["status"] == RUNNING)
        )
        while watch["tested"] < end and watch["status"] == RUNNING:
            first, count = watch["tested"] - origin, min(end - watch["tested"], BLOCK)
            features.score(row[first - FRAME : first + count], watch["scoring"], scores, rows)
            for at in range(FRAME, FRAME + count, FRAME):
                found = features.deviations(scores, rows, at, FRAME, watch["usual"])
                watch["tested"] += FRAME
                _test_frame(watch, found * (1 / FRAME), sums)
                if watch["is_open"] and _is_over(watch, pauses):
                    watch["status"] = ENDED
                if watch["status"] != RUNNING:
                    break
