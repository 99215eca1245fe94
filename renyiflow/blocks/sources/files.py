"""Recordings and standard input, streamed."""

import contextlib
import functools
import itertools
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from renyiflow.devices import Device, require_device, to_gpu, to_host
from renyiflow.errors import CheckpointError, ParameterError, require_count
from renyiflow.flowgraphs import Chunk, Source, Tag
from renyiflow.flowgraphs.chunk import tags_within
from renyiflow.formats.opening import open_recording
from renyiflow.formats.raw import RawRecording
from renyiflow.formats.recording import Reading, Recording
from renyiflow.numerics.samples import MAX_CHANNELS, Samples
from renyiflow.state import State

_FINGERPRINT_VALUES = 4096  # over all channels, at each end of what has been read


class _Probe(NamedTuple):
    position: int
    samples: Samples


class FileSource(Source):
    """Plays a recording, or `-` for standard input, with integer formats scaled to ±1.

    Where the recording has a gap, the index jumps and the next sample is tagged "gap".

    Args:
        format: Such as "cu8" or "cf32", for raw samples whose name does not say.
        rate, frequency: In Hz. They override the file's own.
        channels: How many are interleaved in raw samples.
        iq: Whether the channels of a sound file or table are pairs of I and Q. By default a sound
            file's two channels are, and so are columns named I and Q.
        columns: The names of a table's columns to read as channels. The rest may hold anything.
        time_column: A table's column of times, by name or by number from zero, or "none".
        start: The position in the file to begin at. Indices stay those of the whole stream, and
            the first sample is tagged with the frequency and time in force.
        from_zero: Count from the file's first sample, whatever index its recorder gave that.
        check: Refuse a format that the data plainly contradicts.
        device: With "cuda", raw samples cross to the GPU as they are stored, and are decoded there.
    """

    state_fields: ClassVar = {"position_in_file": "_next"}

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        rate: float | None = None,
        frequency: float | None = None,
        channels: int | None = None,
        iq: bool | None = None,
        columns: Sequence[str] = (),
        time_column: int | str | None = None,
        start: int = 0,
        from_zero: bool = False,
        check: bool = True,
        device: Device = "cpu",
        chunk_length: int | None = None,
    ) -> None:
        self._path = Path(path).absolute()
        self._open = functools.partial(
            open_recording,
            format=format,
            channels=channels,
            iq=iq,
            rate=rate,
            frequency=frequency,
            time_column=time_column,
            columns=[columns] if isinstance(columns, str) else columns,
        )
        self.recording = recording = self._open(path, check=check)
        super().__init__(recording.rate, chunk_length)
        require_count(f"the channels of {path}", recording.channels, most=MAX_CHANNELS)
        if start and recording.length is None:
            raise ParameterError(f"{recording.name} cannot seek, so it takes no start")
        self._start = require_count("start", start, least=0, most=recording.length or 0)
        self._next = self._start  # a position in the file, whereas `position` is an index
        self.length = recording.length and recording.length - self._start
        if from_zero:
            recording.count_from_zero()
        if require_device(device) == "cuda" and isinstance(recording, RawRecording):
            recording.carry = to_gpu
        self.channel_names, self.is_live = recording.names, recording.length is None
        self._first: _Probe | None = None
        self._latest: _Probe | None = None
        self.tags = _tags_from(recording, recording.index_of(self._start))
        self._reading: Reading | None = None

    def portable_recording(self) -> Recording:
        """The same samples, for a process that has another working folder."""
        return self._open(self._path, check=False)

    def generate(self) -> Iterator[Chunk | None]:
        self._reading = self.recording.read(self._next, self.length_for(self.recording.channels))
        for samples in self._reading:
            if samples is None:
                yield None
            else:
                yield from self._cut_at_gaps(samples)

    def _cut_at_gaps(self, samples: Samples) -> Iterator[Chunk]:
        while count := samples.shape[1]:
            if end := self.recording.end_of_run(self._next):
                count = min(count, end - self._next)
            self.position = self.recording.index_of(self._next)
            self._probe(samples[:, :count])
            self._next += count
            tags = tags_within(self.tags, self.position, self.position + count)
            yield self.emit(samples[:, :count], tags)
            samples = samples[:, count:]

    def close(self) -> None:
        if self._reading:
            self._reading.close()

    def reads(self) -> Sequence[Path | int]:
        return self.recording.files

    def parameters(self) -> dict[str, Any]:
        recording = self.recording
        return {
            "format": recording.format,
            "channels": recording.channels,
            "rate": self.rate,
            "frequency": next(iter(recording.values_of("frequency")), None),
            "start": self._start,
            "first_index": recording.index_of(0),
        }

    def _probe(self, samples: Samples) -> None:
        """Keep the first and the latest samples, by which a checkpoint knows the recording.

        So the file may move or grow, and a save need not read it again.
        """
        count = min(max(_FINGERPRINT_VALUES // len(samples), 1), samples.shape[1])
        self._first = self._first or _Probe(self._next, samples[:, :count].copy())
        self._latest = _Probe(self._next + samples.shape[1] - count, samples[:, -count:])

    def _fingerprint(self) -> State:
        probes = [probe for probe in (self._first, self._latest) if probe]
        return {
            "probes": [[probe.position, probe.samples.shape[1]] for probe in probes],
            "checksum": zlib.crc32(b"".join(to_host(probe.samples).tobytes() for probe in probes)),
        }

    def state(self) -> State:
        if self.recording.length is None:
            raise CheckpointError(
                f"{self.recording.name} cannot be rewound, so it cannot be resumed"
            )
        return super().state() | {"fingerprint": self._fingerprint()}

    def restore(self, state: State) -> None:
        fingerprint = state.pop("fingerprint")
        super().restore(state)
        self.position = self._next and self.recording.index_of(self._next - 1) + 1
        if fingerprint["probes"] and self._next <= (self.recording.length or 0):
            self._first, self._latest = itertools.starmap(self._read_probe, fingerprint["probes"])
        if self._fingerprint() != fingerprint:
            raise CheckpointError(
                f"{self.recording.name} is not the recording that the checkpoint read"
            )

    def _read_probe(self, position: int, count: int) -> _Probe:
        with contextlib.closing(self.recording.read(position, count)) as reading:
            return _Probe(position, next(reading))

    def __str__(self) -> str:
        return f"FileSource({self.recording.name})"


def _tags_from(recording: Recording, first: int) -> list[Tag]:
    """Those from index `first` on, led by the earlier ones that still hold there."""
    tags = [Tag(*tag) for tag in recording.tags]
    in_force: dict[str, Tag] = {}
    for tag in itertools.takewhile(lambda tag: tag.index <= first, tags):
        if tag.key != "gap":
            in_force[tag.key] = tag
        elif tag.value is None:  # nobody knows how long it lasted
            in_force.pop("time", None)
    carried = []
    for index, key, value in in_force.values():
        if index < first and key != "time":
            carried.append(Tag(first, key, value))
        elif index < first and recording.rate:
            carried.append(Tag(first, key, value + (first - index) / recording.rate))
    return carried + [tag for tag in tags if tag.index >= first]
