"""Sinks that write samples to a file as they come."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from renyiflow.blocks.output_file import OutputFile, check_writable
from renyiflow.errors import WiringError, naming
from renyiflow.flowgraphs import Chunk, Sink, Tag
from renyiflow.flowgraphs.chunk import Samples
from renyiflow.formats import npy, sigmf
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.names import RAW_SUFFIXES
from renyiflow.ordering import row_major

logger = logging.getLogger(__name__)


class FileSink(Sink):
    """Subclasses say how the file begins and how a chunk is written."""

    rewritten = 0  # bytes at the start that `complete` writes again

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.file = OutputFile(path, self.rewritten)
        self._blank = Chunk(np.empty(0))  # the layout, should no sample ever come
        self.first: Chunk | None = None  # with its samples left out: it fixes the file's layout
        self.count = 0

    def header(self, first: Chunk) -> bytes:
        return b""

    def append(self, chunk: Chunk) -> None:
        raise NotImplementedError

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if not chunk.length:
            self._blank = chunk
        return super().work(chunk)

    def write(self, chunk: Chunk) -> None:
        if self.first is None:
            self.file.append(self.header(chunk))
            self.first = chunk.with_samples(
                np.empty((chunk.channels, 0), chunk.samples.dtype), tags=()
            )
        was, now = self.first.samples, chunk.samples
        if len(now) != len(was) or not np.can_cast(now.dtype, was.dtype, "same_kind"):
            raise WiringError(
                f"{self} began with {len(was)} channel(s) of {was.dtype}, "
                f"and was then given {len(now)} of {now.dtype}"
            )
        self.append(chunk)
        self.count += chunk.length

    def drain(self) -> Iterator[Chunk]:
        # Even with nothing to add, the file must be made, or cut back to the checkpoint.
        if self.first is None:
            self.write(self._blank)
        self.file.append(b"")
        yield from ()

    def open(self) -> None:
        self.file.check()

    def close(self) -> None:
        try:
            if self.first and self.file.is_open:
                self.complete(self.first)
        finally:
            self.file.close()

    def complete(self, first: Chunk) -> None:
        """Write what could not be known until the end."""

    def writes(self) -> list[Path | int]:
        return [self.file.target]

    def parameters(self) -> dict[str, Any]:
        return {"file": Path(self.file.name).name}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.file.name})"


def _interleaved(samples: Samples, dtype: np.dtype[Any]) -> memoryview:
    return row_major(samples.T, dtype).reshape(-1).view(np.uint8).data


class RawSink(FileSink):
    """Writes bare interleaved samples, in the format given or that of the file's extension."""

    incidental = (*FileSink.incidental, "_datatype")  # it is among the parameters

    def __init__(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        super().__init__(path)
        self._datatype = Datatype.named(format or RAW_SUFFIXES.get(Path(path).suffix.lower()))

    def append(self, chunk: Chunk) -> None:
        if chunk.length:
            self.file.append(self._datatype.encode(chunk.on_host()))

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | {"format": self._datatype.name}


class NpySink(FileSink):
    """Writes a .npy file shaped (channels, time), or (time,) for one channel."""

    rewritten = len(npy.header(np.dtype(float), 1, 0))

    def header(self, first: Chunk) -> bytes:
        return npy.header(first.samples.dtype, first.channels, self.count)

    def append(self, chunk: Chunk) -> None:
        assert self.first
        self.file.append(_interleaved(chunk.on_host(), self.first.samples.dtype))

    def complete(self, first: Chunk) -> None:
        self.file.overwrite_start(self.header(first))


class SigMFSink(FileSink):
    """Writes a SigMF recording of floats, with a capture at each gap, and frequency or time tag."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = Path(path)
        meta, data = sigmf.pair(path) if path.exists() else sigmf.usual_pair(path)
        super().__init__(data)
        self._meta = str(meta)
        self.tags: list[Tag] = []  # by position in the file
        self._expected, self._has_warned = 0, False

    @property
    def _dtype(self) -> np.dtype[Any]:
        assert self.first
        return np.result_type(self.first.samples.dtype, np.float32).newbyteorder("<")

    def append(self, chunk: Chunk) -> None:
        self.file.append(_interleaved(chunk.on_host(), self._dtype))
        assert self.first
        if chunk.rate != self.first.rate and not self._has_warned:
            logger.warning(
                "%s can state only one rate, and it changes at sample %d", self._meta, self.count
            )
            self._has_warned = True
        if chunk.start != self._expected:
            self.tags.append(Tag(self.count, "index", chunk.start))
        self._expected, shift = chunk.stop, self.count - chunk.start
        kept = (tag for tag in chunk.tags if tag.key in sigmf.CAPTURE_KEYS)
        self.tags += [tag._replace(index=int(tag.index + shift)) for tag in kept]
        if not self.count:
            self.complete(chunk)  # so that a killed run leaves a recording that opens

    def complete(self, first: Chunk) -> None:
        datatype = Datatype(np.empty(0, self._dtype).real.dtype, self._dtype.kind == "c")
        text = sigmf.metadata(datatype, first.channels, first.rate, first.quantity, self.tags)
        with naming(self._meta):
            Path(self._meta).write_text(text, encoding="utf-8")

    def open(self) -> None:
        check_writable(Path(self._meta))
        super().open()

    def writes(self) -> list[Path | int]:
        return [self.file.target, Path(self._meta)]
