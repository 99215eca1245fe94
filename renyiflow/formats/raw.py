"""Interleaved samples: bare in a file or a pipe, or between the headers of another format."""

import bisect
import contextlib
import dataclasses
import io
import logging
import select
import sys
import time
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError, naming
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.recording import Reading, Recording
from renyiflow.formats.storage import Blob

logger = logging.getLogger(__name__)

STANDARD_INPUT = 0
_PATIENCE = 0.05  # seconds that a pipe's samples are held in the hope of a fuller chunk


class Extent(NamedTuple):
    """Where samples that are stored end to end begin."""

    position: int
    offset: int  # in bytes


@dataclasses.dataclass(kw_only=True)
class RawRecording(Recording):
    datatype: Datatype
    carry: Callable[[Any], Any] = np.asarray  # takes the bytes to where they are decoded

    def __post_init__(self) -> None:
        self.is_iq = self.datatype.is_complex
        self.full_scale = None if self.datatype.part.kind == "f" else 1.0

    @property
    def frame(self) -> int:
        """The bytes in one sample of every channel."""
        return self.datatype.size * self.channels

    def _decode(self, data: NDArray[np.uint8]) -> Any:
        return self.datatype.decode(
            self.carry(data) if self.datatype.part.isnative else data, self.channels
        )

    def _report_partial(self, left_over: int) -> None:
        if left_over:
            logger.warning(
                "%s ends in a partial sample (%d of %d bytes), which is left out",
                *(self.name, left_over, self.frame),
            )


@dataclasses.dataclass(kw_only=True)
class StoredRecording(RawRecording):
    blob: Blob
    extents: Sequence[Extent]
    left_over: int = 0  # bytes after the last whole sample
    is_doubted: bool = True  # whether a person, and not a recorder, may have named its format

    @classmethod
    def at(
        cls,
        blob: Blob,
        datatype: Datatype,
        channels: int,
        extents: Sequence[Extent] = (Extent(0, 0),),
        trailer: int = 0,
    ) -> Self:
        blob, origin = blob.in_place()
        extents = [Extent(position, origin + offset) for position, offset in extents]
        recording = cls(
            name=str(blob.path),
            files=[blob.path],
            format=datatype.description,
            channels=channels,
            length=None,
            datatype=datatype,
            blob=blob,
            extents=extents,
            reasons={"length": "the size of the file"},
        )
        last = extents[-1]
        count, recording.left_over = divmod(
            max(blob.size - trailer - last.offset, 0), recording.frame
        )
        recording.length = last.position + count
        return recording

    def read(self, start: int, count: int) -> Reading:
        assert self.length is not None
        with self.blob.open() as file:
            for first in range(start, self.length, count):
                yield self._decode(self.fetch(file, first, min(first + count, self.length)))
        self._report_partial(self.left_over)

    def fetch(self, file: Any, first: int, stop: int) -> NDArray[np.uint8]:
        """The bytes of the samples at these positions."""
        data = room = np.empty((stop - first) * self.frame, np.uint8)
        while first < stop:
            following = bisect.bisect(self.extents, first, key=attrgetter("position"))
            extent, *later = self.extents[following - 1 : following + 1]
            end = min(later[0].position, stop) if later else stop
            wanted = (end - first) * self.frame
            file.seek(extent.offset + (first - extent.position) * self.frame)
            if file.readinto(room[:wanted].data) < wanted:
                raise FormatError(f"{self.name} was cut short while it was being read")
            first, room = end, room[wanted:]
        return data


@dataclasses.dataclass(kw_only=True)
class PipedRecording(RawRecording):
    @classmethod
    def at(cls, file: Path | int, datatype: Datatype, channels: int) -> Self:
        return cls(
            name="standard input" if file == STANDARD_INPUT else str(file),
            files=[file],
            format=datatype.description,
            channels=channels,
            length=None,
            datatype=datatype,
        )

    def read(self, start: int, count: int) -> Reading:
        source = self.files[0]
        with naming(self.name), io.FileIO(source, closefd=isinstance(source, Path)) as file:
            self._report_partial((yield from self._arrivals(file, count)))

    def _arrivals(self, file: io.FileIO, count: int) -> Any:
        """Yield what arrives, a little late at most. Returns the bytes left over at the end."""
        frame = self.frame
        buffer, filled, is_open, is_empty = np.empty(count * frame, np.uint8), 0, True, True
        while is_open:
            deadline = time.monotonic() + _PATIENCE
            while is_open and filled < len(buffer) and (wait := deadline - time.monotonic()) > 0:
                if _is_readable(file, wait):
                    received = file.readinto(buffer[filled:].data)
                    filled, is_open = filled + (received or 0), received != 0
            whole, filled = filled - filled % frame, filled % frame
            data = buffer[:whole].copy()
            buffer[:filled] = buffer[whole : whole + filled]
            is_empty = is_empty and not whole
            yield self._decode(data) if whole else None
        if is_empty:
            raise FormatError(f"{self.name} is empty")
        return filled


def _is_readable(file: io.FileIO, seconds: float) -> bool:
    """Whether a read would return at once, waiting so long for that at most."""
    if sys.platform == "win32":  # where `select` takes only sockets
        import _winapi
        import msvcrt

        with contextlib.suppress(OSError):  # it is a file, or a pipe that has closed
            if not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(file.fileno()))[0]:
                time.sleep(min(seconds, 1e-3))
                return False
        return True
    return bool(select.select([file], [], [], seconds)[0])
