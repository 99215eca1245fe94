"""The CPU's pass over each channel, 32 samples at a time, for every measure that forgets.

A group that is not yet full is worked out with the lanes that it has, and again when more come.
No lane depends on a later one, so the readings are the same however the stream is cut.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from renyiflow.numerics import group_rules, groups, lanes, simd
from renyiflow.numerics.compiler import called, inlined, kernel
from renyiflow.numerics.group_rules import Settings
from renyiflow.numerics.lanes import GROUP, Lanes
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES

ONES = np.ones(GROUP, np.float32)
_CACHE_LINE = 64  # bytes


class Channel(NamedTuple):
    """One row of a call, and of the `Memory`."""

    number: int  # among the call's rows
    axes: int  # of each dimension
    dimensions: int
    parts: Array  # the samples, shaped (dimensions, time · axes)
    points: Array  # the history
    size: int  # of its ring
    lags: Array  # this and the next two are the fields of `Lags`
    slots: int
    thinning: int
    scales: Array
    widths: Array
    gains: Array  # for each axis, what brings distances to the kernel's units
    sums: Array
    given: Any  # what only this measure takes, for all the call's rows


class Group(NamedTuple):
    number: int  # since the stream began
    first: int  # its place in the history
    at: int  # the time of the samples that have just joined it
    is_new: bool  # they are its first
    is_full: bool


# Takes in a group. Gives its readings, whether there are any, and whether it stays in the history.
Measure = Callable[[Channel, Group, Settings], tuple[Lanes, bool, bool]]


@inlined
def _take_whole_group(parts: Array, at: int, axes: int, points: Array, first: int) -> bool:
    """Returns False, having taken some or none of it, if any sample is invalid."""
    for dimension in range(len(parts)):
        x, y = groups.read_group(parts[dimension], at, axes)
        if not groups.are_valid(x, y):
            return False
        simd.store(points[axes * dimension], first, x)
        if axes == 2:
            simd.store(points[2 * dimension + 1], first, y)
    return True


@inlined
def _take(
    parts: Array,
    at: int,
    axes: int,
    all_axes: int,
    points: Array,
    first: int,
    filled: int,
    size: int,
) -> tuple[int, int, bool]:
    """Fill the group at `first` in a ring of `size`, as far as the samples from `at` allow.

    Returns how far the samples and the ring have got, and whether each sample has its own lane.
    """
    stop, end = at + GROUP, first + GROUP
    is_whole = not filled and axes * stop <= parts.shape[1]
    is_whole = is_whole and _take_whole_group(parts, at, axes, points, first)
    if not is_whole:
        stop, end = groups.fill(parts, at, axes, points, first + filled, end)
    if not first and points.shape[1] > size:
        for axis in range(all_axes):
            simd.store(points[axis], size, lanes.load(points[axis], 0))
    return stop, end, is_whole


@inlined
def is_kept(channel: Channel, group: Group, age: float) -> bool:
    """Whether the group stays in the history, which may be thinned."""
    slots, thinning = channel.slots, channel.thinning
    return thinning == 1 or age == 0 or group_rules.is_sampled(group.number, thinning, slots)


@inlined
def lag_row(channel: Channel, group: Group, age: float) -> int:
    """In the table. A history that is still filling has a row for each age."""
    cycled = channel.slots - 1 + (group.number & groups.CYCLE - 1)
    return int(age) if age < channel.slots - 1 else cycled


@inlined
def lagged(at: int, lag: int, size: int) -> int:
    """So far before a place in a ring of this size."""
    return at - lag + (size if at < lag else 0)


@inlined
def _repeated(reading: float) -> Lanes:
    return simd.convert(lanes.load(ONES, 0), np.float64) * reading


@inlined
def first_valid(parts: Array, at: int, axes: int) -> int:
    while not groups.is_valid_at(parts, at, axes):
        at += 1
    return at


@called
def _report(
    parts: Array, times: range, axes: int, readings: Array, lane: int, kept: range, out: Array
) -> None:
    """Write the readings of some times. `readings[lane]` is the one before them."""
    for at in times:
        lane += groups.is_valid_at(parts, at, axes)
        if kept.start <= at < kept.stop and (kept.step == 1 or not (at - kept.start) % kept.step):
            out[(at - kept.start) // kept.step if kept.step > 1 else at - kept.start] = readings[
                lane
            ]


@inlined
def _deliver(
    parts: Array, times: range, axes: int, found: Lanes, intake: tuple[int, int, bool],
    reading: float, readings: Array, kept: range, done: int, out: Array,
) -> tuple[int, float]:  # fmt: skip
    """Write out what a group found. Returns the count of readings written, and the latest."""
    (filled, taken, is_whole), next_kept = intake, kept.start + done * kept.step
    if is_whole and kept.step == 1 and next_kept == times.start and times.stop <= kept.stop:
        simd.store(out, done, found)
        return done + GROUP, lanes.last(found)
    simd.store(readings, LANES, found)
    readings[LANES - 1 + filled], stop = reading, min(times.stop, kept.stop)
    if next_kept < stop:
        _report(parts, times, axes, readings, LANES - 1 + filled, kept, out)
        done += (stop - 1 - next_kept) // kept.step + 1
    return done, readings[LANES - 1 + filled + taken]


@functools.cache
def kernel_for(measure: Measure, axes: int, count: int | None) -> Callable[..., None]:
    """For `count` dimensions, or any number. As constants, they let the compiler unroll loops."""
    fixed = count or 0

    def advance_rows(
        samples: tuple[Array, Any, Array],
        place: tuple[int, int, int, int],
        memory: tuple[Array, ...],
        plan: tuple[Array, int, int],
        scratch: tuple[Array, Array],
        numbers: tuple[float, ...],
    ) -> None:
        """Parts are (channels, dimensions, time · axes). `kept` are the times that go to `out`."""
        (all_parts, given, all_out), (gains, readings) = samples, scratch
        history, slots, all_seen, skipped, scales, widths, sums, latest = memory
        dimensions, kept = fixed or all_parts.shape[1], range(place[1], place[2], place[3])
        settings: Settings = groups.with_axes(numbers, axes, axes * dimensions)
        length, size = all_parts.shape[2] // axes, plan[1] * GROUP
        row_lines = history[0].size * history.itemsize // _CACHE_LINE
        ahead = min(-(-row_lines * GROUP // length), 32) if len(all_parts) > 1 else 0
        for number in range(len(all_parts)):
            row = place[0] + number
            parts, out = all_parts[number, :dimensions], all_out[number]
            channel = Channel(
                number, axes, dimensions, parts, history[row], size, *plan,
                scales[row], widths[row], gains, sums[row], given,
            )  # fmt: skip
            slot, seen, reading = slots[row], all_seen[row], latest[row]
            at, line, done = 0, 0, max(-(kept.start // kept.step), 0)
            while at < length:
                # Short rows would otherwise wait for each history to come from memory.
                for _ in range(ahead if line < row_lines else 0):
                    simd.prefetch(history, ((row + 1) * row_lines + line) * _CACHE_LINE)
                    line += 1

                first, filled = slot * GROUP, seen & GROUP - 1
                stop, end, is_whole = _take(
                    parts, at, axes, axes * dimensions, channel.points, first, filled, size
                )
                taken, found = end - first - filled, _repeated(reading)
                if taken:
                    group = Group(seen >> 5, first, at, not filled, end == first + GROUP)
                    values, has_values, stays = measure(channel, group, settings)
                    found = simd.convert(values, np.float64) if has_values else found
                    if group.is_full and stays:
                        slot = slot + 1 if slot + 1 < plan[1] else 0
                intake = filled, taken, is_whole
                done, reading = _deliver(
                    parts, range(at, stop), axes, found, intake, reading, readings, kept, done, out
                )
                at, seen = stop, seen + taken
            skipped[row] += length - (seen - all_seen[row])
            slots[row], all_seen[row], latest[row] = slot, seen, reading

    advance_rows.__qualname__ = f"{measure.__name__}_{axes}_{fixed}"
    return kernel(advance_rows)
