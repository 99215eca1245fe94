"""The health block."""

import itertools
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from renyiflow.detection import faults
from renyiflow.detection.faults import Finding
from renyiflow.events import Event, unfinished
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.clock import CLOCK_KEYS, Clock
from renyiflow.flowgraphs.stream import Floors
from renyiflow.numerics.samples import Array, axes_of, check_same_stream
from renyiflow.state import State, records_by_name

_FLOOR_EVERY = 256  # samples: a power of two
_MINUTE, _FEWEST = 60, 16  # seconds and samples, between the reports of a live fault


class Health(Block):
    """Passes samples on unchanged, with events for clipping, stuck stretches, gaps and NaN.

    It needs the receiver's own values, so it comes first. It also adds the quantiser's floor to
    the stream's description, without which a `Detector` would take a quiet 8-bit channel's flicker
    for signals.

    Takes a receiver's own samples, and gives the same samples, with events.
    """

    _only_reads = True
    state_fields: ClassVar = {
        "clock": "_clock", "channels": "_channels", "end": "_end", "floors": "_floors",
        "next_floors": "_next_floors",
    }  # fmt: skip

    def __init__(self) -> None:
        self._clock = Clock()
        self._channels: Array | None = None
        self._end: Chunk | None = None  # with no samples, where the next are expected
        self._floors: Floors | None = None  # in force
        self._next_floors: Floors | None = None  # found, and due at a round index

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        events, floors = list(chunk.events), [self._floors] if self._floors else []
        for part in chunk.split(CLOCK_KEYS) if chunk.length else ():
            if self._channels is None:
                self._channels = faults.fresh(part.channels, part.start)
            events += self._gaps(part)
            self._clock.follow(part)
            findings = faults.scan(part.on_host(), part.start, self._channels, _longest(part))
            events += self._events(findings, part)
            floors += self._new_floors(findings, part)
            self._end = part.ending()
        stream = chunk.stream.replace(floors=tuple(floors))
        yield chunk.replace(events=tuple(events), stream=stream)

    def _gaps(self, part: Chunk) -> list[Event]:
        end, lost = self._end, [tag.value for tag in part.tags if tag.key == "gap"]
        if end is None or (part.start == end.start and not lost):
            return []
        check_same_stream(part.samples, (end.channels, axes_of(end.samples.dtype)))
        assert self._channels is not None
        ended = self._finish(end)
        self._channels["x"], self._channels["run_start"] = np.nan, part.start
        start, stop = end.start * part.decimation, part.start * part.decimation
        channel = 0 if part.channels == 1 else None
        gap = Event(kind="gap", channel=channel, start=start, stop=stop)
        gap["samples"] = None if None in lost else max(sum(lost), stop - start)
        return [*ended, self._clock.stamp(gap, end.stream)]

    def _finish(self, end: Chunk) -> list[Event]:
        assert self._channels is not None
        return self._events(faults.scan(end.samples, end.start, self._channels, ends=True), end)

    def _events(self, findings: list[Finding], part: Chunk) -> list[Event]:
        events = (
            Event(
                kind=faults.KINDS[found.kind],
                channel=found.channel,
                start=max(round(found.start * part.decimation - part.delay), 0),
                stop=max(round(found.stop * part.decimation - part.delay), 0),
                samples=round(found.size),
            )
            for found in findings
            if found.kind != faults.STEP
        )
        return [self._clock.stamp(event, part.stream) for event in events]

    def _new_floors(self, findings: list[Finding], part: Chunk) -> Iterator[Floors]:
        """The power of half a step on each axis, for each channel, soon after any has changed."""
        steps = (found for found in findings if found.kind == faults.STEP)
        for last, some in itertools.groupby(steps, lambda found: found.start | _FLOOR_EVERY - 1):
            yield from self._due_before(last * part.decimation)
            if not self._next_floors:
                powers = self._floors.powers if self._floors else np.zeros(part.channels)
                self._next_floors = Floors(last * part.decimation, powers.copy())
            sizes = {found.channel: found.size for found in some}
            squares = np.square(list(sizes.values()))
            self._next_floors.powers[list(sizes)] = axes_of(part.samples.dtype) * squares / 4
        yield from self._due_before(part.stop * part.decimation)

    def _due_before(self, index: int) -> Iterator[Floors]:
        if self._next_floors and self._next_floors.index < index:
            self._floors, self._next_floors = self._next_floors, None
            yield self._floors

    def restore(self, state: State) -> None:
        super().restore(state)
        if self._channels is not None:
            self._channels = records_by_name(self._channels, faults.CHANNEL)

    def drain(self) -> Iterator[Chunk]:
        if self._end:
            stream = self._end.stream.replace(floors=())
            yield self._end.replace(events=unfinished(self._finish(self._end)), stream=stream)


def _longest(chunk: Chunk) -> int:
    """Someone may be waiting to hear of a live fault, and a slow sensor takes weeks over 2²²."""
    if chunk.rate and chunk.stream.is_live:
        return min(max(round(_MINUTE * chunk.rate), _FEWEST), faults.LONGEST)
    return faults.LONGEST
