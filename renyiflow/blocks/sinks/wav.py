"""The WAV sink."""

import os
import struct
from typing import Any

import numpy as np

from renyiflow.blocks.sinks.files import FileSink
from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Chunk
from renyiflow.formats.datatypes import Datatype
from renyiflow.numerics.samples import axes_of

_FORMATS = {"f32": 3, "s16": 1}  # with WAV's codes for float and integer samples
_HEADER = struct.Struct("<4sI4s 4sIQQQI 4sIHHIIHHH 4sII 4sI")
_MOST_32_BITS, _MOST_FRAME_BYTES = (1 << 32) - 1, (1 << 16) - 1
_RATE_TOLERANCE = 1e-5  # which is finer than a sound card's clock


class WavSink(FileSink):
    """Writes a WAV file, with a track for each channel, or two for I/Q.

        FileSource("station.cu8") | Resample(240e3) | FmDemodulator(75e3) | WavSink("audio.wav")

    It needs a rate that is a whole number. Gaps are closed up. Past 4 GiB the file becomes RF64.
    Integers of up to 32 bits are taken to fill their range, as sound's do.

    Args:
        format: "f32", which loses nothing, or "s16", which saturates at ±1.
    """

    _rewritten = _HEADER.size

    def __init__(
        self, path: str | os.PathLike[str], format: str = "f32", *, force: bool = False
    ) -> None:
        super().__init__(path, force=force)
        if format not in _FORMATS:
            raise ParameterError(f"a WAV file's format is f32 or s16, not {format!r}")
        if not self.file.path:
            raise ParameterError("a WAV file's header is written last: use RawSink for a pipe")
        self._format = format

    def _datatype(self, chunk: Chunk) -> Datatype:
        return Datatype.named("c" * (chunk.samples.dtype.kind == "c") + self._format)

    def header(self, first: Chunk) -> bytes:
        datatype, tracks = self._datatype(first), first.channels * axes_of(first.samples.dtype)
        rate, frame = self._rate(first), first.channels * datatype.size
        if frame > _MOST_FRAME_BYTES or rate * frame > _MOST_32_BITS:
            raise WiringError(f"WAV cannot hold {tracks:,} tracks at {rate:,} Hz: use SigMFSink")
        size = self.count * frame
        whole = _HEADER.size - 8 + size
        # The chunk that RF64 needs for its long sizes is held in reserve as padding.
        is_long = whole > _MOST_32_BITS
        riff, reserve = (b"RF64", b"ds64") if is_long else (b"RIFF", b"JUNK")
        short = [_MOST_32_BITS] * 3 if is_long else [whole, self.count, size]
        return _HEADER.pack(
            riff, short[0], b"WAVE",
            reserve, 28, whole, size, self.count, 0,
            b"fmt ", 18, _FORMATS[self._format], tracks, rate, rate * frame, frame,
            8 * datatype.part.itemsize, 0,
            b"fact", 4, short[1],
            b"data", short[2],
        )  # fmt: skip

    def _rate(self, chunk: Chunk) -> int:
        if not chunk.rate and (chunk.length or self.count):
            raise WiringError(f"{self} needs the sample rate: give the source a rate")
        rate = chunk.rate or 1
        if abs(round(rate) - rate) > _RATE_TOLERANCE * rate:
            raise WiringError(f"{self} cannot state a rate of {rate:g}: Resample to a whole number")
        return round(rate)

    def append(self, chunk: Chunk) -> None:
        assert self.first
        if chunk.rate != self.first.rate:
            raise WiringError(f"{self} can state only one rate, and it changes at {chunk.start:,}")
        samples = chunk.on_host()
        if samples.dtype.kind in "iu" and samples.itemsize <= 4:
            stored = np.ascontiguousarray(samples.T).reshape(-1).view(np.uint8)
            samples = Datatype(samples.dtype, False).decode(stored, chunk.channels)
        if chunk.length:
            self.file.append(self._datatype(self.first).encode(samples))

    def complete(self, first: Chunk) -> None:
        self.file.overwrite_start(self.header(first))

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | {"format": self._format}
