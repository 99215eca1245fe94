"""Bare interleaved samples, in a file or a pipe."""

import dataclasses
import io
import logging
import select
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from renyiflow.errors import FormatError, naming
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.recording import Reading, Recording

logger = logging.getLogger(__name__)

STANDARD_INPUT = 0
_PATIENCE = 0.05  # seconds that a pipe's samples are held in the hope of a fuller chunk


@dataclasses.dataclass(kw_only=True)
class RawRecording(Recording):
    datatype: Datatype
    offset: int = 0
    size: int | None = None  # of the samples, in bytes
    carry: Callable[[Any], Any] = np.asarray  # takes the bytes to where they are decoded

    @classmethod
    def at(
        cls, file: Path | int, datatype: Datatype, channels: int, header: int = 0, trailer: int = 0
    ) -> Self:
        is_file = isinstance(file, Path) and not (file.is_fifo() or file.is_char_device())
        size = max(Path(str(file)).stat().st_size - header - trailer, 0) if is_file else None
        return cls(
            name="standard input" if file == STANDARD_INPUT else str(file),
            files=[file],
            format=datatype.description,
            channels=channels,
            length=None if size is None else size // (datatype.size * channels),
            datatype=datatype,
            offset=header,
            size=size,
        )

    def read(self, start: int, count: int) -> Reading:
        frame = self.datatype.size * self.channels
        source = self.files[0]
        with naming(self.name), io.FileIO(source, closefd=isinstance(source, Path)) as file:
            if self.size is None:
                left_over = yield from self._read_pipe(file, frame, count)
            else:
                file.seek(self.offset + start * frame)
                for first in range(start, self.size // frame, count):
                    wanted = min(count, self.size // frame - first) * frame
                    data = np.fromfile(file, np.uint8, wanted)
                    if len(data) < wanted:
                        raise FormatError(f"{self.name} was cut short while it was being read")
                    yield self._decode(data)
                left_over = self.size % frame
        if left_over:
            logger.warning(
                "%s ends in a partial sample (%d of %d bytes), which is left out",
                *(self.name, left_over, frame),
            )

    def _decode(self, data: Any) -> Any:
        return self.datatype.decode(
            self.carry(data) if self.datatype.part.isnative else data, self.channels
        )

    def _read_pipe(self, file: io.FileIO, frame: int, count: int) -> Any:
        """Yield what arrives, a little late at most. Returns the bytes left over at the end."""
        buffer, filled, is_open, is_empty = np.empty(count * frame, np.uint8), 0, True, True
        while is_open:
            deadline = time.monotonic() + _PATIENCE
            while is_open and filled < len(buffer) and (wait := deadline - time.monotonic()) > 0:
                if select.select([file], [], [], wait)[0]:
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
