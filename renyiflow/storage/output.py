"""A file that a sink writes. It never costs the user data that the run could not make again.

An existing file is replaced if it is an earlier result of the same kind, and only when the new one
is whole. An earlier live run's file is given a number and kept. A file that nothing identifies is
compared with what the run writes, and the run stops at the first byte that differs.
"""

import io
import logging
import os
import stat
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from renyiflow.errors import CheckpointError, OverwriteError, naming
from renyiflow.state import State, require_names
from renyiflow.storage import files, origin
from renyiflow.storage.origin import Origin

logger = logging.getLogger(__name__)

STANDARD_OUTPUT = 1
_CHECKED_BYTES = 4096
_MAGIC_BYTES = 6  # of a header that is rewritten, and so cannot be compared whole


def checksum(path: Path, size: int, first: int = 0) -> int | None:
    """Of the last of a file's first `size` bytes, from `first` at most. None if it is shorter."""
    if size > (path.stat().st_size if path.is_file() else 0):
        return None
    start = max(size - _CHECKED_BYTES, first)
    if start >= size:
        return 0
    return zlib.crc32(np.fromfile(path, np.uint8, size - start, offset=start).data)


def write_whole(file: io.FileIO, data: bytes | memoryview) -> None:
    """Write all of it or, if the disk fills, none, so that the file ends in a whole row."""
    rest = whole = memoryview(data).cast("B")
    try:
        while rest:
            rest = rest[file.write(rest) or 0 :]
    except OSError:
        if len(rest) < len(whole) and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            file.truncate(file.tell() - (len(whole) - len(rest)))
        raise


class OutputFile:
    """Call `check`, `begin`, `append` any number of times, `commit` and `close`.

    Args:
        force: Replace whatever is there.
        kind_in: For a format that shows who wrote it, gives the kind of result that a file holds,
            or None if it is not one of renyiflow's.
        rewritten: The bytes at the start that `overwrite_start` fills in later.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        force: bool = False,
        kind_in: Callable[[Path], str | None] | None = None,
        rewritten: int = 0,
    ) -> None:
        self.path = None if path == "-" else Path(path)
        self.name = "standard output" if path == "-" else str(path)
        self.force, self._kind_in = force, kind_in
        self._rewritten = rewritten
        self.companions: list[Path] = []  # files that belong with it, and are numbered with it
        self.size = 0
        self._file: io.FileIO | None = None
        self._kind, self._is_live = "", False
        self._draft: Path | None = None  # while the old file is still in its place
        self._is_new = False  # made by this run, which has not yet finished it
        self._unconfirmed = 0  # bytes of an unidentified file that the run has yet to reproduce

    @property
    def target(self) -> Path | int:
        return self.path or STANDARD_OUTPUT

    @property
    def is_in_place(self) -> bool:
        """Whether the file now holds this run's output and nothing else."""
        is_open = self._file is not None and not self._file.closed
        return is_open and not (self._draft or self._unconfirmed)

    def _occupant(self) -> Path | None:
        """The file, if there is something in it that this run may not simply write over."""
        is_free = self.size or self.force or not (self.path and files.holds_data(self.path))
        return None if is_free else self.path

    def check(self) -> None:
        """Refuse what can be refused before any work is done."""
        if self.path:
            files.check_writable(self.path)
        old = self._occupant()
        if old and self._kind_in and not (origin.is_noted(old) or self._kind_in(old)):
            raise OverwriteError.of(old)

    def begin(self, kind: str, is_live: bool) -> None:
        """Open the file for a stream of this kind, unless that is done already."""
        if self._file:
            return
        self._kind, self._is_live = kind, is_live
        with naming(self.name):
            if self.path is None:
                sys.stdout.flush()
                self._file = io.FileIO(STANDARD_OUTPUT, "w", closefd=False)
                return
            if old := self._occupant():
                self._make_way(old)
            if self._unconfirmed or (self.size and self.path.is_file()):
                self._file = io.FileIO(self.path, "r+")
                self._file.seek(self.size)
                if not self._unconfirmed:
                    self._file.truncate()
            else:
                self._draft = files.draft_for(self.path) if files.holds_data(self.path) else None
                self._is_new = not self.path.exists()
                self._file = io.FileIO(self._draft or self.path, "w")
            if is_live:
                origin.note_live(self._draft or self.path)

    def _make_way(self, old: Path) -> None:
        found = origin.origin_of(old, self._kind)
        shown = self._kind_in(old) if found is Origin.UNKNOWN and self._kind_in else None
        if shown == self._kind and (shown != "signal" or self._is_live):
            found = Origin.RESULT
        if self._is_live and found in (Origin.LIVE, Origin.RESULT):
            paths = [path for path in (old, *self.companions) if path.exists()]
            for path, name in zip(paths, names := files.numbered(paths), strict=True):
                path.rename(name)
            logger.info("the earlier %s is kept as %s", old, names[0])
        elif self._is_live:
            raise OverwriteError.of(old)
        elif found is Origin.LIVE:
            raise OverwriteError.of(old, "comes from a live stream, and cannot be made again")
        elif found is not Origin.RESULT:
            self._unconfirmed = old.stat().st_size

    def append(self, data: bytes | memoryview) -> None:
        assert self._file
        rest = memoryview(data).cast("B")
        count = len(rest)
        with naming(self.name):
            if self._unconfirmed:
                rest = self._confirm(self._file, rest)
            write_whole(self._file, rest)
        self.size += count

    def _confirm(self, file: io.FileIO, data: memoryview) -> memoryview:
        """Compare with the old file. Returns what lies past its end."""
        old = file.read(min(len(data), self._unconfirmed))
        compared = _MAGIC_BYTES if self.size < self._rewritten else len(old)
        if old[:compared] != data[:compared]:
            raise OverwriteError.of(self.name)
        self._unconfirmed -= len(old)
        return data[len(old) :]

    def overwrite_start(self, data: bytes) -> None:
        assert self._file
        with naming(self.name):
            self._file.seek(0)
            self._file.write(data)
            self._file.seek(self.size)

    def publish(self) -> None:
        """Put what has been written so far in the old file's place."""
        if self._draft and self.path:
            self._sync()
            assert self._file
            with naming(self.name):
                self._file.close()  # Windows renames no file that is open
                files.publish(self._draft, self.path)
                self._file = io.FileIO(self.path, "r+")
                self._file.seek(self.size)
            self._draft = None

    def commit(self) -> None:
        """The output is whole."""
        if self._unconfirmed:
            raise OverwriteError.of(self.name, "holds more than this run wrote")
        self._is_new = False
        self.publish()

    def close(self) -> None:
        """An old file that has not been replaced by now stays as it was."""
        if self._file and not self._file.closed:
            self._file.close()
            if self._draft:
                self._draft.unlink(missing_ok=True)
            elif self.path and self._is_new and not self.size:
                self.path.resolve().unlink(missing_ok=True)
            elif self.path and not (self._unconfirmed or self._is_live):
                origin.note_result(self.path, self._kind)

    def _sync(self) -> None:
        if self._file and stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            with naming(self.name):
                os.fsync(self._file.fileno())

    def state(self) -> State:
        if self.path is None:
            raise CheckpointError(
                "standard output cannot be taken back, so a run to it cannot resume"
            )
        self.publish()
        self._sync()  # the checkpoint must never be ahead of the disk
        size = self.size if self.path.is_file() else 0
        found = checksum(self.path, size, self._rewritten)
        return {"size": size, "checksum": found, "unconfirmed": self._unconfirmed}

    def restore(self, state: State) -> None:
        require_names(self.name, state, ("size", "checksum", "unconfirmed"))
        self.size = state["size"]
        self._unconfirmed = 0 if self.force else state["unconfirmed"]
        found = checksum(Path(self.name), self.size, self._rewritten)
        if found is None:
            raise CheckpointError(f"{self.name} is missing or shorter than at the checkpoint")
        if found != state["checksum"]:
            raise CheckpointError(f"{self.name} has been written over since the checkpoint")


def write_result(file: OutputFile, kind: str, data: bytes, is_live: bool = False) -> None:
    """For an output that is made in one piece."""
    try:
        file.begin(kind, is_live)
        file.append(data)
        file.commit()
    finally:
        file.close()
