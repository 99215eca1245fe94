"""Chooses the reader for a file, and settles what options, headers and names say, in that order."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from renyiflow.errors import FormatError, ParameterError, require_count, require_positive
from renyiflow.formats import containers, names, plausibility, sigmf, wav
from renyiflow.formats.datatypes import COMMON_NAMES, Datatype
from renyiflow.formats.names import RAW_SUFFIXES, VAGUE_SUFFIXES
from renyiflow.formats.npy import NpyRecording
from renyiflow.formats.raw import STANDARD_INPUT, PipedRecording, StoredRecording
from renyiflow.formats.recording import Recording, require_file
from renyiflow.formats.storage import Blob
from renyiflow.formats.tables.columns import Choices

_SOUNDS = ".wav", ".wave", ".rf64", ".w64", ".flac"
_TEXT = ".txt"  # a table when it is asked for, but more often notes when it is come across
_TABLES = ".csv", ".tsv", ".lvm", _TEXT


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLES


def states_format(path: Path) -> bool:
    """Whether a file of this name describes its own samples, and so takes no `format`."""
    return path.suffix.lower() in (*_SOUNDS, *_TABLES, ".npy", sigmf.META) or sigmf.is_archive(path)


def is_recording(path: str | os.PathLike[str], format: str | None = None) -> bool:
    """Whether to take this file when going through a folder.

    Hidden and .txt files are passed over, and a SigMF pair counts once, as its metadata. That
    is the only file that may be looked into, to see whether it claims this one as its dataset.
    """
    path = Path(path)
    if not path.name or path.name.startswith(".") or path.suffix.lower() == _TEXT:
        return False
    if path.suffix.lower() == sigmf.DATA:
        return not sigmf.pair(path)[0].is_file()  # so that opening it names what is missing
    is_vague = path.suffix.lower() in VAGUE_SUFFIXES
    is_headed = path.suffix.lower() in containers.SUFFIXES
    is_known = (
        is_headed or states_format(path) or names.understand(path).format or (format and is_vague)
    )
    return bool(is_known) and not sigmf.metadata_for(path)


def recordings_among(paths: list[Path], format: str | None) -> list[Path]:
    """The recordings to scan, given the files of one folder.

    A SigMF dataset counts as its metadata, and an archive of several as each `archive/NAME`.
    """
    taken = [path for path in paths if is_recording(path, format)]
    datasets = {sigmf.dataset_of(path) for path in taken if path.suffix.lower() == sigmf.META}
    return [each for path in taken if path not in datasets for each in _recordings_in(path)]


def _recordings_in(path: Path) -> list[Path]:
    if sigmf.is_archive(path) and path.is_file():
        with contextlib.suppress(FormatError, OSError):  # a broken one fails when it is opened
            if len(stems := sigmf.stems_in(path)) > 1:
                return [path / stem for stem in stems]
    return [path]


def open_recording(
    name: str | os.PathLike[str],
    format: str | None = None,
    channels: int | None = None,
    iq: bool | None = None,
    *,
    rate: float | None = None,
    frequency: float | None = None,
    check: bool = True,
    time_column: int | str | None = None,
    columns: Sequence[str] = (),
) -> Recording:
    """Read the header of a file, or of `-` for standard input. The settings are FileSource's."""
    given = {
        key: require_positive(key, value)
        for key, value in {"rate": rate, "frequency": frequency}.items()
        if value is not None
    }
    interleaved = 1 if channels is None else require_count("channels", channels)
    path = Path(name)
    named = names.understand(path)
    recording: Recording | None
    if is_table(path) and path.is_file() and path.stat().st_size and not format:
        from renyiflow.formats import sweeps  # loads Arrow
        from renyiflow.formats.tables.reading import TableRecording

        choices = Choices(time_column, columns)
        recording = sweeps.or_sweeps(TableRecording.at(path, iq, rate is None, choices))
    elif time_column is not None or columns:
        raise ParameterError(f"{name} is not a table, so it has no named or time columns")
    else:
        recording = None if name == "-" else _self_described(path, format, iq)
    if recording is None and name != "-" and path.is_file():
        recording = containers.open_container(path, format, check)
    if recording is None:
        recording = _raw(STANDARD_INPUT if name == "-" else path, format, named, interleaved)
        recording.reasons["channels"] = "--interleaved" if channels else "the default"
    if channels and channels != recording.channels:
        raise ParameterError(f"{name} has {recording.channels} channel(s), not {channels}")
    if iq is not None and iq != recording.is_iq:
        raise ParameterError(
            f"{name} is {recording.format}, which --{'iq' if iq else 'real'} cannot change: "
            "it is for sound files and tables. For raw samples, give --format"
        )
    if recording.length == 0:
        raise FormatError(f"{recording.name} is empty: it holds no whole sample")
    if check and isinstance(recording, StoredRecording) and recording.is_doubted:
        plausibility.check(recording)

    for key, value in named.facts.items():
        if not (recording.rate if key == "rate" else recording.values_of(key)):
            recording.declare(key, value, named.reason)
    for key, value in given.items():
        recording.declare(key, value, f"--{key}")
    return recording


def _self_described(path: Path, format: str | None, iq: bool | None) -> Recording | None:
    """None for raw samples."""
    if path.name and not path.is_file():
        if sigmf.pair(path)[0].is_file():
            return sigmf.open_pair(path)
        if sigmf.is_archive(path.parent) and path.parent.is_file():
            return sigmf.open_archive(path.parent, path.name)
        for archive in (path.with_name(path.name + suffix) for suffix in sigmf.ARCHIVES):
            if archive.is_file():
                return sigmf.open_archive(archive)
    if path.is_dir():
        raise FormatError(f"{path} is a folder, not a recording")
    if not path.stat().st_size and path.is_file():
        raise FormatError(f"{path} is empty")
    suffix = path.suffix.lower()
    if suffix == sigmf.DATA and not format and not (missing := sigmf.pair(path)[0]).is_file():
        raise FormatError(f"{path} has no metadata: there is no file {missing}. Or give --format")
    if not states_format(path):
        meta = None if format else path if suffix == sigmf.DATA else sigmf.metadata_for(path)
        # The events of an earlier run are its output, and must not change how this one reads.
        if meta and names.understand(path).format and sigmf.as_written_by_us(meta):
            return None
        return sigmf.open_pair(meta) if meta else None

    if format:
        raise ParameterError(f"{path} states its own format: leave out the format option")
    require_file(path)
    if suffix in _SOUNDS:
        return wav.open_sound(path, iq)
    if suffix == ".npy":
        return NpyRecording.at(path)
    return sigmf.open_pair(path) if suffix == sigmf.META else sigmf.open_archive(path)


def _raw(file: Path | int, format: str | None, named: names.Named, channels: int) -> Recording:
    if not (format or named.format):
        name = "standard input" if file == STANDARD_INPUT else file
        raise FormatError(f"cannot tell the format of {name}: give --format ({COMMON_NAMES})")
    datatype = Datatype.named(format or named.format)
    recording: Recording
    if isinstance(file, Path) and not (file.is_fifo() or file.is_char_device()):
        recording = StoredRecording.at(Blob.of(file), datatype, channels)
    else:
        recording = PipedRecording.at(file, datatype, channels)
    is_extension = RAW_SUFFIXES.get(Path(recording.name).suffix.lower()) == named.format
    reason = "the extension" if is_extension else named.reason
    recording.reasons["format"] = "--format" if format else reason
    return recording
