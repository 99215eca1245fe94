"""Where bytes are kept: in a file, or in a member of an archive that is read in place."""

import contextlib
import dataclasses
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Self

from renyiflow.errors import FormatError, naming

MAX_MEMBERS = 10_000


@dataclasses.dataclass(frozen=True)
class Blob:
    path: Path
    size: int
    member: tarfile.TarInfo | zipfile.ZipInfo | None = None
    is_compressed: bool = False  # so that seeking costs as much as reading

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path, path.stat().st_size)

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """As a binary file."""
        if self.member is None:
            with naming(self.path), self.path.open("rb") as file:
                yield file
            return
        with _archive(self.path) as archive:
            is_zip = isinstance(self.member, zipfile.ZipInfo)
            with (archive.open if is_zip else archive.extractfile)(self.member) as file:
                yield file


def members(path: Path) -> dict[PurePosixPath, Blob]:
    """The regular files in a tar or zip archive. Links are not followed."""
    found = {}
    with _archive(path) as archive:
        is_zip = isinstance(archive, zipfile.ZipFile)
        for count, entry in enumerate(archive.infolist() if is_zip else archive):
            if count == MAX_MEMBERS:
                raise FormatError(f"{path} passes the limit of {MAX_MEMBERS:,} files in an archive")
            if is_zip and entry.flag_bits & 1:
                raise FormatError(f"{path} is encrypted")
            if is_zip:
                found[PurePosixPath(entry.filename)] = Blob(path, entry.file_size, entry, True)
            elif entry.isreg():
                is_compressed = path.suffix.lower() != ".sigmf"
                found[PurePosixPath(entry.name)] = Blob(path, entry.size, entry, is_compressed)
    return found


@contextlib.contextmanager
def _archive(path: Path) -> Iterator[Any]:
    opener: Any = zipfile.ZipFile if path.suffix.lower() == ".zip" else tarfile.open
    damage = tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError
    try:
        with naming(path), opener(path) as archive:
            yield archive
    except (*damage, NotImplementedError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise FormatError(f"{path} is not a whole, readable archive: {cause}") from None
