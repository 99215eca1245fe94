"""Whole-file operations that leave either the old file or the new one, and keep other runs out."""

import contextlib
import errno
import itertools
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from renyiflow.errors import InUseError, naming

IS_WINDOWS = sys.platform == "win32"  # where an open file cannot be renamed or deleted
_LONGEST_NAME = 200  # bytes of a hidden file's name, which leaves room for its suffix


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


def holds_data(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def first_line(path: Path, limit: int = 1 << 16) -> bytes:
    with naming(path), path.open("rb") as file:
        return file.readline(limit)


def _hidden(path: Path, suffix: str) -> Path:
    target = path.resolve()  # a link stays a link
    return target.with_name(f".{os.fsdecode(os.fsencode(target.name)[:_LONGEST_NAME])}.{suffix}")


def draft_for(path: Path) -> Path:
    return _hidden(path, "part")


def publish(draft: Path, path: Path) -> None:
    """Put a draft in the file's place, in one step and with its permissions."""
    with contextlib.suppress(OSError):
        shutil.copymode(path, draft)
    draft.replace(path.resolve())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that a kill or a full disk at any moment leaves a whole one."""
    if path.exists() and not path.is_file():
        with naming(path), path.open("wb") as device:
            yield device
        return
    draft = draft_for(path)
    try:
        with naming(path), draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def numbered(paths: Sequence[Path]) -> list[Path]:
    """The first free names of the form h.1.csv, with one number for them all."""
    for number in itertools.count(1):
        names = [path.with_name(f"{path.stem}.{number}{path.suffix}") for path in paths]
        if not any(map(os.path.lexists, names)):
            break
    return names


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Refuse a second run on this file. The system frees the lock if the process dies.

    The lock is on a hidden file beside it, because the file itself may be replaced or rotated.
    """
    if path.exists() and not path.is_file():
        yield  # runs may share a pipe or a device
        return
    is_beside = os.access(path.resolve().parent, os.W_OK)
    holder = _hidden(path, "lock") if is_beside else path
    with naming(path):
        descriptor = os.open(holder, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        try:
            is_ours = _take_lock(descriptor) and os.path.samestat(
                os.fstat(descriptor), holder.stat()
            )
        except FileNotFoundError:
            is_ours = False
        if not is_ours:
            raise InUseError(f"{path} is in use by another run")
        try:
            yield
        finally:
            if is_beside and not IS_WINDOWS:
                holder.unlink(missing_ok=True)
    finally:
        os.close(descriptor)
        if is_beside and IS_WINDOWS:  # which refuses while any run has it open
            with contextlib.suppress(OSError):
                holder.unlink()


def _take_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
