"""A folder of short SigMF recordings that neither fills the disk nor replaces what it holds."""

import datetime
import filecmp
import itertools
import json
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from renyiflow.blocks.sinks.files import SigMFSink
from renyiflow.errors import explain
from renyiflow.events import Event, iso_time
from renyiflow.flowgraphs import Chunk
from renyiflow.formats import sigmf
from renyiflow.formats.annotations import annotation, whole_band

logger = logging.getLogger(__name__)

DEFAULT_LIMIT = 10**9  # bytes
_RESERVE, _RESERVED_SHARE = 1 << 28, 0.1  # the lesser is left free, for the log and the checkpoint
_RECOUNT = 60.0  # seconds, after which a full folder is looked at again


class ClipFolder:
    def __init__(self, path: Path, limit: int) -> None:
        self._path, self._limit = path, limit
        self._used, self._counted_at = 0, 0.0
        self._has_warned = False

    def open(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        self._count()

    def _count(self) -> None:
        with os.scandir(self._path) as entries:
            clips = (entry for entry in entries if entry.name.endswith(sigmf.SUFFIXES))
            self._used = sum(entry.stat().st_size for entry in clips)
        self._counted_at = time.monotonic()

    def save(self, stem: str, parts: Sequence[Chunk], event: Event) -> str | None:
        """Returns the name of the clip's metadata, or None if there was no room for it."""
        try:
            if not (obstacle := self._obstacle(sum(part.samples.nbytes for part in parts))):
                return self._write(stem, parts, event)
        except OSError as error:
            obstacle = explain(error)
        if not self._has_warned:
            logger.warning("clips have stopped, and events go on without them: %s", obstacle)
        self._has_warned = True
        return None

    def _obstacle(self, size: int) -> str | None:
        if self._used + size > self._limit and time.monotonic() > self._counted_at + _RECOUNT:
            self._count()  # some may have been deleted
            self._has_warned &= self._used > self._limit / 2
        if self._used + size > self._limit:
            return f"{self._path} has reached its limit of {self._limit:,} bytes (--clips-limit)"
        disk = shutil.disk_usage(self._path)
        if disk.free - size < min(_RESERVE, _RESERVED_SHARE * disk.total):
            return f"the disk that holds {self._path} is nearly full"
        return None

    def _write(self, stem: str, parts: Sequence[Chunk], event: Event) -> str:
        """Under the first name that is free, or that has this very clip from an earlier run."""
        with tempfile.TemporaryDirectory(prefix=".", dir=self._path) as drafts:
            sink = SigMFSink(Path(drafts, "clip"))
            try:
                for part in parts:
                    sink.write(part)
            finally:
                sink.close()
            ours = sigmf.usual_pair(Path(drafts, "clip"))
            ours[0].write_bytes(_with_annotation(json.loads(ours[0].read_bytes()), parts, event))
            for suffix in itertools.chain([""], map("-{}".format, itertools.count(2))):
                meta, data = names = sigmf.usual_pair(self._path / (stem + suffix))
                if not (meta.exists() or data.exists()):
                    self._used += sum(draft.stat().st_size for draft in ours)
                    ours[1].rename(data)
                    ours[0].rename(meta)
                if not ours[0].exists() or all(map(_is_same, ours, names)):
                    break
        return meta.name


def _with_annotation(metadata: sigmf.Fields, parts: Sequence[Chunk], event: Event) -> bytes:
    def position(index: int) -> int:
        at = round((index + parts[0].delay) / parts[0].decimation)
        return sum(min(max(at - part.start, 0), part.length) for part in parts)

    first = metadata["captures"][0]
    if "core:datetime" in first and (rate := parts[0].stream.source_rate):
        # Its samples show what came a filter's delay before them.
        moment = datetime.datetime.fromisoformat(first["core:datetime"]).timestamp()
        first["core:datetime"] = iso_time(moment - parts[0].delay / rate)
    band = whole_band(
        parts[0].rate, first.get("core:frequency"), parts[0].samples.dtype.kind == "c"
    )
    fields = annotation(event, position(event["start"]), position(event["stop"]), band)
    return sigmf.as_text(metadata | {"annotations": [fields]})


def _is_same(draft: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(draft, other, shallow=False)
