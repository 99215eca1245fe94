"""A file that a sink appends to, and that a resumed run cuts back to its checkpoint."""

import errno
import io
import os
import stat
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from renyiflow.errors import CheckpointError, naming

STANDARD_OUTPUT = 1
_CHECKED_BYTES = 4096


def check_writable(path: Path) -> None:
    """Fail now, and not after the work, without touching a file that is already there."""
    if path.is_dir():
        problem = errno.EISDIR
    elif not path.parent.is_dir():
        problem = errno.ENOENT
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        problem = errno.EACCES
    else:
        return
    raise OSError(problem, os.strerror(problem), str(path))


class OutputFile:
    """It is opened by the first write, so a run that fails before then leaves an old file alone."""

    def __init__(self, path: str | os.PathLike[str], rewritten: int = 0) -> None:
        self.rewritten = rewritten  # bytes at the start, by `overwrite_start`
        self.target: Path | int = STANDARD_OUTPUT if path == "-" else Path(path)
        self.name = "standard output" if path == "-" else str(path)
        self.size = 0
        self._file: io.FileIO | None = None

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def check(self) -> None:
        if isinstance(self.target, Path):
            check_writable(self.target)

    def _opened(self) -> io.FileIO:
        if self._file is None:
            if self.target == STANDARD_OUTPUT:
                sys.stdout.flush()
            mode = "r+" if self.size else "w"
            self._file = io.FileIO(self.target, mode, closefd=isinstance(self.target, Path))
            if self.size:
                self._file.seek(self._file.truncate(self.size))
        return self._file

    def append(self, data: bytes | memoryview) -> None:
        """Write all of it or, if the disk fills, none, so that the file ends in a whole row."""
        rest = memoryview(data).cast("B")
        count = len(rest)
        with naming(self.name):
            file = self._opened()
            try:
                while rest:
                    rest = rest[file.write(rest) or 0 :]
            except OSError:
                if self._is_regular(file):
                    file.truncate(self.size)
                raise
        self.size += count

    def overwrite_start(self, data: bytes) -> None:
        with naming(self.name):
            os.pwrite(self._opened().fileno(), data, 0)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _is_regular(self, file: io.FileIO) -> bool:
        return isinstance(self.target, Path) and stat.S_ISREG(os.fstat(file.fileno()).st_mode)

    def state(self) -> dict[str, Any]:
        if not isinstance(self.target, Path):
            raise CheckpointError(
                "standard output cannot be taken back, so a run to it cannot resume"
            )
        if self._file and self._is_regular(self._file):
            os.fsync(self._file.fileno())  # the checkpoint must never be ahead of the disk
        return {"size": self.size, "checksum": self._checksum()}

    def restore(self, state: dict[str, Any]) -> None:
        self.size, path = state["size"], Path(self.name)
        if self.size > (path.stat().st_size if path.exists() else 0):
            raise CheckpointError(f"{path} is missing or shorter than at the checkpoint")
        if self._checksum() != state["checksum"]:
            raise CheckpointError(f"{path} has been written over since the checkpoint")

    def _checksum(self) -> int:
        """Of the last bytes written, short of a header that is filled in at the end."""
        start = max(self.size - _CHECKED_BYTES, self.rewritten)
        if start >= self.size or not Path(self.name).is_file():
            return 0
        return zlib.crc32(np.fromfile(self.name, np.uint8, self.size - start, offset=start).data)
