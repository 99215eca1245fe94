"""Files that are known by their first bytes, whatever their name or the format that was given."""

import logging
import re
from pathlib import Path

from renyiflow.errors import FormatError
from renyiflow.formats import file_meta, matlab, sdriq
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import StoredRecording
from renyiflow.formats.recording import Recording

logger = logging.getLogger(__name__)

SUFFIXES = ".mat", ".sdriq"
_UNPACK = "unpack it first"
_CONVERT = "save its samples as .npy, SigMF or raw"
# Each pattern is long enough that samples do not match it by chance.
_REFUSED = {
    rb"(RIFF|RF64|BW64)....WAVE": ("a .wav file", "name it so"),
    rb"\x93NUMPY": ("a .npy file", "name it so"),
    rb"fLaC[\0\x80]\0": ("a .flac file", "name it so"),
    rb"MATLAB 7\.3": ("a MATLAB 7.3 file", "save it again with -v7"),
    rb"\x89HDF\r\n": ("an HDF5 file", _CONVERT),
    rb"TDSm....[hi]\x12\0\0": ("a TDMS file", _CONVERT),
    rb"BLUE(EEEI|IEEE)": ("a MIDAS Blue file", _CONVERT),
    rb"PAR1\x15": ("a Parquet file", _CONVERT),
    rb"ZIQ_[\0\x01]": ("SatDump's ZIQ", _CONVERT),
    rb"OggS\0\x02|ID3[\x02-\x04]\0|FORM....AIF": ("a sound file", "convert it to .wav"),
    rb"PK\x03\x04.\0": ("a zip archive, which .npz and .xlsx files are too", _UNPACK),
    rb"\x1f\x8b\x08[\0\x08]....[\0\x02\x04][\0\x03\xff]": ("a gzip file", _UNPACK),
    rb"\xfd7zXZ\0|BZh\d1AY&SY|7z\xbc\xaf'\x1c|\(\xb5/\xfd": ("a compressed file", _UNPACK),
    rb".{257}ustar": ("a tar archive", _UNPACK),
    rb"\x89PNG\r\n|%PDF-\d": ("a picture or a document", "check what was downloaded"),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch the file with git lfs pull"),
    rb"\s*<(!(?i:doctype)|(?i:html)|\?xml)": ("a web page", "download the recording again"),
}


def open_container(path: Path, format: str | None, check: bool) -> Recording | None:
    """None for bare samples. With `check` off, a format that is given is believed."""
    if format and not check:
        return None
    with path.open("rb") as file:
        head = file.read(512)
    for pattern, (kind, advice) in _REFUSED.items():
        if check and re.match(pattern, head, re.DOTALL):
            raise FormatError(f"{path} begins like {kind}, and not like bare samples: {advice}")
    recording = (
        matlab.open_matlab(path, head)
        or sdriq.open_sdriq(path, head)
        or file_meta.open_file_meta(path, head)
    )
    if recording and format and getattr(recording, "datatype", None) != Datatype.named(format):
        if isinstance(recording, StoredRecording) and recording.is_doubted:
            return None
        logger.warning("%s is %s by its header, which outranks --format", path, recording.format)
    return recording
