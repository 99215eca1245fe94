"""What a scan has finished, kept so that a second one can skip it."""

import contextlib
import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from renyiflow.errors import FormatError


@dataclasses.dataclass
class Report:
    """What became of one recording."""

    file: str  # within the folder
    samples: int = 0
    seconds: float | None = None
    events: dict[str, int] = dataclasses.field(default_factory=dict)  # a count of each kind
    warnings: list[str] = dataclasses.field(default_factory=list)
    error: str | None = None
    is_skipped: bool = False  # because an earlier scan had done it


def stamps(files: list[str], folder: Path) -> list[list[Any]]:
    """What shows that a recording's files have changed."""
    statuses = ((folder / name).stat() for name in files)
    return [
        [name, each.st_size, each.st_mtime_ns] for name, each in zip(files, statuses, strict=True)
    ]


class Ledger:
    """An SQLite file with a row for each recording, which is there whole or not at all."""

    def __init__(self, path: Path | None, folder: Path, settings: str) -> None:
        self._path, self._folder, self._settings = path, folder, settings

    def __enter__(self) -> Self:
        with self._explaining():
            self._database = sqlite3.connect(self._path or "", timeout=1, isolation_level=None)
            try:
                # The lock is held to the end, so that two scans cannot write one log.
                self._database.executescript(
                    "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS "
                    "scanned (file BLOB PRIMARY KEY, settings, stamps, report, lines BLOB); COMMIT"
                )
            except sqlite3.Error:
                self._database.close()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise FormatError(
                f"{self._path}: {'another scan is using it' if is_busy else error}"
            ) from None

    def _row(self, columns: str, file: str) -> Any:
        with self._explaining():
            query = f"SELECT {columns} FROM scanned WHERE file = ? AND settings = ?"
            return self._database.execute(query, (os.fsencode(file), self._settings)).fetchone()

    def report(self, file: str) -> Report | None:
        """If the file was done with these settings, and is as it was then."""
        if row := self._row("stamps, report", file):
            then, fields = map(json.loads, row)
            with contextlib.suppress(OSError):
                if stamps([name for name, *_ in then], self._folder) == then:
                    return Report(**fields | {"is_skipped": True})
        return None

    def lines(self, file: str) -> bytes:
        return bytes(self._row("lines", file)[0])

    def enter(self, report: Report, stamps: list[list[Any]], lines: bytes) -> None:
        row = os.fsencode(report.file), self._settings, json.dumps(stamps), json.dumps(vars(report))
        with self._explaining():
            self._database.execute("REPLACE INTO scanned VALUES (?, ?, ?, ?, ?)", (*row, lines))
