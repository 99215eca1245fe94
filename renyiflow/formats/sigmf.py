"""SigMF recordings: a JSON description beside raw samples, in a folder or an archive."""

import contextlib
import datetime
import functools
import json
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from renyiflow.errors import FormatError, RenyiflowError, require_count, require_positive
from renyiflow.events import iso_time
from renyiflow.formats import storage
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import Extent, StoredRecording
from renyiflow.formats.recording import Run
from renyiflow.formats.storage import Blob

logger = logging.getLogger(__name__)

SUFFIXES = META, DATA = ".sigmf-meta", ".sigmf-data"
ARCHIVES = ".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip"
CAPTURE_KEYS = "frequency", "time", "gap", "index"  # the last is the stream's own, after a gap
_BREAK = "renyiflow:break"  # before a capture, an unknown number of samples are missing
_NAMES = "renyiflow:names"  # of the channels
_EXTENSION = {"name": "renyiflow", "version": "1.0.0", "optional": True}
MAX_METADATA_BYTES = 64 << 20
_LAST_INDEX = 2**53  # indices stay exact as floats
_REASONS = {
    "format": "core:datatype",
    "channels": "core:num_channels",
    "rate": "core:sample_rate",
    "frequency": "core:frequency",
    "time": "core:datetime",
    "indices": "core:global_index",
}
_OUR_FIELDS = {
    f"core:{name}"
    for name in (
        "datatype", "description", "num_channels", "recorder", "version", "sample_rate",
        "extensions", "dataset", "metadata_only", "trailing_bytes",
    )
} | {_NAMES}  # fmt: skip
_OUR_CAPTURE_FIELDS = {
    "core:sample_start", "core:frequency", "core:global_index", "core:datetime", _BREAK,
    "core:header_bytes",
}  # fmt: skip
_UNREADABLE = OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError

Fields = dict[str, Any]


def usual_pair(path: Path) -> tuple[Path, Path]:
    """The metadata and data names of a recording that is given by either, or by their stem."""
    stem = path.stem if path.suffix.lower() in SUFFIXES else path.name
    return path.with_name(stem + META), path.with_name(stem + DATA)


def pair(path: Path) -> tuple[Path, Path]:
    """The same, with each suffix in the case that it has on disk. It may list the folder."""

    def find(usual: Path) -> Path:
        if path.suffix.lower() == usual.suffix and path.exists():
            return path
        return usual if usual.exists() else _in_any_case(usual, path.parent.glob("*"))

    meta, data = usual_pair(path)
    return find(meta), find(data)


def _in_any_case(wanted: Path, names: Iterable[Path]) -> Path:
    """The name that differs at most in the case of its suffix, or else the one wanted."""
    return next(
        (each for each in names if each.with_name(each.stem + each.suffix.lower()) == wanted),
        wanted,
    )


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVES)


def metadata_for(dataset: Path) -> Path | None:
    """The metadata of the same stem, if it names this file as its `core:dataset`."""
    metas = map(dataset.with_suffix, (META, META.upper()))
    return next((meta for meta in metas if dataset_of(meta) == dataset), None)


def dataset_of(meta: Path) -> Path | None:
    """The file that readable metadata names as its `core:dataset`."""
    if not meta.is_file():
        return None
    try:
        return meta.with_name(_load(Blob.of(meta))["global"]["core:dataset"])
    except _UNREADABLE:
        return None


class _Contents(NamedTuple):
    """An archive's members by name, with each suffix in lower case, and its metadata by stem."""

    members: dict[PurePosixPath, Blob]
    metas: dict[str, list[PurePosixPath]]


@functools.lru_cache(1)
def _contents_of(archive: storage.Archive) -> _Contents:
    contents = _Contents({}, {})
    for name, blob in archive.members.items():
        is_sigmf = name.suffix.lower() in SUFFIXES
        contents.members[name.with_suffix(name.suffix.lower()) if is_sigmf else name] = blob
        # macOS puts a ._ file beside each real one.
        if name.suffix.lower() == META and name.name[:2] != "._":
            contents.metas.setdefault(name.stem, []).append(name.with_suffix(META))
    return contents


def stems_in(archive: Path) -> list[str]:
    """The names of the recordings in an archive, in the order in which they are stored."""
    return list(_contents_of(storage.archive_at(archive)).metas)


def open_pair(path: Path) -> StoredRecording:
    meta, data = pair(path)

    def find(dataset: str | None) -> Blob:
        found = data.with_name(dataset or data.name)
        if dataset and found.resolve().parent != meta.parent.resolve():
            raise FormatError(f"core:dataset {dataset!r} is a link that leads out of its folder")
        if not found.is_file():
            raise FormatError(f"its samples are missing: there is no file {found}")
        return Blob.of(found)

    recording = _open(str(meta), Blob.of(meta), find)
    recording.files.append(meta)
    return recording


def open_archive(path: Path, stem: str | None = None) -> StoredRecording:
    """`stem` chooses among several recordings."""
    members, metas = _contents_of(storage.archive_at(path))
    if not metas:
        raise FormatError(f"{path} holds no {META} file")
    chosen = metas.get(stem, []) if stem else [name for each in metas.values() for name in each]
    if len(chosen) != 1:
        stems = ", ".join(list(metas)[:8]) + "..." * (len(metas) > 8)
        raise FormatError(f"{path} holds {stems}: choose one, as in {path / next(iter(metas))}")
    (meta,) = chosen

    def find(dataset: str | None) -> Blob:
        name = meta.with_name(dataset) if dataset else meta.with_suffix(DATA)
        if name not in members:
            raise FormatError(f"its samples are missing: there is no file {name}")
        return members[name]

    name = str(path / (stem or ""))
    recording = _open(name, members[meta], find)
    recording.name = name
    return recording


def _load(meta: Blob) -> Any:
    if meta.size > MAX_METADATA_BYTES:
        raise FormatError(f"it passes the limit of {MAX_METADATA_BYTES >> 20} MiB of metadata")
    with meta.open() as file:
        return json.loads(file.read(meta.size))


def _open(name: str, meta: Blob, find: Callable[[str | None], Blob]) -> StoredRecording:
    try:
        return _described(_load(meta), find)
    except KeyError as error:
        raise FormatError(f"{name} has no {error} field") from None
    except RenyiflowError as error:
        raise FormatError(f"{name}: {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FormatError(f"{name} is not SigMF metadata: {error}") from None


def _stated(fields: Fields) -> Fields:
    return {key: value for key, value in fields.items() if value is not None}


def _whole(fields: Fields, key: str, least: int = 0) -> int:
    """JSON does not tell 2 from 2.0. The least is also the default."""
    value = fields.get(key, least)
    is_whole = isinstance(value, float) and value.is_integer()
    return require_count(key, int(value) if is_whole else value, least)


def _described(metadata: Fields, find: Callable[[str | None], Blob]) -> StoredRecording:
    fields = _stated(metadata["global"])
    datatype, channels = (
        Datatype.named(fields["core:datatype"]),
        _whole(fields, "core:num_channels", 1),
    )
    dataset = fields.get("core:dataset")
    if dataset and (dataset == ".." or Path(dataset).name != dataset):
        raise FormatError(f"core:dataset must be a file in the same folder, not {dataset!r}")
    if fields.get("core:metadata_only") is True and not dataset:
        raise FormatError("it comes without samples (core:metadata_only)")
    blob, trailer = find(dataset), _whole(fields, "core:trailing_bytes")

    captures = _placed(metadata.get("captures") or [], _whole(fields, "core:offset"))
    extents = _extents(captures, datatype.size * channels, blob.size - trailer)
    recording = StoredRecording.at(blob, datatype, channels, extents, trailer)
    recording.format = f"SigMF {recording.format}"
    recording.reasons |= _REASONS
    if isinstance(names := fields.get(_NAMES), list) and len(names) == channels:
        recording.names = tuple(map(str, names))
    if "core:sample_rate" in fields:
        with _optional(recording):
            recording.rate = require_positive("core:sample_rate", fields["core:sample_rate"])
    assert recording.length is not None
    if captures and captures[-1][0] > recording.length:
        logger.warning("%s is cut short: it ends before its last capture begins", recording.name)
    _follow([each for each in captures if each[0] < recording.length], recording)
    return recording


def _placed(captures: list[Fields], offset: int) -> list[tuple[int, Fields]]:
    """Each capture with its position in the file, in order."""
    placed = [(_whole(each, "core:sample_start"), each) for each in map(_stated, captures)]
    placed.sort(key=lambda entry: entry[0])
    # The specification counts captures from core:offset, but many writers count from 0.
    if placed and placed[0][0] >= offset:
        return [(start - offset, capture) for start, capture in placed]
    return placed


def _extents(captures: list[tuple[int, Fields]], frame: int, end: int) -> list[Extent]:
    """The samples between headers, as far as a file of `end` bytes reaches."""
    extents, skipped = [Extent(0, 0)], 0
    for position, capture in captures:
        if (header := _whole(capture, "core:header_bytes")) and position * frame + skipped <= end:
            skipped += header
            extents.append(Extent(position, position * frame + skipped))
    return extents


def _follow(captures: list[tuple[int, Fields]], recording: StoredRecording) -> None:
    """Give the recording the runs and tags of its captures."""
    lead = 0  # of the recorder's count over the position
    for position, capture in captures:
        index = recording.index_of(position)
        if "core:global_index" in capture:
            lost = _whole(capture, "core:global_index") - position - lead
            lead += lost
            if not position:
                # A count that is too large to keep is the time in ticks, which matters little.
                index = lost if 0 <= lost < _LAST_INDEX // 2 else 0
                recording.runs = [Run(0, index)]
            elif lost:
                # A count that went back was restarted, after a pause of unknown length.
                is_known = 0 < lost < _LAST_INDEX - index
                index += lost * is_known
                recording.runs.append(Run(position, index))
                recording.tags.append((index, "gap", lost if is_known else None))
        if capture.get(_BREAK) is True:
            recording.tags.append((index, "gap", None))
        for key, field, read in (
            ("frequency", "frequency", _frequency),
            ("time", "datetime", _seconds),
        ):
            if f"core:{field}" in capture:
                with _optional(recording):
                    recording.tags.append((index, key, read(capture[f"core:{field}"])))


@contextlib.contextmanager
def _optional(recording: StoredRecording) -> Iterator[None]:
    """The samples can be read without this field."""
    try:
        yield
    except RenyiflowError as error:
        if not recording.reasons.get("left out"):
            logger.warning("%s: %s, so it is left out", recording.name, error)
        recording.reasons["left out"] = str(error)


def _frequency(value: Any) -> float:
    try:
        if math.isfinite(hertz := float(value)):
            return hertz
    except (TypeError, ValueError):
        pass
    raise FormatError(f"core:frequency must be a finite number, not {value!r}")


def _seconds(text: Any) -> float:
    try:
        moment = datetime.datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise FormatError(f"core:datetime must be an ISO 8601 time, not {text!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def metadata(
    datatype: Datatype,
    channels: int,
    rate: float | None,
    description: str,
    tags: Iterable[tuple[int, str, Any]],
    names: Iterable[str] | None = None,
) -> Fields:
    """What a .sigmf-meta file holds. Each tag, which has one of CAPTURE_KEYS, starts a capture."""
    fields: Fields = {
        "core:datatype": datatype.name,
        "core:description": description,
        "core:num_channels": channels,
        "core:recorder": "renyiflow",
        "core:version": "1.2.0",
    } | ({"core:sample_rate": rate} if rate else {})
    if names:
        fields |= {_NAMES: list(names), "core:extensions": [_EXTENSION]}
    captures: list[dict[str, Any]] = [{"core:sample_start": 0}]
    for index, key, value in tags:
        if index > captures[-1]["core:sample_start"]:
            carried = {
                name: held for name, held in captures[-1].items() if name == "core:frequency"
            }
            if "core:global_index" in (last := captures[-1]):
                # To other readers, leaving it out would mean that the count has gone back.
                carried["core:global_index"] = (
                    last["core:global_index"] + index - last["core:sample_start"]
                )
            captures.append({"core:sample_start": index} | carried)
        if key == "frequency":
            captures[-1]["core:frequency"] = float(value)
        elif key == "index":
            captures[-1]["core:global_index"] = int(value)
        elif key == "gap" and value is None:
            captures[-1][_BREAK], fields["core:extensions"] = True, [_EXTENSION]
        elif key == "time" and (text := iso_time(value)):
            captures[-1]["core:datetime"] = text
    return {"global": fields, "captures": captures, "annotations": []}


def as_text(metadata: Fields) -> bytes:
    return (json.dumps(metadata, indent=2) + "\n").encode()


def as_written_by_us(meta: Path) -> Fields | None:
    """The metadata, if it has only the fields that renyiflow writes and only its annotations."""
    try:
        found: Fields = _load(Blob.of(meta))
        fields, captures = found["global"], found["captures"]
        is_ours = (
            fields["core:recorder"] == "renyiflow"
            and fields.keys() <= _OUR_FIELDS
            and all(capture.keys() <= _OUR_CAPTURE_FIELDS for capture in captures)
            and all(map(is_our_annotation, found["annotations"]))
        )
    except _UNREADABLE:
        return None
    return found if is_ours else None


def is_our_annotation(annotation: Fields) -> bool:
    return annotation.get("core:generator") == "renyiflow"
