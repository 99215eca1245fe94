"""Recordings and standard input, streamed."""

import contextlib
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from renyiflow.devices import Device, require_device, to_gpu, to_host
from renyiflow.errors import CheckpointError, require_count, require_positive
from renyiflow.estimators.samples import MAX_CHANNELS
from renyiflow.flowgraphs import Chunk, Source, Tag
from renyiflow.flowgraphs.chunk import tags_within
from renyiflow.formats.opening import open_recording
from renyiflow.formats.raw import RawRecording
from renyiflow.formats.recording import Reading

_FINGERPRINT_SAMPLES = 4096


class FileSource(Source):
    """Plays a recording, or `-` for standard input, with integer formats scaled to ±1.

    Args:
        format: Such as "cu8" or "cf32", for raw samples whose extension does not say.
        rate, frequency: In Hz. They override the file's own.
        channels: How many are interleaved in raw samples.
        iq: Whether a WAV file's channels are pairs of I and Q. By default, two channels are.
        device: With "cuda", raw samples cross to the GPU as they are stored, and are decoded there.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        rate: float | None = None,
        frequency: float | None = None,
        channels: int | None = None,
        iq: bool | None = None,
        device: Device = "cpu",
        chunk_length: int | None = None,
    ) -> None:
        self.recording = open_recording(
            path, format, None if channels is None else require_count("channels", channels), iq
        )
        super().__init__(self.recording.rate if rate is None else rate, chunk_length)
        require_count(f"the channels of {path}", self.recording.channels, most=MAX_CHANNELS)
        self.length = self.recording.length
        if require_device(device) == "cuda" and isinstance(self.recording, RawRecording):
            self.recording.carry = to_gpu
        self._tags = [Tag(*tag) for tag in self.recording.tags]
        if frequency is not None:
            tuning = Tag(0, "frequency", require_positive("frequency", frequency))
            self._tags = [tuning, *(tag for tag in self._tags if tag.key != "frequency")]
        self._reading: Reading | None = None

    def generate(self) -> Iterator[Chunk | None]:
        self._reading = self.recording.read(self.position, self.length_for(self.recording.channels))
        for samples in self._reading:
            if samples is None:
                yield None
            else:
                stop = self.position + samples.shape[1]
                yield self.emit(samples, tags_within(self._tags, self.position, stop))

    def close(self) -> None:
        if self._reading:
            self._reading.close()

    def reads(self) -> Sequence[Path | int]:
        return self.recording.files

    def parameters(self) -> dict[str, Any]:
        recording = self.recording
        return {"format": recording.format, "channels": recording.channels, "rate": self.rate}

    def state(self) -> dict[str, Any]:
        return {"position": self.position, "fingerprint": self._fingerprint()}

    def restore(self, state: dict[str, Any]) -> None:
        self.position = state["position"]
        if self._fingerprint() != state["fingerprint"]:
            raise CheckpointError(
                f"{self.recording.name} is not the recording that the checkpoint read"
            )

    def _fingerprint(self) -> int:
        """Of the first and the latest samples read, so that the file may move or grow."""
        if self.length is None:
            raise CheckpointError(
                f"{self.recording.name} cannot be rewound, so it cannot be resumed"
            )
        count, checksum = min(self.position, _FINGERPRINT_SAMPLES), 0
        for start in (0, self.position - count) if 0 < self.position <= self.length else ():
            with contextlib.closing(self.recording.read(start, count)) as reading:
                samples = next(reading)
                assert samples is not None
                checksum = zlib.crc32(to_host(samples).tobytes(), checksum)
        return checksum

    def __repr__(self) -> str:
        return f"FileSource({self.recording.name})"
