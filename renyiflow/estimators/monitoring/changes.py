"""Watches one channel's statistics for a departure from what it has learned of them.

Each statistic is tested on both sides by Page's cumulative sums, one for a weak and long change
and one for a stronger, and by itself for a single frame. A test that passes its threshold *fires*,
and all start again. Firings that follow closely make a *spell*. Times count frames.
"""

import math
import statistics
from typing import Any, NamedTuple

import numpy as np

from renyiflow.estimators.compiler import called, copy, inlined
from renyiflow.estimators.samples import Array

WATCHED = "level", "shape", "spectrum", "offset"
LEVEL, SHAPE, SPECTRUM, OFFSET = range(_COUNT := len(WATCHED))
IDLE, OPEN, CLOSED = range(3)  # a spell's status. A closed one waits to be reported

OPENING = 7  # frames, whose median is the first baseline
SILENCE = -3000.0  # dB, for a constant frame
_MEMORY = 1024  # frames that the baseline remembers
_DRIFTS = (0.5, 1.5)  # of the sums, in deviations: half the change that each is best at
_HYSTERESIS = 0.6  # of a threshold, once a spell is open
_KNEE = 1.5  # deviations, past which a statistic's tail is taken to be exponential
_WANDER = 2.0  # dB that noise may move without being a signal
_COARSE = 4.0  # dB above the floor
_MAD_TO_DEVIATION = math.sqrt(math.pi / 2)

_SUMS = (_COUNT, 2, len(_DRIFTS))
CHANNEL = np.dtype(
    [
        # The baseline
        ("mean", "f8", _COUNT), ("spread", "f8", _COUNT), ("learned", "i8"), ("born", "i8"),
        ("is_tentative", "?"), ("recent", "f8", (OPENING, _COUNT)), ("recent_at", "i8", OPENING),
        ("gathered", "i8"),
        # The tests
        ("sums", "f8", _SUMS), ("moves", "f8", _SUMS), ("since", "i8", _SUMS),
        # The latest spell
        ("status", "i8"), ("start", "i8"), ("stop", "i8"), ("is_lasting", "?"),
        ("moved", "f8", _COUNT), ("evidence", "f8", _COUNT), ("frames", "f8", _COUNT),
        ("excess", "f8"), ("firings", "i8"),
        # For merging
        ("is_waiting", "?"), ("is_member", "?"),
    ],
    align=True,
)  # fmt: skip


class Tuning(NamedTuple):
    spreads: tuple[float, ...]  # of white noise: no learned spread is less
    thresholds: tuple[float, ...]  # of each sum, and then of a single frame
    floor: float  # dB, below which a level is the quantiser's
    least_pause: int  # that ends a spell: its own length, within these bounds
    most_pause: int
    settle: int  # the length at which a spell becomes the baseline


def thresholds(frames_per_alarm: float) -> tuple[float, ...]:
    """For one channel's tests together to fire so rarely on noise."""
    # Noise fires only the tests on the sides where shape and spectrum have their long tails.
    each = max(frames_per_alarm, 10) * (len(_DRIFTS) + 1)
    # Siegmund's approximation to the run length of a cumulative sum.
    sums = (math.log(2 * drift**2 * each) / (2 * drift) - 1.166 for drift in _DRIFTS)
    return *sums, -statistics.NormalDist().inv_cdf(1 / each)


@inlined
def _median(values: Array) -> float:
    for value in values:
        below = above = 0
        for other in values:
            below, above = below + (other < value), above + (other > value)
        if max(below, above) <= len(values) // 2:
            break
    return float(value)


@inlined
def _gather(channel: Any, now: int, values: Array) -> Any:
    """Keep a frame for a new baseline. True once there are enough."""
    copy(values, channel.recent[channel.gathered])
    channel.recent_at[channel.gathered] = now
    channel.gathered += 1
    return channel.gathered == OPENING


@called
def _adopt(channel: Any, tuning: Tuning) -> None:
    """Make a baseline of the gathered frames. Up to three of them may be signal."""
    for which in range(_COUNT):
        values, distances = channel.recent[:, which], channel.sums.reshape(-1)[:OPENING]
        channel.mean[which] = _median(values)
        for index in range(OPENING):
            distances[index] = abs(values[index] - channel.mean[which])
        # At the floor, a level says nothing of its own spread.
        is_known = which != LEVEL or channel.mean[LEVEL] > tuning.floor
        channel.spread[which] = max(2 * _median(distances) * is_known, tuning.spreads[which])
    channel.sums[:] = 0
    channel.learned, channel.gathered = OPENING, 0


@inlined
def _residual(channel: Any, which: int, value: float, tuning: Tuning) -> Any:
    if which == LEVEL:
        return max(value, tuning.floor) - max(channel.mean[LEVEL], tuning.floor)
    return value - channel.mean[which]


@inlined
def spread_of(channel: Any, which: int, tuning: Tuning) -> Any:
    return max(channel.spread[which], tuning.spreads[which])


@inlined
def _dead_zone(channel: Any, which: int) -> Any:
    """What a wandering level does to a statistic: more, the less like white noise it is."""
    if which == LEVEL:
        return _WANDER
    if which == OFFSET:
        return 0.1 + 0.25 * min(channel.mean[OFFSET], 1.0)
    return 0.15 * abs(channel.mean[which])


@inlined
def _power(level: float, offset: float) -> float:
    return float(10 ** (level / 10) * math.cosh(offset) ** 2)


@inlined
def _test(channel: Any, now: int, values: Array, tuning: Tuning) -> tuple[int, bool]:
    """Add a frame to every test. Returns which fired, if any, and whether one is half way there."""
    ease = _HYSTERESIS if channel.status == OPEN else 1.0
    # A young baseline is itself uncertain.
    margin, widening = 3 / math.sqrt(channel.learned), 1 + 4 / channel.learned
    fired, best, start, total, is_wary = -1, 0.0, now, 0.0, False
    # Near the quantiser's floor a frame is a few flickers, and only its level means anything.
    is_coarse = min(values[LEVEL], channel.mean[LEVEL]) < tuning.floor + _COARSE
    if is_coarse:
        channel.sums[LEVEL + 1 :] = 0
    for which in range(1 if is_coarse else _COUNT):
        residual = _residual(channel, which, values[which], tuning)
        unit, dead_zone = (
            1 / (spread_of(channel, which, tuning) * widening),
            _dead_zone(channel, which),
        )
        for side in range(2):
            score = raw = ((residual if side else -residual) - dead_zone) * unit - margin
            if abs(raw) > _KNEE:
                score = math.copysign(math.sqrt(_KNEE * (2 * abs(raw) - _KNEE)), raw)
            sums, moves, since = (
                channel.sums[which, side],
                channel.moves[which, side],
                channel.since[which, side],
            )
            for test in range(len(_DRIFTS)):
                if sums[test] == 0:
                    since[test], moves[test] = now, 0.0
                sums[test] = max(sums[test] + score - _DRIFTS[test], 0.0)
                moves[test] += residual
                ratio = sums[test] / tuning.thresholds[test]
                is_wary |= ratio > 0.5
                # The quickest test to fire has the best idea of when the change began.
                if ratio >= ease and ratio + 1e6 * test > best:
                    fired, best, start, total = which, ratio + 1e6 * test, since[test], moves[test]
            if score >= tuning.thresholds[-1] * math.sqrt(ease) and raw + 1e9 > best:
                fired, best, start, total = which, raw + 1e9, now, residual
    if fired >= 0:
        _fire(channel, fired, start, now, total, tuning)
        baseline = _power(channel.mean[LEVEL], channel.mean[OFFSET])
        channel.excess += _power(values[LEVEL], values[OFFSET]) - baseline
    return fired, is_wary


@inlined
def _begin_spell(channel: Any, start: int) -> None:
    channel.moved[:], channel.evidence[:], channel.frames[:] = 0, 0, 0
    channel.start, channel.excess, channel.firings, channel.is_lasting = start, 0.0, 0, False


@called
def _fire(channel: Any, which: int, start: int, now: int, total: float, tuning: Tuning) -> None:
    if channel.status == IDLE:
        _begin_spell(channel, start)
    channel.status, channel.stop = OPEN, now + 1
    channel.moved[which] += total
    channel.evidence[which] += abs(total) / spread_of(channel, which, tuning)
    channel.frames[which] += now + 1 - start
    channel.firings += 1
    channel.sums[:] = 0


@inlined
def _learn(channel: Any, values: Array, tuning: Tuning) -> None:
    channel.learned = min(channel.learned + 1, _MEMORY)
    for which in range(_COUNT):
        reach = 4 * spread_of(channel, which, tuning)
        residual = min(max(_residual(channel, which, values[which], tuning), -reach), reach)
        channel.mean[which] += residual / channel.learned
        channel.spread[which] += (
            abs(residual) * _MAD_TO_DEVIATION - channel.spread[which]
        ) / channel.learned


@called
def _opened_in_signal(channel: Any, tuning: Tuning) -> Any:
    """Whether the gathered frames are plainly noise, and the louder baseline plainly is not."""
    level, shape = _median(channel.recent[:, LEVEL]), _median(channel.recent[:, SHAPE])
    whitening = _median(channel.recent[:, SPECTRUM]) - channel.mean[SPECTRUM]
    gaussian, is_silent = 1.5 * tuning.spreads[SHAPE], level == SILENCE
    is_noise = level < tuning.floor + _COARSE or abs(shape) < gaussian
    was_shaped = abs(channel.mean[SHAPE]) > 0.03 + 2 * gaussian and whitening > -0.1
    was_narrow = whitening > 0.3 + 2 * tuning.spreads[SPECTRUM] and not is_silent
    return is_noise and (was_shaped or was_narrow)


@called
def _reverse(channel: Any, tuning: Tuning) -> None:
    """What seemed the baseline was the signal, and what seemed a fall is the baseline."""
    level, offset, stop = channel.mean[LEVEL], channel.mean[OFFSET], channel.recent_at[0]
    stop = max(min(stop, channel.start + 1), channel.born + 1)
    _adopt(channel, tuning)
    channel.status, frames = IDLE, stop - channel.born
    _fire(
        channel,
        LEVEL,
        channel.born,
        stop - 1,
        _residual(channel, LEVEL, level, tuning) * frames,
        tuning,
    )
    channel.status, channel.excess, channel.is_tentative = CLOSED, _power(level, offset), False


@inlined
def _is_finished(channel: Any, now: int, tuning: Tuning) -> Any:
    pause = min(max(channel.stop - channel.start, tuning.least_pause), tuning.most_pause)
    if now < channel.stop + pause:
        return False
    # A weak signal fires seldom, so a sum that is well on its way is given time.
    for which in range(_COUNT):
        for side in range(2):
            is_rising = channel.sums[which, side, 0] > _HYSTERESIS * tuning.thresholds[0] / 4
            if is_rising and channel.since[which, side, 0] <= channel.stop + pause:
                return now >= channel.stop + 4 * pause
    return True


@inlined
def watch(channel: Any, now: int, values: Array, tuning: Tuning) -> None:
    """Take one frame's statistics, which are NaN if it has none."""
    if values[LEVEL] != values[LEVEL]:
        channel.sums[:] = 0
    elif not channel.learned:
        if _gather(channel, now, values):
            _adopt(channel, tuning)
            channel.born = channel.recent_at[0]
            for index in range(OPENING):
                _retest(channel, channel.recent_at[index], channel.recent[index], tuning)
    else:
        fired, is_wary = _test(channel, now, values, tuning)
        if channel.status != OPEN and not is_wary:
            _learn(channel, values, tuning)
        channel.is_tentative &= now - channel.born < tuning.settle
        has_fallen = _residual(channel, LEVEL, values[LEVEL], tuning) < -2 * _WANDER
        if not (channel.is_tentative and has_fallen and channel.status == OPEN):
            channel.gathered = 0
        elif _gather(channel, now, values):
            channel.gathered = 0
            if _opened_in_signal(channel, tuning):
                _reverse(channel, tuning)
        # A frozen input is a fault, and is never taken for the way that things now are.
        if fired >= 0 and channel.stop - channel.start >= tuning.settle and values[LEVEL] > SILENCE:
            channel.status, channel.is_lasting = CLOSED, True
            channel.learned = channel.gathered = 0
    if channel.status == OPEN and _is_finished(channel, now, tuning):
        channel.status = CLOSED


@called
def _retest(channel: Any, then: int, values: Array, tuning: Tuning) -> None:
    _test(channel, then, values, tuning)
