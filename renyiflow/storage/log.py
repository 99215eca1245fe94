"""A log of events that lasts through restarts, kills and logrotate."""

import collections
import contextlib
import io
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from renyiflow.errors import CheckpointError, OverwriteError, naming
from renyiflow.events import Event, as_lines, from_line
from renyiflow.state import State, require_names
from renyiflow.storage import files, origin
from renyiflow.storage.origin import Origin
from renyiflow.storage.output import checksum, write_whole

_LONGEST_LINE = 1 << 16
_MOST_HELD = 4096  # signals
_FAULTS = "clipping", "stuck", "invalid", "gap"


def _first_line(path: Path) -> bytes:
    # A log of renyiflow 0.2 begins with NULs if logrotate has truncated it.
    with naming(path), path.open("rb") as file:
        while (line := file.readline(_LONGEST_LINE)) and not line.strip(b"\0"):
            pass
    return line.lstrip(b"\0")


def is_log(path: Path, of_scan: bool = False) -> bool:
    """Whether a file begins as the log of a monitor does, or as that of a scan."""
    if event := from_line(line := _first_line(path)):
        return ("file" in event) == of_scan
    return not of_scan and line.startswith(b'{"kind": ') and not line.endswith(b"\n")


def _holds_labels(path: Path) -> bool:
    """They may be laid out as events are, but only a detector gives a signal a score."""
    event = from_line(_first_line(path))
    return bool(event and "score" not in event and event["kind"] not in _FAULTS)


def require_replaceable(path: Path, of_scan: bool = False) -> None:
    """Refuse a file that a run on recordings could not make again."""
    if files.holds_data(path):
        if (found := origin.origin_of(path, "events")) is Origin.LIVE:
            raise OverwriteError.of(path, "is a live monitor's log, and cannot be made again")
        may_be_labels = found is Origin.UNKNOWN and not of_scan
        if not is_log(path, of_scan) or (may_be_labels and _holds_labels(path)):
            raise OverwriteError.of(path, f"is not a {'scan' if of_scan else 'monitor'}'s log")
        if found is Origin.OTHER and not of_scan:
            raise OverwriteError.of(path, "has been edited or renamed since it was written")


def _identity(event: Event) -> tuple[Any, ...]:
    """What stays the same if an event is found again. A gap that has grown is news."""
    if band := "id" in event and event.get("band", event.get("band_cycles")):
        return event["kind"], event["channel"], event["start"], event["stop"], *band
    return event["kind"], event["channel"], event["start"], event["kind"] == "gap" and event["stop"]


def _is_same_box(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    """A signal that was measured as a run ended measures a little differently on resuming."""
    if len(one) < 6 or len(other) < 6 or one[:2] != other[:2]:
        return False
    spans = ((*one[at : at + 2], *other[at : at + 2]) for at in (2, 4))
    return all(min(b, d) - max(a, c) > (max(b, d) - min(a, c)) / 2 for a, b, c, d in spans)


class EventLog:
    """A live stream's events are appended. Those of a recording replace an earlier log of one.

    Every write goes to the end of whichever file has the log's name at the time, so the log may
    be renamed or truncated under a running monitor.
    """

    def __init__(self, path: Path, force: bool) -> None:
        self.path, self._force = path, force
        self.kept_to = 0  # the furthest index in the lines written since the checkpoint
        self._is_live = self._is_resumed = False
        self._file: io.FileIO | None = None
        self._draft: Path | None = None  # while an earlier log is still in its place
        self._cut_to: int | None = None  # on resuming, where its unfinished events begin
        self._written = collections.Counter[tuple[Any, ...]]()  # and not yet found again

    def check(self) -> None:
        files.check_writable(self.path)
        if files.holds_data(self.path) and not (self._force or is_log(self.path)):
            raise OverwriteError.of(self.path, "is not a monitor's log")

    def write(self, events: Sequence[Event], is_live: bool) -> None:
        """With no events it only opens the log, so that it can be followed from the start."""
        with naming(self.path):
            file = self._current() if self._file else self._begin(is_live)
            if fresh := [event for event in events if not self._was_written(event)]:
                write_whole(file, as_lines(fresh))
        if is_live and fresh:
            self._publish()

    def _was_written(self, event: Event) -> bool:
        identity = _identity(event)
        if not self._written[identity]:
            identity = next(
                (each for each in self._written if _is_same_box(each, identity)), identity
            )
        if found := self._written[identity]:
            self._written[identity] -= 1
            if found == 1:
                del self._written[identity]
        return bool(found)

    def _begin(self, is_live: bool) -> io.FileIO:
        self._is_live = is_live
        if files.holds_data(self.path):
            if (is_live or self._is_resumed) and is_log(self.path):
                self._cut_back()
            else:
                if not self._force:
                    require_replaceable(self.path)
                self._draft = files.draft_for(self.path)
                self._draft.unlink(missing_ok=True)
        return self._open()

    def _cut_back(self) -> None:
        """Drop the events that a resumed run has opened again, and a line that a kill tore."""
        with self.path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            first = file.seek(max(size - _LONGEST_LINE, 0))
            whole, _, last = file.read().rpartition(b"\n")
            if self._cut_to is not None:
                file.truncate(min(self._cut_to, size))
            elif from_line(last + b"\n"):
                file.write(b"\n")  # an editor may have dropped it
            elif last:
                file.truncate(first + len(whole) + bool(whole))

    def _open(self) -> io.FileIO:
        self._file = io.FileIO(self._draft or self.path, "a")
        if self._is_live:
            origin.note_live(self._draft or self.path)
        else:
            origin.forget(self._draft or self.path)
        return self._file

    def _current(self) -> io.FileIO:
        """The open file or, if that has been renamed, a new one."""
        assert self._file
        with contextlib.suppress(FileNotFoundError):
            if self._draft or os.path.samestat(os.fstat(self._file.fileno()), self.path.stat()):
                return self._file
        self._file.close()
        return self._open()

    def finish(self) -> None:
        """The stream has ended. If it never began, an earlier log stays as it was."""
        if self._file:
            self._publish()
        elif not self.path.exists():
            self.path.touch()

    def _publish(self) -> None:
        if self._draft:
            assert self._file
            self._file.close()  # Windows renames no file that is open
            files.publish(self._draft, self.path)
            self._draft, self._file = None, io.FileIO(self.path, "a")

    def close(self) -> None:
        if self._file:
            self._file.close()
        if self._draft:
            self._draft.unlink(missing_ok=True)
        elif self._file and not self._is_live:
            origin.note_result(self.path, "events")

    def state(self) -> State:
        if self._file:
            self._publish()
            if self.path.is_file():
                with naming(self.path):
                    os.fsync(self._current().fileno())
        has_begun = bool(self._file) or self._is_resumed
        size = self.path.stat().st_size if has_begun and self.path.is_file() else 0
        size = size if self._file or self._cut_to is None else min(size, self._cut_to)
        written = list(self._written.elements())
        if self._is_live and self._file:
            # A live stream has gone past them, but a search may still hold frames that show them.
            written = [each for each in written if len(each) == 6][-_MOST_HELD:]
        return {
            "size": size,
            "checksum": checksum(self.path, size),
            "has_begun": has_begun,
            "is_live": self._is_live,
            "saved_at": time.time(),
            "written": written,
        }

    def restore(self, state: State) -> None:
        """Keep what was logged since, because a live stream will not bring it again."""
        names = "size", "checksum", "has_begun", "is_live", "written", "saved_at"
        require_names(str(self.path), state, names)
        self._is_resumed, self._is_live = state["has_begun"], state["is_live"]
        self._written.update(map(tuple, state["written"]))
        if not self._is_resumed:
            return
        size, stored = state["size"], state["checksum"]
        rotated = self._rotated()
        known = next((p for p in [self.path, *rotated] if checksum(p, size) == stored), None)
        if known is None and not self._is_live:
            raise CheckpointError(f"{self.path} is missing or has changed since the checkpoint")
        for path in rotated:
            if path == known or path.stat().st_mtime >= state["saved_at"]:
                self._read_on(path, size if path == known else 0)
        self._cut_to = self._read_on(self.path, size if known == self.path else 0)

    def _rotated(self) -> list[Path]:
        """The names that logrotate gives by default, with a number or a date."""
        pattern = re.compile(re.escape(self.path.name) + r"[.-][\d_-]+")
        return sorted(path for path in self.path.parent.iterdir() if pattern.fullmatch(path.name))

    def _read_on(self, path: Path, offset: int) -> int | None:
        """Note the events from there. Returns where unfinished or torn lines at its end begin."""
        if not path.is_file():
            return None
        tail = None
        with path.open("rb") as file:
            file.seek(offset)
            for line in file:
                event = from_line(line)
                if event.get("unfinished") if event else not line.endswith(b"\n"):
                    tail = offset if tail is None else tail
                elif event:
                    self._written[_identity(event)] += 1
                    self.kept_to, tail = max(self.kept_to, event["stop"]), None
                offset += len(line)
        return tail
