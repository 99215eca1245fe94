"""The health block."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from renyiflow.blocks.monitoring.bearings import Bearings, between_tags
from renyiflow.estimators.monitoring import faults
from renyiflow.estimators.samples import Array, axes_of, check_same_stream
from renyiflow.flowgraphs import Block, Chunk, Tag
from renyiflow.flowgraphs.chunk import Event

_FLOOR_EVERY = 256  # samples: a power of two


class Health(Block):
    """Passes samples on unchanged, with events for clipping, stuck stretches, gaps and NaN.

    It needs the receiver's own values, so it comes first. It also tags the quantiser's "floor",
    without which a `Detector` would take a quiet 8-bit channel's flicker for signals.
    """

    def __init__(self) -> None:
        self._bearings = Bearings()
        self._channels: Array | None = None
        self._end: Chunk | None = None  # with no samples, where the next are expected
        self._floors: Array = np.zeros(0)
        self._floors_due: int | None = None  # the index at which they are next tagged

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        events, tags = list(chunk.events), list(chunk.tags)
        for part in between_tags(chunk):
            samples = part.on_host()
            if self._channels is None:
                self._channels = faults.fresh(part.channels, part.start)
                self._floors = np.zeros(part.channels)
            events += self._gaps(part)
            self._bearings.follow(part)
            findings = faults.scan(samples, part.start, self._channels)
            events += self._events(findings, part)
            tags += self._tag_floors(findings, part)
            self._end = part.with_samples(
                samples[:, :0].copy(), start=part.stop, tags=(), events=()
            )
        tags.sort(key=lambda tag: tag.index)
        yield chunk.with_samples(
            chunk.samples, step=chunk.step, tags=tuple(tags), events=tuple(events)
        )

    def _gaps(self, part: Chunk) -> list[Event]:
        end, lost = self._end, [tag.value for tag in part.tags if tag.key == "gap"]
        if end is None or (part.start == end.start and not lost):
            return []
        check_same_stream(part.samples, (end.channels, axes_of(end.samples.dtype)))
        assert self._channels is not None
        ended = self._finish(end)
        self._channels["x"], self._channels["run_start"] = np.nan, part.start
        start, stop = end.start * part.decimation, part.start * part.decimation
        count = None if None in lost else max(sum(lost), stop - start)
        channel = 0 if part.channels == 1 else None
        gap = {"kind": "gap", "channel": channel, "start": start, "stop": stop, "samples": count}
        return [*ended, self._bearings.stamped(gap)]

    def _finish(self, end: Chunk) -> list[Event]:
        assert self._channels is not None
        return self._events(faults.scan(end.samples, end.start, self._channels, ends=True), end)

    def _events(self, findings: list[faults.Finding], part: Chunk) -> list[Event]:
        return [
            self._bearings.stamped(
                {
                    "kind": faults.KINDS[kind],
                    "channel": channel,
                    "start": start * part.decimation,
                    "stop": stop * part.decimation,
                    "samples": round(count),
                }
            )
            for kind, channel, start, stop, count in findings
            if kind != faults.STEP
        ]

    def _tag_floors(self, findings: list[faults.Finding], part: Chunk) -> Iterator[Tag]:
        """The power of half a step on each axis, for each channel, soon after any has changed."""
        steps = [finding for finding in findings if finding[0] == faults.STEP]
        for _, channel, index, _, step in [*steps, (0, -1, part.stop, 0, 0)]:
            if (due := self._floors_due) is not None and due < index:
                yield Tag(max(due, part.start), "floor", tuple(self._floors.tolist()))
                self._floors_due = None
            if step:
                self._floors[channel] = axes_of(part.samples.dtype) * step**2 / 4
                self._floors_due = index | _FLOOR_EVERY - 1

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        # A file does not record that the type is aligned, and Numba would compile for it anew.
        self._channels = None if self._channels is None else self._channels.astype(faults.CHANNEL)

    def drain(self) -> Iterator[Chunk]:
        if end := self._end:
            events = tuple(event | {"unfinished": True} for event in self._finish(end))
            yield end.with_samples(end.samples, events=events)
