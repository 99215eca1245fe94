"""Finds clipping, stuck stretches and invalid samples, and the quantiser's step, in raw samples."""

import math
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from renyiflow import rules
from renyiflow.dsp.filtering import working_type
from renyiflow.events import FAULT_PAUSE
from renyiflow.numerics.compiler import called, inlined, listing, listing_kernel
from renyiflow.numerics.samples import Array, axes_of, interleaved
from renyiflow.numerics.threads import run_by_rows

KINDS = "clipping", "stuck", "invalid"
CLIPPING, STUCK, INVALID, STEP = range(4)


LONGEST = 1 << 22  # samples, after which a fault is reported although it goes on
_LEAST_CLIPPED = 8
_PEAK_LIFE = 1 << 16  # so that one spike does not hide a lower rail for good
_SHORT_RUN, _STUCK_RATIO = 16, 16  # a run is stuck at 16 times the longest ordinary one, or 256
# Changes, before which nothing is known of a channel's ordinary runs. Fewer are enough if it has
# changed at nearly every sample.
_PROBATION, _BRISK_PROBATION = 256, 32
_HALF_LIFE = 1 << 20  # of the memory of the longest run, in samples that vary
_BURST = 1 << 18  # samples. Zeros after so short a stretch of signal are silence, and no fault
_STRETCH = 128

_CHAIN = [("start", "i8"), ("stop", "i8"), ("count", "i8"), ("is_sure", "?")]
CHANNEL = np.dtype(
    [
        ("x", "f8"), ("y", "f8"), ("step", "f8"), ("told_step", "f8"),
        ("peak", "f8"), ("peak_at", "i8"), ("flat_x", "i8"), ("flat_y", "i8"),
        ("run_start", "i8"), ("reported_to", "i8"), ("longest_run", "i8"), ("longest_at", "i8"),
        ("changes", "i8"), ("rest_x", "f8"), ("rest_y", "f8"),
        ("clipped", _CHAIN), ("invalid", _CHAIN),
    ],
    align=True,
)  # fmt: skip

Place = tuple[int, int, int]  # the axes of a sample, the first index, and the longest report


class Finding(NamedTuple):
    kind: int
    channel: int
    start: int
    stop: int
    size: float  # how many samples had the fault, or the quantiser's step


def fresh(channels: int, start: int) -> Array:
    state = np.zeros(channels, CHANNEL)
    state["x"], state["step"], state["told_step"] = np.nan, np.inf, np.inf
    state["run_start"] = state["longest_at"] = start
    state["longest_run"], state["rest_x"] = _SHORT_RUN, np.nan
    return state


@listing
def _note(found: list[Finding], finding: Finding) -> None:
    """Its callers have no runtime, so they pass the list on without counting references to it."""
    found.append(finding)


@inlined
def _end_chain(chain: Any, kind: int, row: int, found: list[Finding]) -> None:
    if chain.is_sure and chain.count >= (_LEAST_CLIPPED if kind == CLIPPING else 1):
        _note(found, Finding(kind, row, chain.start, chain.stop, float(chain.count)))
    chain.count, chain.is_sure = 0, False


@inlined
def _is_over(chain: Any, index: int, longest: int) -> Any:
    # A part that is too slight to report would be lost.
    longest = longest if chain.is_sure and chain.count >= _LEAST_CLIPPED else LONGEST
    return chain.count and (index - chain.stop >= FAULT_PAUSE or index - chain.start >= longest)


@inlined
def _extend(chain: Any, index: int, is_sure: bool) -> None:
    chain.start = chain.start if chain.count else index
    chain.stop, chain.count, chain.is_sure = index + 1, chain.count + 1, chain.is_sure or is_sure


@inlined
def _is_stuck(channel: Any, index: int) -> Any:
    length = index - channel.run_start
    # A channel that opened with a long run may come back to rest there, if it has 8 bits.
    is_zero = channel.x == 0 and channel.y == 0
    is_at_rest = channel.x == channel.rest_x and channel.y == channel.rest_y
    is_at_rest &= channel.step > 2**-8 or (
        is_zero and channel.run_start - channel.longest_at < _BURST
    )
    # A simulator sends exact zeros between its bursts.
    is_at_rest |= is_zero and channel.run_start - channel.longest_at < min(length, _BURST)
    is_brisk = channel.longest_run == _SHORT_RUN
    is_brisk &= channel.changes >= max(
        _BRISK_PROBATION, 0.9 * (channel.run_start - channel.longest_at)
    )
    is_long = length >= _STUCK_RATIO * channel.longest_run
    return is_long and (channel.changes >= _PROBATION or is_brisk) and not is_at_rest


@inlined
def _is_due(channel: Any, index: int, longest: int) -> Any:
    """Whether it has been stuck for so long since it was last reported."""
    since = index - max(channel.run_start, channel.reported_to)
    return since >= longest and _is_stuck(channel, index)


@inlined
def _report_run(channel: Any, row: int, index: int, found: list[Finding]) -> None:
    start = max(channel.run_start, channel.reported_to)
    if index > start:
        _note(found, Finding(STUCK, row, start, index, float(index - start)))
    channel.reported_to = index


@inlined
def _end_run(channel: Any, row: int, index: int, found: list[Finding]) -> None:
    """A quiet channel repeats itself all the time, so a run is judged by those before it."""
    length = index - channel.run_start
    if _is_stuck(channel, index):
        _report_run(channel, row, index, found)
    elif length >= _STUCK_RATIO * _SHORT_RUN and channel.x == 0 and channel.y == 0:
        channel.rest_x, channel.rest_y, channel.longest_at = 0.0, 0.0, index
    elif length > channel.longest_run:
        channel.longest_run, channel.longest_at = length, index
        if channel.changes == 1:
            channel.rest_x, channel.rest_y = channel.x, channel.y
    channel.run_start = index


@inlined
def _is_full_scale(channel: Any) -> Any:
    """Whether these are integers scaled to ±1, which have reached the end of their range."""
    is_at_end = 2.0**-16 <= channel.step <= 2.0**-6 and 1 - channel.step <= channel.peak <= 1
    # Fractions that are not quantised have a least step too, but it is no power of two.
    return is_at_end and (math.log2(channel.step) + 0.025) % 1 < 0.05


@inlined
def _rail(channel: Any) -> Any:
    return 1 - 1.001 * channel.step if _is_full_scale(channel) else channel.peak


@inlined
def _flat_length(before: int, value: float, last: float, rail: float, step: float) -> int:
    """A top that only the quantiser has flattened is reached a step at a time, and is no fault."""
    if abs(value) < rail:
        return 0
    return before + 1 if before and value == last else int(abs(value) - abs(last) > 8 * step)


@inlined
def _watch_level(channel: Any, row: int, index: int, x: float, y: float, found: Any) -> None:
    """Other formats clip where they like. It shows as flat tops at the greatest value."""
    size = max(abs(x), abs(y))
    if size > channel.peak or index - channel.peak_at > _PEAK_LIFE:
        channel.peak, channel.flat_x, channel.flat_y = size, 0, 0
        if not _is_full_scale(channel):
            _end_chain(channel.clipped, CLIPPING, row, found)
    rail = _rail(channel)
    channel.flat_x = _flat_length(channel.flat_x, x, channel.x, rail, channel.step)
    channel.flat_y = _flat_length(channel.flat_y, y, channel.y, rail, channel.step)
    if size >= rail and size:
        channel.peak_at = index
        # A sensor's step may land on its greatest value once. A rail is hit again.
        is_flat = 3 <= max(channel.flat_x, channel.flat_y) <= channel.clipped.count
        _extend(channel.clipped, index, is_flat or _is_full_scale(channel))


@inlined
def _take(channel: Any, row: int, index: int, x: float, y: float, longest: int, found: Any) -> None:
    if _is_over(channel.clipped, index, longest):
        _end_chain(channel.clipped, CLIPPING, row, found)
    if _is_over(channel.invalid, index, longest):
        _end_chain(channel.invalid, INVALID, row, found)
    if not (x == channel.x and y == channel.y):
        _end_run(channel, row, index, found)
        channel.changes += 1
        if index - channel.longest_at > _HALF_LIFE and channel.longest_run > _SHORT_RUN:
            channel.longest_run = max(channel.longest_run // 2, _SHORT_RUN)
            channel.longest_at = index
    elif _is_due(channel, index, longest):
        _report_run(channel, row, index, found)
    if not rules.is_valid(x, y):
        _extend(channel.invalid, index, True)
        channel.x = np.nan
        return
    for move in abs(x - channel.x), abs(y - channel.y):
        if 0 < move < channel.step:
            channel.step = move
    if channel.step < 0.75 * channel.told_step:
        channel.told_step = channel.step
        _note(found, Finding(STEP, row, index, index, channel.step))
    _watch_level(channel, row, index, x, y, found)
    channel.x, channel.y = x, y


@inlined
def _is_silent(channel: Any, values: Array, stop: int, longest: int) -> Any:
    """Whether these are more zeros, with nothing to be reported or forgotten before `stop`."""
    is_zero = True
    for at in range(len(values)):
        is_zero &= values[at] == 0
    is_kept = stop - channel.peak_at <= _PEAK_LIFE or not channel.peak
    return is_zero and is_kept and not _is_due(channel, stop, longest)


@called
def _skips(channel: Any, values: Array, axes: int, index: int, longest: int) -> bool:
    """Pass over a stretch in which nothing happens, as `_take` would. It has one sample more."""
    count = len(values) - axes
    stop = index + count // axes
    if _is_over(channel.clipped, stop, longest) or _is_over(channel.invalid, stop, longest):
        return False
    if channel.x == 0 and channel.y == 0 and _is_silent(channel, values, stop, longest):
        return True
    if (
        channel.changes < _PROBATION
        or stop - channel.peak_at > _PEAK_LIFE
        or (stop - channel.longest_at > _HALF_LIFE and channel.longest_run > _SHORT_RUN)
        or index - channel.run_start > _SHORT_RUN // 2
        or channel.x != channel.x
    ):
        return False
    rail, step = values.dtype.type(_rail(channel) * 0.999999), values.dtype.type(channel.step)
    is_odd, later = False, values[axes:]
    for at in range(count):
        move = abs(later[at] - values[at])
        is_odd |= (not abs(later[at]) < rail) | ((move > 0) & (move < step))
    if is_odd:
        return False
    for first in range(0, count, axes * _SHORT_RUN // 2):
        at = first  # every eight samples must hold a change
        while values[at] == later[at]:
            at += 1
            if at == first + axes * _SHORT_RUN // 2:
                return False
    last = count - 1
    while values[last] == later[last]:
        last -= 1
    channel.run_start, channel.flat_x, channel.flat_y = index + last // axes, 0, 0
    channel.x, channel.y = values[-axes], values[-1] * (axes - 1)
    return True


@called
def _scan_row(channel: Any, row: int, values: Array, place: Place, found: Any) -> None:
    axes, start, longest = place
    at, length = 0, len(values) // axes
    while at < length:
        count = min(_STRETCH, length - at) // (_SHORT_RUN // 2) * (_SHORT_RUN // 2) if at else 0
        stop = at + max(count, 1)
        if not (
            count
            and _skips(channel, values[axes * (at - 1) : axes * stop], axes, start + at, longest)
        ):
            for index in range(at, stop):
                x = np.float64(values[axes * index])
                y = np.float64(values[2 * index + 1]) if axes == 2 else 0.0
                _take(channel, row, start + index, x, y, longest, found)
        at = stop


@listing_kernel
def _scan(values: Array, place: Place, state: Array, first_row: int, ends: bool) -> list[Finding]:
    found = [Finding(0, 0, 0, 0, 0.0)][:0]
    stop = place[1] + values.shape[1] // place[0]
    for row in range(first_row, first_row + len(values)):
        channel = state[row]
        _scan_row(channel, row, values[row - first_row], place, found)
        if ends:
            _end_run(channel, row, stop, found)
            _end_chain(channel.clipped, CLIPPING, row, found)
            _end_chain(channel.invalid, INVALID, row, found)
    return found


def scan(
    samples: Array, start: int, state: Array, longest: int = LONGEST, ends: bool = False
) -> list[Finding]:
    """What is found in (channels, time) samples. With `ends`, open faults are closed after them.

    A fault that goes on is reported in parts of `longest` samples.
    """
    dtype, found = working_type(samples, is_complex=False), list[Finding]()

    def work(rows: slice) -> None:
        values = interleaved(samples[rows], axes_of(dtype), np.finfo(dtype).dtype)
        found.extend(_scan(values, (axes_of(dtype), start, longest), state, rows.start, ends))

    run_by_rows(work, len(samples), samples.shape[1] or 1)
    return sorted(found, key=attrgetter("stop", *Finding._fields))
