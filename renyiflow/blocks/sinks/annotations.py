"""The sink for SigMF annotations."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from renyiflow.blocks.sources.files import FileSource
from renyiflow.errors import OverwriteError, ParameterError, WiringError
from renyiflow.events import Event
from renyiflow.flowgraphs import Block, Chunk, Stream
from renyiflow.formats.annotations import adds_only_events, annotated, metadata_to_annotate
from renyiflow.storage.files import holds_data
from renyiflow.storage.origin import Origin, origin_of
from renyiflow.storage.output import OutputFile, write_result

_KIND = "annotations"


class AnnotationSink(Block):
    """Writes a .sigmf-meta file for the recording that `source` plays, with events as annotations.

    It is written when the stream ends. A SigMF recording's own metadata is copied, never changed.
    Other metadata under that name is refused, unless `force` is set.
    """

    state_fields: ClassVar = {"events": "_events"}

    def __init__(
        self, path: str | os.PathLike[str], source: FileSource, *, force: bool = False
    ) -> None:
        if not isinstance(source, FileSource) or source.length is None:
            raise ParameterError("annotations describe a recording: for a live stream, keep clips")
        self._path, self._recording, self._force = Path(path), source.recording, force
        self._metadata = metadata_to_annotate(self._recording, self._path)
        self._source = source
        self._events: list[Event] = []

    def open(self) -> None:
        path = self._path
        if (
            self._force
            or not holds_data(path)
            or (found := origin_of(path, _KIND)) is Origin.RESULT
        ):
            return
        if found is Origin.OTHER or not adds_only_events(path, self._metadata):
            raise OverwriteError.of(path, "holds metadata that this run would not write")

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.events and chunk.stream.counts_in(Stream(self._source.rate)) != 1:
            raise WiringError(
                "these events count resampled samples, so they cannot annotate the recording: "
                "resample to a whole fraction of its rate"
            )
        self._events += chunk.events
        yield chunk

    def drain(self) -> Iterator[Chunk]:
        text = annotated(self._metadata, self._recording, self._events)
        write_result(OutputFile(self._path, force=True), _KIND, text)
        yield from ()

    def writes(self) -> list[Path]:
        return [self._path]

    def parameters(self) -> dict[str, Any]:
        return {}
