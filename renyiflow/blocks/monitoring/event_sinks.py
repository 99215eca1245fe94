"""Sinks for the events that chunks carry."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from renyiflow.blocks.output_file import OutputFile
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.chunk import Event


def as_lines(events: Sequence[Event]) -> bytes:
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def _identity(event: Event) -> list[Any]:
    """What stays the same if an event is found again. A gap that has grown is news."""
    return [
        event["kind"],
        event["channel"],
        event["start"],
        event["kind"] == "gap" and event["stop"],
    ]


class EventSink(Block):
    """Writes each event as a line of JSON as soon as it ends, to a file or `-`.

    A resumed run keeps the lines written since its checkpoint, because a live stream will not
    bring them again, and does not repeat them if a recording does. Standard output cannot be
    read back, so there they may be repeated.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.file = OutputFile(path)
        self.is_view = path == "-"
        self._written: list[list[Any]] = []  # after the checkpoint, and not yet found again

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if fresh := [event for event in chunk.events if not self._is_written(event)]:
            self.file.append(as_lines(fresh))
        elif not self.file.is_open:
            self.file.append(b"")  # so that the log can be followed from the start
        yield chunk

    def _is_written(self, event: Event) -> bool:
        if is_written := bool(self._written) and _identity(event) in self._written:
            self._written.remove(_identity(event))
        return is_written

    def drain(self) -> Iterator[Chunk]:
        self.file.append(b"")
        yield from ()

    def open(self) -> None:
        self.file.check()

    def close(self) -> None:
        self.file.close()

    def writes(self) -> list[Path | int]:
        return [self.file.target]

    def parameters(self) -> dict[str, Any]:
        return {"file": Path(self.file.name).name}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if not Path(self.file.name).is_file():
            return
        with Path(self.file.name).open("rb") as log:
            log.seek(self.file.size)
            for line in log:
                # A line may have been cut by the kill. An unfinished event is open again.
                try:
                    event = json.loads(line)
                    identity, stop = _identity(event), int(event["stop"])
                except (ValueError, KeyError, TypeError):
                    break
                if event.get("unfinished") or not line.endswith(b"\n"):
                    break
                self._written.append(identity)
                self.kept_to = max(self.kept_to, stop)
                self.file.size += len(line)

    def __repr__(self) -> str:
        return f"EventSink({self.file.name})"
