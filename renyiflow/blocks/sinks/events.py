"""The sink for the events that chunks carry."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from renyiflow.events import as_lines
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.state import State
from renyiflow.storage.log import EventLog
from renyiflow.storage.output import OutputFile


class EventSink(Block):
    """Writes each event as a line of JSON as soon as it ends, to a file or `-`.

    A live stream's events are appended to the log, which may be rotated at any time. Those of a
    recording replace an earlier log of one. Any other file is refused, unless `force` is set.

    A resumed run keeps the lines written since its checkpoint, because a live stream will not
    bring them again, and does not repeat them if a recording does. Standard output cannot be
    read back, so there they may be repeated.
    """

    state_fields: ClassVar = {"log": "_log"}

    def __init__(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        self._file = OutputFile(path)
        self._log = self._file.path and EventLog(self._file.path, force)
        self.is_view, self._keeps_log = not self._log, bool(self._log)

    def open(self) -> None:
        if self._log:
            self._log.check()

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if self._log:
            self._log.write(chunk.events, chunk.stream.is_live)
        elif chunk.events:
            self._file.begin("events", chunk.stream.is_live)
            self._file.append(as_lines(chunk.events))
        yield chunk

    def drain(self) -> Iterator[Chunk]:
        if self._log:
            self._log.finish()
        yield from ()

    def close(self) -> None:
        (self._log or self._file).close()

    def writes(self) -> list[Path | int]:
        return [self._file.target]

    def parameters(self) -> dict[str, Any]:
        return {"file": Path(self._file.name).name}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.kept_to = self._log.kept_to if self._log else 0

    def __str__(self) -> str:
        return f"EventSink({self._file.name})"
