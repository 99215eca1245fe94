"""Chooses the reader for a file."""

import os
from pathlib import Path

from renyiflow.errors import FormatError, ParameterError
from renyiflow.formats import sigmf
from renyiflow.formats.datatypes import COMMON_NAMES, Datatype
from renyiflow.formats.npy import NpyRecording
from renyiflow.formats.raw import STANDARD_INPUT, RawRecording
from renyiflow.formats.recording import Recording

# URH counts the bits of I and Q together, so its .complex16s holds 8-bit pairs.
RAW_SUFFIXES = {
    **{f".{name}": name for name in ("cu8", "cs8", "cu16", "cs16", "cf32", "cf64", "f32", "f64")},
    ".cfile": "cf32",
    ".complex": "cf32",
    ".complex16s": "cs8",
    ".complex16u": "cu8",
    ".complex32s": "cs16",
    ".complex32u": "cu16",
}


def open_recording(
    name: str | os.PathLike[str], format: str | None, channels: int | None, iq: bool | None
) -> Recording:
    """Read the header of a file, or of `-` for standard input. `format` makes it raw samples."""
    recording = _choose(Path(name), name == "-", format, channels or 1, iq)
    if channels and channels != recording.channels:
        raise ParameterError(f"{name} has {recording.channels} channel(s), not {channels}")
    if recording.length == 0:
        raise FormatError(f"{recording.name} is empty: it holds no whole sample")
    return recording


def _choose(
    path: Path, is_piped: bool, format: str | None, channels: int, iq: bool | None
) -> Recording:
    suffix = path.suffix.lower()
    if not is_piped:
        if path.name and not path.is_file() and sigmf.pair(path)[0].is_file():
            return sigmf.open_sigmf(path)
        if path.is_dir():
            raise FormatError(f"{path} is a folder, not a recording")
        if not path.stat().st_size and path.is_file():
            raise FormatError(f"{path} is empty")
    if format and suffix in (".wav", ".npy", sigmf.META):
        raise ParameterError(f"{path} states its own format: leave out the format option")
    if format or suffix in RAW_SUFFIXES:
        datatype = Datatype.named(format or RAW_SUFFIXES[suffix])
        return RawRecording.at(STANDARD_INPUT if is_piped else path, datatype, channels)
    if suffix in sigmf.SUFFIXES:
        return sigmf.open_sigmf(path)
    if suffix == ".npy":
        return NpyRecording.at(path)
    if suffix == ".wav":
        from renyiflow.formats.wav import WavRecording  # loads libsndfile

        return WavRecording.at(path, iq)
    name = "standard input" if is_piped else path
    raise FormatError(f"cannot tell the format of {name}: give --format ({COMMON_NAMES})")
