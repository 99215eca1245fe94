"""The sink for SigMF annotations."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from renyiflow.blocks.file_source import FileSource
from renyiflow.blocks.output_file import check_writable
from renyiflow.errors import ParameterError
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.checkpoints import replacing
from renyiflow.flowgraphs.chunk import Event
from renyiflow.formats.annotations import annotated


class AnnotationSink(Block):
    """Writes a .sigmf-meta file for the recording that `source` plays, with events as annotations.

    It is written when the run ends. A SigMF recording's own metadata is copied, never changed.
    """

    def __init__(self, path: str | os.PathLike[str], source: FileSource) -> None:
        if not isinstance(source, FileSource) or source.length is None:
            raise ParameterError("annotations describe a recording: for a live stream, keep clips")
        self._path, self._recording = Path(path), source.recording
        self._events: list[Event] = []
        self._is_due = False

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self._events += chunk.events
        self._is_due = True
        yield chunk

    def open(self) -> None:
        check_writable(self._path)

    def close(self) -> None:
        if self._is_due:
            text = annotated(self._recording, self._events, self._path)
            with replacing(self._path) as file:
                file.write(text.encode())

    def writes(self) -> list[Path]:
        return [self._path]

    def parameters(self) -> dict[str, Any]:
        return {}

    def state(self) -> dict[str, Any]:
        return {"_events": self._events, "_is_due": self._is_due}
