"""Tests a frame's statistics against the baseline, and makes detections of the tests that fire.

Each statistic is tested on both sides by two of Page's cumulative sums, for a weak and long change
and for a stronger one, and by itself for a single frame. When one test fires, all start again.
"""

import math
import statistics
from typing import Any

from renyiflow.detection.baselines import (
    dead_zone,
    is_coarse,
    power_of,
    residual_of,
    spread_of,
)
from renyiflow.detection.channel import (
    COUNT,
    DRIFTS,
    IDLE,
    LEVEL,
    OPEN,
    SILENCE,
    Config,
)
from renyiflow.numerics.compiler import called, inlined
from renyiflow.numerics.samples import Array

_HYSTERESIS = 0.6  # of a threshold, once a detection is open
_KNEE = 1.5  # deviations, past which a statistic's tail is taken to be exponential
_SINGLE = len(DRIFTS)  # the number of the test of one frame


def thresholds(frames_per_alarm: float) -> tuple[float, ...]:
    """For one channel's tests together to fire so rarely on noise."""
    # Noise fires only the tests on the sides where shape and spectrum have their long tails.
    each = max(frames_per_alarm, 10) * (len(DRIFTS) + 1)
    # Siegmund's approximation to the run length of a cumulative sum.
    sums = (math.log(2 * drift**2 * each) / (2 * drift) - 1.166 for drift in DRIFTS)
    return *sums, -statistics.NormalDist().inv_cdf(1 / each)


@inlined
def _as_gaussian(deviations: float) -> float:
    if abs(deviations) <= _KNEE:
        return deviations
    return math.copysign(math.sqrt(_KNEE * (2 * abs(deviations) - _KNEE)), deviations)


@called
def judge(channel: Any, now: int, values: Array, config: Config) -> bool:
    """Add a frame to every test. Returns whether any is too near firing to learn from it."""
    ease = _HYSTERESIS if channel.status == OPEN else 1.0
    # A young baseline is itself uncertain, and would soon swallow a change that it learned from.
    margin, widening = 3 / math.sqrt(channel.learned), 1 + 4 / channel.learned
    caution = min(channel.learned / 128, 0.5)
    # The quickest test to fire has the best idea of when the change began.
    best, fired, start, total, is_wary = (-1, 0.0), -1, now, 0.0, False
    tested = 1 if is_coarse(channel, min(values[LEVEL], channel.mean[LEVEL])) else COUNT
    channel.sums[tested:] = 0
    for which in range(tested):
        residual, zone = residual_of(channel, which, values[which]), dead_zone(channel.mean, which)
        unit = 1 / (spread_of(channel, which, config) * widening)
        for side in range(2):
            raw = ((residual if side else -residual) - zone) * unit - margin
            sums = channel.sums[which, side]
            if raw <= DRIFTS[0] and sums[0] == 0 and sums[1] == 0:
                continue
            score, moves = _as_gaussian(raw), channel.moves[which, side]
            since = channel.since[which, side]
            for kind in range(len(DRIFTS)):
                if sums[kind] == 0:
                    since[kind], moves[kind] = now, 0.0
                sums[kind] = max(sums[kind] + score - DRIFTS[kind], 0.0)
                moves[kind] += residual
                ratio = sums[kind] / config.thresholds[kind]
                # To learn a strong change in level would widen the spread, and hide the next.
                is_wary |= ratio > (0.0 if which == LEVEL and kind else caution)
                if ratio >= ease and (kind, ratio) > best:
                    best, fired, start, total = (kind, ratio), which, since[kind], moves[kind]
            if score >= config.thresholds[_SINGLE] * math.sqrt(ease) and (_SINGLE, raw) > best:
                best, fired, start, total = (_SINGLE, raw), which, now, residual
    if fired >= 0:
        fire(channel, fired, start, now + 1, total, config)
        channel.excess += power_of(values) - power_of(channel.mean)
        channel.silent_firings += values[LEVEL] == SILENCE
    return is_wary


@called
def fire(channel: Any, which: int, start: int, stop: int, total: float, config: Config) -> None:
    """Open or extend the detection, with frames over which the residuals came to `total`."""
    if channel.status == IDLE:
        channel.moved[:], channel.evidence[:], channel.frames[:] = 0, 0, 0
        channel.start, channel.excess, channel.is_lasting = start, 0.0, False
        channel.firings = channel.silent_firings = channel.gathered = 0
    channel.status, channel.stop = OPEN, stop
    channel.moved[which] += total
    channel.evidence[which] += abs(total) / spread_of(channel, which, config)
    channel.frames[which] += stop - start
    channel.firings += 1
    channel.sums[:] = 0


@inlined
def is_finished(channel: Any, now: int, config: Config) -> Any:
    pause = min(max(channel.stop - channel.start, config.least_pause), config.most_pause)
    if now < channel.stop + pause:
        return False
    # A weak signal fires seldom, so a sum that is well on its way is given time.
    for which in range(COUNT):
        for side in range(2):
            is_rising = channel.sums[which, side, 0] > _HYSTERESIS * config.thresholds[0] / 4
            if is_rising and channel.since[which, side, 0] <= channel.stop + pause:
                return now >= channel.stop + 4 * pause
    return True
