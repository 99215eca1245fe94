"""Tells from their powers over time which boxes a stronger one may have caused."""

import math
from typing import Any

import numpy as np

from renyiflow.detection.band.boxes import SLACK
from renyiflow.detection.band.cells import capped_sum
from renyiflow.numerics.compiler import called, inlined, kernel
from renyiflow.numerics.samples import Array

_ALIKE = 0.6  # the correlation between the amplitudes of a signal and of what it causes
_WEAKER = 0.25  # the most that such an effect has of the power of its cause
_OVERLOAD = 30.0  # so many times a box's power can move a receiver's gain or offset
_PROMINENT = 4.0  # times the power in the bins on either side of a peak
_GLANCE = 32  # frames, at most, from which that is judged


@inlined
def _band_power(powers: Array, frame: int, low: int, high: int) -> float:
    return capped_sum(powers[frame, low:high], 0.0, np.inf)[0]


@called
def _correlate(powers: Array, box: Any, cause: Any, frames: range) -> tuple[float, int]:
    """The correlation of two boxes' amplitudes over these frames, and how often the cause falls.

    Amplitudes serve better than powers, because an effect is seldom in proportion to its cause.
    """
    low, high = max(int(cause.centre - cause.width / 2), 0), int(cause.centre + cause.width / 2) + 2
    x = y = xx = yy = xy = last = 0.0
    falls, count = 0, len(frames)
    for frame in frames:
        theirs, ours = (
            _band_power(powers, frame, low, high),
            _band_power(powers, frame, box.low, box.high),
        )
        if box.low < high and low < box.high:
            ours -= _band_power(powers, frame, max(low, box.low), min(high, box.high))
        theirs, ours = math.sqrt(theirs / cause.power), math.sqrt(max(ours, 0.0) / box.power)
        x, y, xx, yy, xy = x + theirs, y + ours, xx + theirs**2, yy + ours**2, xy + theirs * ours
        falls, last = falls + (theirs < 0.7 <= last), theirs
    spreads = (xx - x * x / count) * (yy - y * y / count)
    return (xy - x * y / count) / math.sqrt(max(spreads, 1e-12)), falls


@inlined
def _is_aftermath(box: Any, other: Any, bins: int) -> bool:
    """Whether a box is a click at a far stronger one's edge, its tail, or a change of gain."""
    at_start, at_stop = abs(box.first - other.first) <= SLACK, abs(box.first - other.stop) <= SLACK
    is_click = box.stop - box.first <= SLACK
    is_in_band = box.low <= other.centre < box.high or other.low <= box.centre < other.high
    is_timed = (at_stop and (is_click or is_in_band)) or (
        at_start and (is_click or box.width > bins / 2)
    )
    return bool(box.first and is_timed)


@called
def _is_peak(powers: Array, box: Any) -> bool:
    frames = range(box.first, box.stop, (box.stop - box.first) // _GLANCE + 1)
    reach, side = 0.65 * box.width + 2, int(box.width / 4) + 2
    for low in round(box.centre - reach) - side + 1, round(box.centre + reach):
        low = min(max(low, 0), powers.shape[1] - side)
        beside = 0.0
        for frame in frames:
            beside += _band_power(powers, frame, low, low + side) / len(frames)
        if _PROMINENT * beside / side > box.power / box.width:
            return False
    return bool(box.stop - box.first > 2 * SLACK)


@kernel
def compare(powers: Array, boxes: Array) -> None:
    """Say of each box what stronger ones may have to do with it."""
    for box in boxes:
        box.is_peak = _is_peak(powers, box)
        likeliest, best, box.is_aftermath = -1, 0.0, False
        for number, other in enumerate(boxes):
            if other.power > _OVERLOAD * box.power:
                box.is_aftermath |= _is_aftermath(box, other, powers.shape[1])
            if (
                other.first < box.stop
                and box.first < other.stop
                and box.power < _WEAKER * other.power
            ):
                weight = other.power / (abs(other.centre - box.centre) + other.width)
                likeliest, best = (number, weight) if weight > best else (likeliest, best)
        box.cause, box.is_keyed, cause = -1, False, boxes[likeliest]
        if likeliest < 0:
            continue
        likeness, falls = _correlate(powers, box, cause, range(box.first, box.stop))
        box.is_keyed = likeness > _ALIKE and falls > 1
        if not box.is_keyed and cause.first - SLACK <= box.first and box.stop <= cause.stop + SLACK:
            reach = max((box.stop - box.first) // 2, 8)
            around = range(max(box.first - reach, 0), min(box.stop + reach, len(powers)))
            likeness = _correlate(powers, box, cause, around)[0]
        elif not box.is_keyed:
            continue
        box.cause = likeliest if likeness > _ALIKE else -1
