"""Where bytes are kept: in a file, or in a member of an archive that is read in place."""

import contextlib
import contextvars
import dataclasses
import functools
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Self

from renyiflow.errors import FormatError, naming

MAX_MEMBERS = 10_000
_MOST_READERS = 4


@dataclasses.dataclass(frozen=True)
class Blob:
    path: Path
    size: int
    member: tarfile.TarInfo | zipfile.ZipInfo | None = None
    is_compressed: bool = False  # so that seeking costs as much as reading

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path, path.stat().st_size)

    def in_place(self) -> tuple["Blob", int]:
        """A blob that ends in the same bytes, and where they begin. `tarfile` would copy them."""
        member = self.member
        if not isinstance(member, tarfile.TarInfo) or self.is_compressed or member.issparse():
            return self, 0
        return Blob(self.path, member.offset_data + self.size), member.offset_data

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """As a binary file."""
        if self.member is None:
            with naming(self.path), self.path.open("rb") as file:
                yield file
            return
        with contextlib.ExitStack() as resources:
            if (archive := archive_at(self.path)) is not _kept.get():
                resources.callback(archive.close)
            yield resources.enter_context(archive.open(self.member))


class Archive:
    """A tar or zip file, which stays open between one member and the next.

    To go back in a compressed tar is to decompress it from the start. So several readers are kept,
    and each member is read by the one that has come nearest without passing it. Metadata, format
    checks and samples then cost one pass each, however many recordings there are.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._is_zip = path, path.suffix.lower() == ".zip"
        self._idle: list[Any] = []

    @contextlib.contextmanager
    def _reader(self, offset: int) -> Iterator[Any]:
        def place(reader: Any) -> int:
            return 0 if self._is_zip else int(reader.fileobj.tell())

        damage = tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError
        try:
            with naming(self.path):
                behind = [reader for reader in self._idle if place(reader) <= offset]
                if behind or len(self._idle) >= _MOST_READERS:
                    self._idle.remove(reader := max(behind or self._idle, key=place))
                else:
                    reader = (zipfile.ZipFile if self._is_zip else tarfile.open)(self.path)
                try:
                    yield reader
                finally:
                    self._idle.append(reader)
        except (*damage, NotImplementedError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise FormatError(f"{self.path} is not a whole, readable archive: {cause}") from None

    @contextlib.contextmanager
    def open(self, member: tarfile.TarInfo | zipfile.ZipInfo) -> Iterator[Any]:
        with (
            self._reader(getattr(member, "offset_data", 0)) as reader,
            (reader.open if self._is_zip else reader.extractfile)(member) as file,
        ):
            yield file

    @functools.cached_property
    def members(self) -> dict[PurePosixPath, Blob]:
        """Its regular files. Links are not followed."""
        found, path = {}, self.path
        with contextlib.closing(Archive(path)) as lister, lister._reader(0) as reader:
            for count, entry in enumerate(reader.infolist() if self._is_zip else reader):
                if count == MAX_MEMBERS:
                    raise FormatError(
                        f"{path} passes the limit of {MAX_MEMBERS:,} files in an archive"
                    )
                if self._is_zip and entry.flag_bits & 1:
                    raise FormatError(f"{path} is encrypted")
                if self._is_zip:
                    found[PurePosixPath(entry.filename)] = Blob(path, entry.file_size, entry, True)
                elif entry.isreg():
                    is_compressed = not isinstance(reader.fileobj, io.BufferedReader)
                    found[PurePosixPath(entry.name)] = Blob(path, entry.size, entry, is_compressed)
        return found

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


_kept = contextvars.ContextVar[Archive | None]("kept", default=None)


def archive_at(path: Path) -> Archive:
    kept = _kept.get()
    return kept if kept and kept.path == path else Archive(path)


@contextlib.contextmanager
def keeping_open(path: Path) -> Iterator[None]:
    """While several recordings in one archive are read, so that it is listed and opened once."""
    with contextlib.closing(Archive(path)) as archive:
        token = _kept.set(archive)
        try:
            yield
        finally:
            _kept.reset(token)
