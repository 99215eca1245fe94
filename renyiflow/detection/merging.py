"""Makes one event of the detections that a signal causes in adjacent channels of a filter bank."""

import math
from typing import Any, NamedTuple

from renyiflow.detection.channel import CLOSED, COUNT, IDLE, LEVEL, OPEN
from renyiflow.numerics.compiler import called, inlined, listing
from renyiflow.numerics.samples import Array

_TOGETHER = 4  # frames, between starts that are one start
_REACH, _SHARE = 16, 64  # gaps are bridged over so many channels, or one in so many of the bank's
_BRIEF = 6  # frames
_FAINT = 6.0  # dB
_SLACK = 2  # frames
_MAIN = 0.03  # of the strongest channel's energy
_SKIRT = 0.1  # keying puts less than this share of a signal's power, over Δ², in a channel Δ away


class Signal(NamedTuple):
    """Times count frames."""

    channel: int
    low: int  # the first and last channel of its main part
    high: int
    start: int
    stop: int
    trigger: int  # the statistic that gave the most evidence
    change: float  # in that statistic
    score: float
    added_power: float  # summed over its frames
    is_lasting: bool


@inlined
def _trigger(channel: Any) -> int:
    best = 0
    for which in range(COUNT):
        best = which if channel.evidence[which] > channel.evidence[best] else best
    return best


@inlined
def _excess(channel: Any) -> Any:
    return channel.excess / channel.firings


@inlined
def _is_faint(channel: Any) -> Any:
    """Such a signal is found in some of its channels only, and at various times."""
    return _trigger(channel) == LEVEL and abs(channel.moved[LEVEL]) < _FAINT * channel.frames[LEVEL]


@inlined
def _are_one_signal(one: Any, other: Any, empty_between: int, width: int) -> Any:
    if one.start >= other.stop + _SLACK or other.start >= one.stop + _SLACK:
        return False
    if _is_faint(one) and _is_faint(other):
        return True
    lengths = one.stop - one.start, other.stop - other.start
    if max(lengths) <= _BRIEF:  # which may be missed in a channel here and there
        return empty_between <= width // _SHARE
    is_together = abs(one.start - other.start) <= max(_TOGETHER, min(lengths) // 4)
    return is_together and not empty_between and max(lengths) <= 4 * min(lengths)


@called
def _next_adjacent(bank: Array, at: int) -> int:
    """The next channel up that is part of the same signal, or −1. It may be past another signal."""
    empty = 0
    for other in range(at + 1, min(at + 1 + max(_REACH, len(bank) // _SHARE), len(bank))):
        if bank[other].status == IDLE:
            empty += 1
        elif _are_one_signal(bank[at], bank[other], empty, len(bank)):
            return other
    return -1


@inlined
def _skirt(total: float, greatest: float) -> float:
    """Of a run of channels. A signal that is several wide has skirts as many times higher."""
    return _SKIRT * total * (total / greatest) if greatest else 0.0


@called
def _is_leakage(bank: Array, here: int, is_scrap: bool, start: int, stop: int) -> Any:
    """Whether stronger signals nearby, which lasted at least as long, account for this channel."""
    # A faint signal is seen only where noise has added to it.
    excess = abs(_excess(bank[here])) * (0.4 if _is_faint(bank[here]) else 1.0)
    leakage = total = greatest = 0.0
    for at in range(len(bank)):
        other = bank[at]
        is_ongoing = other.status == OPEN and other.stop + _TOGETHER >= stop
        outlasts = other.start - _SLACK <= start and (is_ongoing or stop <= other.stop + _SLACK)
        if other.firings and outlasts and not other.is_member:
            distance = min(abs(at - here), len(bank) - abs(at - here))  # the band's ends meet
            is_across = abs(at - here) > 1
            if distance == 1 and (is_scrap or is_across) and _excess(other) > excess:
                return True
            share = max(_excess(other), 0.0) / distance**2
            total, greatest = total + share, max(greatest, share)
        elif greatest:
            leakage, total, greatest = leakage + _skirt(total, greatest), 0.0, 0.0
    return leakage + _skirt(total, greatest) > excess


@listing
def _report(bank: Array, members: list[int], first_row: int, found: list[Signal]) -> None:
    strongest = members[0]
    for at in members:
        bank[at].status, bank[at].is_member = IDLE, True
        strongest = at if abs(bank[at].excess) > abs(bank[strongest].excess) else strongest
    # Time and band are those of the main part, because skirts are faint and their edges unsure.
    channel, low, high = bank[strongest], strongest, strongest
    start, stop, moment, weight = channel.start, channel.stop, 0.0, 0.0
    for at in members:
        energy = abs(bank[at].excess)
        if energy >= _MAIN * abs(channel.excess):
            start, stop = min(start, bank[at].start), max(stop, bank[at].stop)
            low, high = min(low, at), max(high, at)
            moment, weight = moment + at * energy, weight + energy
    # A fall to silence is a stuck input or a run of NaN, which have events of their own.
    is_fault = channel.silent_firings > channel.firings / 2
    is_leakage, is_scrap = True, high - low < 2 and (_is_faint(channel) or stop - start <= 2)
    for at in low, strongest, high:
        is_leakage = is_leakage and _is_leakage(bank, at, is_scrap, start, stop)
    if not (is_leakage or is_fault):
        which = _trigger(channel)
        change, frames = channel.moved[which] / channel.frames[which], channel.frames[which]
        score = channel.evidence[which] / math.sqrt(frames)
        middle = round(moment / weight) if high - low > 2 and weight > 0 else strongest
        middle, low, high = first_row + middle, first_row + low, first_row + high
        found.append(
            Signal(middle, low, high, start, stop, which, change, score, weight, channel.is_lasting)
        )
    for at in members:
        bank[at].is_member = False


@listing
def report_finished(bank: Array, first_row: int, found: list[Signal]) -> None:
    """Report each group of adjacent detections of which none is still open."""
    for low in range(len(bank)):
        bank[low].is_waiting = False
    for low in range(len(bank)):
        if bank[low].status == IDLE or bank[low].is_waiting:
            continue
        members, at, is_over = [low][:0], low, True
        while at >= 0 and not bank[at].is_waiting:
            members.append(at)
            is_over &= bank[at].status == CLOSED
            at = _next_adjacent(bank, at)
        if is_over and at < 0:
            _report(bank, members, first_row, found)
        for at in members:
            bank[at].is_waiting = bank[at].status != IDLE
