"""Keeps the samples around each event."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from renyiflow.blocks.file_sinks import SigMFSink
from renyiflow.blocks.monitoring.detector import SETTLE
from renyiflow.errors import naming, require_count
from renyiflow.flowgraphs import Block, Chunk, Flowgraph, Tag
from renyiflow.flowgraphs.block import Link
from renyiflow.flowgraphs.chunk import Event, join

_MOST_BYTES = 1 << 28
_MEMORY = 2 * SETTLE  # samples: the longest event by default, and the wait for its end
_SHORT = 1 << 14  # chunks shorter than this are joined, so that few are held


class Clips(Block):
    """Runs a monitor, and saves its input around each event as a SigMF recording in a folder.

        FileSource("capture.cu8") | Clips(Monitor(64), "clips") | EventSink("events.jsonl")

    The event gains `clip`, the recording's name. The last 2²³ samples are at hand, or 256 MiB if
    that is less, so a longer event has only its end.

    Args:
        margin: Samples to keep on either side. Those after it are kept if they have come.
    """

    def __init__(self, monitor: Link, folder: str | os.PathLike[str], margin: int = 4096) -> None:
        self._monitor, self._folder = Flowgraph(monitor), Path(folder)
        self._margin = require_count("margin", margin, least=0, most=SETTLE)
        self._recent: list[Chunk] = []
        self._tuning: tuple[Tag, ...] = ()  # in force before the recent chunks

    def parts(self) -> list[Flowgraph]:
        return [self._monitor]

    def open(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.length:
            self._remember(chunk.with_samples(chunk.on_host(), events=()))
        return map(self._with_clips, self._monitor.work(chunk))

    def drain(self) -> Iterator[Chunk]:
        return map(self._with_clips, self._monitor.drain())

    def _remember(self, chunk: Chunk) -> None:
        recent = self._recent
        if recent and recent[-1].length < _SHORT and recent[-1].stop == chunk.start:
            chunk = join([recent.pop(), chunk])
        recent.append(chunk)
        memory = min(_MEMORY, _MOST_BYTES // chunk.samples[:, 0].nbytes)
        while recent[0].stop < chunk.start - memory:
            self._tuning = _last_tuning([*self._tuning, *recent.pop(0).tags])

    def _with_clips(self, chunk: Chunk) -> Chunk:
        events = tuple(map(self._save, chunk.events))
        return chunk.with_samples(chunk.samples, step=chunk.step, events=events)

    def _save(self, event: Event) -> Event:
        start, stop = event["start"] - self._margin, event["stop"] + self._margin
        parts = [
            held.part(max(start - held.start, 0), stop - held.start)
            for held in self._recent
            if held.start < stop and start < held.stop
        ]
        if not parts:
            return event
        first, tags = parts[0], (tag for held in self._recent for tag in held.tags)
        tuning = _last_tuning([*self._tuning, *(tag for tag in tags if tag.index < first.start)])
        moved = (tag._replace(index=first.start) for tag in tuning)
        parts[0] = first.with_samples(first.samples, tags=(*moved, *first.tags))
        name = f"{event['start']:012d}-{event['kind']}-{event['channel'] or 0}.sigmf-meta"
        sink = SigMFSink(self._folder / name)
        with naming(self._folder / name):
            try:
                for part in parts:
                    sink.write(part)
            finally:
                sink.close()
        return event | {"clip": name}

    def parameters(self) -> dict[str, Any]:
        return {"margin": self._margin}

    def state(self) -> dict[str, Any]:
        return {"_recent": self._recent, "_tuning": self._tuning}


def _last_tuning(tags: list[Tag]) -> tuple[Tag, ...]:
    return tuple(tag for tag in tags if tag.key == "frequency")[-1:]
