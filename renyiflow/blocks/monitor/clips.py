"""Keeps the samples around each event."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from renyiflow.blocks.monitor.detector import SETTLE
from renyiflow.blocks.monitor.own_band import cut_out, narrowing_for
from renyiflow.blocks.sinks.clip_folder import DEFAULT_LIMIT, ClipFolder
from renyiflow.errors import require_count
from renyiflow.events import Event
from renyiflow.flowgraphs import Block, Chunk, Flowgraph
from renyiflow.flowgraphs.chunk import hold
from renyiflow.flowgraphs.graph import Link

_MOST_BYTES = 1 << 28
_MEMORY = 2 * SETTLE  # samples: the longest event by default, and the wait for its end


class Clips(Block):
    """Runs a monitor, and saves its input around each event as a SigMF recording in a folder.

        FileSource("capture.cu8") | Clips(Monitor(64), "clips") | EventSink("events.jsonl")

    A measured signal's clip is its own band, shifted to the centre and decimated. Any other event's
    is the input as it came. The event gains `clip`, the recording's name. The last 2²³ samples are
    at hand, or 256 MiB if that is less, so a longer event has only its end. No clip is ever
    replaced by another.

    Takes what its monitor takes, and gives what its monitor gives.

    Args:
        margin: Samples of the clip to keep on either side, as far as they have come.
        limit: The most bytes of samples that the folder may hold. Past that, or when the disk is
            nearly full, events go on without clips.
    """

    state_fields: ClassVar = {"recent": "_recent"}

    def __init__(
        self,
        monitor: Link,
        folder: str | os.PathLike[str],
        margin: int = 4096,
        *,
        limit: int = DEFAULT_LIMIT,
    ) -> None:
        self._monitor = Flowgraph(monitor)
        self._folder = ClipFolder(Path(folder), require_count("limit", limit, least=0))
        self._margin = require_count("margin", margin, least=0, most=SETTLE)
        self._recent: list[Chunk] = []
        self._channels = 1  # of the monitor's output

    def _inner_blocks(self) -> list[Flowgraph]:
        return [self._monitor]

    def open(self) -> None:
        self._folder.open()

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.length:
            self._remember(chunk.replace(samples=chunk.on_host(), events=()))
        return map(self._with_clips, self._monitor.work(chunk))

    def drain(self) -> Iterator[Chunk]:
        return map(self._with_clips, self._monitor.drain())

    def _remember(self, chunk: Chunk) -> None:
        recent = self._recent
        hold(recent, chunk)
        memory = min(_MEMORY, _MOST_BYTES // chunk.samples[:, 0].nbytes)
        while recent[0].stop < chunk.start - memory:
            del recent[0]

    def _with_clips(self, chunk: Chunk) -> Chunk:
        self._channels = chunk.channels
        return chunk.replace(events=tuple(map(self._with_clip, chunk.events)))

    def _with_clip(self, event: Event) -> Event:
        if not self._recent or event["kind"] == "onset":
            return event
        # Events count the source's samples, and these may have been filtered since.
        latest = self._recent[-1]
        ends = event["start"], event["stop"]
        start, stop = (int(end + latest.delay) // latest.decimation for end in ends)
        margin = self._margin * narrowing_for(event, latest.rate)[1]
        parts = [
            held.part(max(start - margin - held.start, 0), stop + margin - held.start)
            for held in self._recent
            if held.start < stop + margin and start - margin < held.stop
        ]
        if parts and "power" in event and "frequency" in event:
            parts = cut_out(_of_one_tuning(parts, (start + stop) // 2), event, self._row_of(event))
        stem = f"{event['start']:012d}-{event['kind']}-{event['channel'] or 0}"
        name = self._folder.save(stem, parts, event) if parts else None
        return {**event, "clip": name} if name else event

    def _row_of(self, event: Event) -> int:
        """Of the input. The monitor may have cut each into channels."""
        return (event["channel"] or 0) * self._recent[-1].channels // self._channels

    def parameters(self) -> dict[str, Any]:
        return {"margin": self._margin}


def _of_one_tuning(parts: list[Chunk], index: int) -> list[Chunk]:
    """Those that share the tuning and the rate that hold at an index."""
    pieces = [piece for part in parts for piece in part.split(["frequency"])]
    facts = [
        (piece.rate, piece.ending().stream.tuning_of_rows(piece.channels).tobytes())
        for piece in pieces
    ]
    at = next((at for at, piece in enumerate(pieces) if index < piece.stop), len(pieces) - 1)
    runs = (list(run) for _, run in itertools.groupby(range(len(pieces)), facts.__getitem__))
    return next([pieces[each] for each in run] for run in runs if at in run)
