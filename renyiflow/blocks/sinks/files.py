"""Sinks that write samples to a file as they come."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from renyiflow.errors import OverwriteError, ParameterError, WiringError
from renyiflow.flowgraphs import Chunk, Clock, Sink, Tag
from renyiflow.formats import npy, sigmf
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.names import RAW_SUFFIXES
from renyiflow.numerics.ordering import row_major
from renyiflow.numerics.samples import Samples
from renyiflow.state import State
from renyiflow.storage.files import holds_data, replacing
from renyiflow.storage.origin import NOTHING, Origin, note_result, origin_of
from renyiflow.storage.output import OutputFile

logger = logging.getLogger(__name__)

_METADATA = "metadata"  # a kind of result
_HAVE_HEADERS = {".wav": "WavSink", ".npy": "NpySink", ".csv": "CsvSink"}


class FileSink(Sink):
    """Subclasses say how the file begins and how a chunk is written.

    An earlier result in the file is replaced once the new one is whole. Anything else is refused,
    unless `force` is set.
    """

    state_fields: ClassVar = {"file": "file", "first": "first", "count": "count"}
    _rewritten = 0  # bytes at the start that `complete` writes again
    _kind_in: Callable[[Path], str | None] | None = None  # see OutputFile

    def __init__(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        self.file = OutputFile(path, force, self._kind_in, self._rewritten)
        self._blank: Chunk | None = None  # the layout, should no sample ever come
        self.first: Chunk | None = None  # with its samples left out: it fixes the file's layout
        self.count = 0

    def header(self, first: Chunk) -> bytes:
        return b""

    def append(self, chunk: Chunk) -> None:
        raise NotImplementedError

    def complete(self, first: Chunk) -> None:
        """Write what depends on all the samples so far. The file is in its place by then."""

    def _kind_of(self, chunk: Chunk) -> str:
        return chunk.quantity

    def open(self) -> None:
        self.file.check()

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if not chunk.length:
            self._blank = chunk
        return super().work(chunk)

    def write(self, chunk: Chunk) -> None:
        self.file.begin(self._kind_of(chunk), chunk.stream.is_live)
        if self.first is None:
            self.file.append(self.header(chunk))
            self.first = chunk.part(0, 0).ending()
        was, now = self.first.samples, chunk.samples
        if len(now) != len(was) or not np.can_cast(now.dtype, was.dtype, "same_kind"):
            raise WiringError(
                f"{self} began with {len(was)} channel(s) of {was.dtype}, "
                f"and was then given {len(now)} of {now.dtype}"
            )
        self.append(chunk)
        is_first, self.count = not self.count, self.count + chunk.length
        if is_first and chunk.stream.is_live:
            self.file.publish()  # a live run may never end
        if is_first:
            self._make_whole()  # so that a killed run leaves a file that opens

    def drain(self) -> Iterator[Chunk]:
        # Even with nothing to add, the file must be made, or cut back to the checkpoint.
        if self.first:
            self.file.begin(self._kind_of(self.first), self.first.stream.is_live)
        elif self._blank and not self._blank.stream.is_live:
            self.write(self._blank)
        elif not (self.file.path and holds_data(self.file.path)):
            self.file.begin(NOTHING, is_live=False)
            self.write(self._blank or Chunk(np.empty(0)))
        self.file.commit()
        self._make_whole()
        yield from ()

    def close(self) -> None:
        try:
            self._make_whole()
        finally:
            self.file.close()

    def _make_whole(self) -> None:
        if self.first and self.file.is_in_place:
            self.complete(self.first)

    def writes(self) -> list[Path | int]:
        return [self.file.target]

    def parameters(self) -> dict[str, Any]:
        return {"file": Path(self.file.name).name}

    def state(self) -> State:
        state = super().state()  # which puts the file in its place
        self._make_whole()
        return state

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.file.name})"


def _interleaved(samples: Samples, dtype: np.dtype[Any]) -> memoryview:
    return row_major(samples.T, dtype).reshape(-1).view(np.uint8).data


class RawSink(FileSink):
    """Writes bare interleaved samples, in the format given or that of the file's extension.

    Integer formats saturate at ±1 and write NaN as 0, so they do not suit entropy.
    """

    def __init__(
        self, path: str | os.PathLike[str], format: str | None = None, *, force: bool = False
    ) -> None:
        super().__init__(path, force=force)
        suffix = Path(path).suffix.lower()
        if sink := _HAVE_HEADERS.get(suffix):
            raise ParameterError(f"RawSink writes no header, so {path} would not open: use {sink}")
        self._datatype = Datatype.named(format or RAW_SUFFIXES.get(suffix))

    def append(self, chunk: Chunk) -> None:
        if chunk.length:
            self.file.append(self._datatype.encode(chunk.on_host()))

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | {"format": self._datatype.name}


class NpySink(FileSink):
    """Writes a .npy file shaped (channels, time), or (time,) for one channel."""

    _rewritten = len(npy.header(np.dtype(float), 1, 0))

    def header(self, first: Chunk) -> bytes:
        return npy.header(first.samples.dtype, first.channels, self.count)

    def append(self, chunk: Chunk) -> None:
        assert self.first
        self.file.append(_interleaved(chunk.on_host(), self.first.samples.dtype))

    def complete(self, first: Chunk) -> None:
        self.file.overwrite_start(self.header(first))


class SigMFSink(FileSink):
    """Writes a SigMF recording of floats, with a capture at each gap, and frequency or time tag."""

    state_fields: ClassVar = {"tags": "tags", "expected": "_expected", "has_warned": "_has_warned"}

    def __init__(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        path = Path(path)
        self._meta, data = sigmf.pair(path) if path.exists() else sigmf.usual_pair(path)
        super().__init__(data, force=force)
        self.file.companions.append(self._meta)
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
        tags = in_own_band(chunk, chunk.tags)
        if not self.count:
            self.tags += tags_in_force(chunk, at=0)
        self._expected, shift = chunk.stop, self.count - chunk.start
        kept = (tag for tag in tags if tag.key in sigmf.CAPTURE_KEYS)
        self.tags += [tag._replace(index=int(tag.index + shift)) for tag in kept]

    def complete(self, first: Chunk) -> None:
        datatype = Datatype(np.empty(0, self._dtype).real.dtype, self._dtype.kind == "c")
        fields = sigmf.metadata(
            datatype, first.channels, first.rate, first.quantity, self.tags, first.stream.names
        )
        with replacing(self._meta) as file:
            file.write(sigmf.as_text(fields))
        note_result(self._meta, _METADATA)

    def _kind_in(self, _: Path) -> str | None:
        fields = sigmf.as_written_by_us(self._meta)
        return fields["global"].get("core:description") if fields else None

    def open(self) -> None:
        fields = sigmf.as_written_by_us(self._meta)
        is_edited = not self.count and origin_of(self._meta, _METADATA) is Origin.OTHER
        is_ours = fields and not fields["annotations"] and not is_edited
        if holds_data(self._meta) and not (self.file.force or is_ours):
            raise OverwriteError.of(self._meta, "holds metadata that this run would not write")
        super().open()

    def writes(self) -> list[Path | int]:
        return [self.file.target, self._meta]


def tags_in_force(chunk: Chunk, at: int) -> list[Tag]:
    """The tuning and time that hold at a chunk's first sample, as tags at another index."""
    clock, index = Clock(), (chunk.start + 1) * chunk.decimation - 1
    clock.follow(chunk.replace(tags=()))
    facts = {"frequency": clock.tuning and clock.tuning.value, "time": clock.utc(index, index)}
    known = [Tag(at, key, value) for key, value in facts.items() if value is not None]
    return in_own_band(chunk, known)


def in_own_band(chunk: Chunk, tags: Sequence[Tag]) -> list[Tag]:
    """With the tuning of a single channel moved to its centre, and none for rows of several."""
    stream, offset = chunk.stream, 0.0
    if stream.centres is not None and len(stream.centres) == 1:
        offset = float(stream.centres[0]) * (stream.source_rate or np.nan)
    if stream.tunings is not None or np.isnan(offset):
        return [tag for tag in tags if tag.key != "frequency"]
    return [
        Tag(at, key, value + offset if key == "frequency" else value) for at, key, value in tags
    ]
