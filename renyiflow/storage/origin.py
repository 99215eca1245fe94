"""Notes on a file that renyiflow wrote it, and whether a run could write it again.

The note is an extended attribute, so no format has to make room for it. A copy loses it, and some
file systems have none. Such a file is then judged by its contents.
"""

import contextlib
import enum
import os
import sys
from pathlib import Path

NOTHING = "nothing"  # the kind of a file that no sample reached, which any result may replace
_ATTRIBUTE, _LIVE = "user.renyiflow.origin", b"live"


class Origin(enum.Enum):
    UNKNOWN = enum.auto()
    RESULT = enum.auto()  # of the kind asked about, from a recording, and as it was written
    LIVE = enum.auto()  # from a stream that will not come again
    OTHER = enum.auto()  # another kind of result, or one that was since edited or renamed


def origin_of(path: Path, kind: str) -> Origin:
    try:
        note = os.getxattr(path, _ATTRIBUTE)
    except (OSError, AttributeError):
        return Origin.UNKNOWN
    if note in (_result_note(path, kind), _result_note(path, NOTHING)):
        return Origin.RESULT
    return Origin.LIVE if note == _LIVE else Origin.OTHER


def is_noted(path: Path) -> bool:
    return origin_of(path, NOTHING) is not Origin.UNKNOWN


def note_live(path: Path) -> None:
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(path, _ATTRIBUTE, _LIVE)


def forget(path: Path) -> None:
    """For a file that is being added to, whose note a kill would leave out of date."""
    with contextlib.suppress(OSError, AttributeError):
        os.removexattr(path, _ATTRIBUTE)


def note_result(path: Path, kind: str) -> None:
    """Call it after the last write."""
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(path, _ATTRIBUTE, _result_note(path, kind))


def _result_note(path: Path, kind: str) -> bytes:
    # Samples may be another program's input, so only the program that made them may remake them.
    maker, status = sys.argv[0] if kind == "signal" else "", path.stat()
    return os.fsencode(f"{kind} {maker} {path.name} {status.st_size} {status.st_mtime_ns}")
