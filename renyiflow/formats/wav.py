"""WAV and RF64 files as SDR programs write them.

Plain samples are read here, because libsndfile believes a length field that has wrapped or gone
stale, and so drops the rest of a recording without a word.
"""

import contextlib
import dataclasses
import logging
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import Extent, StoredRecording
from renyiflow.formats.recording import Pairing, Recording
from renyiflow.formats.storage import Blob

logger = logging.getLogger(__name__)

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_PLAIN = {  # by encoding and bytes: libsndfile's name, and the part that is decoded
    (_INTEGER, 1): ("PCM_U8", "u1"),
    (_INTEGER, 2): ("PCM_16", "<i2"),
    (_INTEGER, 3): ("PCM_24", "<f4"),
    (_INTEGER, 4): ("PCM_32", "<i4"),
    (_FLOAT, 4): ("FLOAT", "<f4"),
    (_FLOAT, 8): ("DOUBLE", "<f8"),
}
_WRAP = 1 << 32
_MOST_CHUNKS, _CHUNK_BYTES = 256, 4096  # that are looked at
_PROBES, _PROBED = 8, 4096  # stretches, and the samples in each


@dataclasses.dataclass(kw_only=True)
class _Packed24(StoredRecording):
    """Three-byte integers, which float32 holds exactly."""

    @property
    def frame(self) -> int:
        return super().frame * 3 // 4

    def _decode(self, data: NDArray[np.uint8]) -> Any:
        # Words that overlap by a byte, so that each has one sample in its upper three.
        padded = np.concatenate([np.zeros(1, np.uint8), data])
        words = np.ndarray(len(data) // 3, "<i4", padded, strides=3)
        values = np.multiply(words >> 8, 2.0**-23, dtype="<f4")
        return super()._decode(values.view(np.uint8))


@dataclasses.dataclass
class _Riff:
    chunks: dict[bytes, bytes] = dataclasses.field(default_factory=dict)  # how each begins
    offset: int = 0  # of the samples
    stated: int = 0  # their size in bytes, by the header
    size: int = 0  # and in truth
    period: int = 0  # bytes from each data chunk to the next, in a KiwiSDR's file


@dataclasses.dataclass
class _Blocks(Sequence[Extent]):
    """Evenly spaced extents, of which a long recording has too many to list."""

    blocks: int
    samples: int  # in each
    offset: int
    period: int

    def __len__(self) -> int:
        return self.blocks

    def __getitem__(self, index: Any) -> Any:
        if isinstance(numbers := range(self.blocks)[index], range):
            return [self[each] for each in numbers]
        return Extent(numbers * self.samples, self.offset + numbers * self.period)


def open_sound(path: Path, iq: bool | None) -> Recording:
    blob = Blob.of(path)
    with blob.open() as file:
        riff = _parse(file, blob.size)
    recording = _decoded(blob, riff, iq, is_mono=False)
    if iq is None and recording.is_iq and _has_equal_parts(recording):
        recording = _decoded(blob, riff, iq, is_mono=True)
    if riff.size != riff.stated and isinstance(recording, StoredRecording):
        mismatch = f"its header states {riff.stated:,} bytes of samples, but it holds {riff.size:,}"
        recording.reasons["length"] = f"the size of the file: {mismatch}"
        logger.warning("%s: %s, and those are read", blob.path, mismatch)
    if frequency := _tuning(riff.chunks.get(b"auxi", b"")):
        recording.declare("frequency", frequency, "the auxi chunk")
    return recording


def _decoded(blob: Blob, riff: _Riff, iq: bool | None, is_mono: bool) -> Recording:
    if recording := _plain(blob, riff, iq, is_mono):
        return recording
    from renyiflow.formats.sound import SoundRecording  # loads libsndfile

    return SoundRecording.at(blob.path, iq, is_mono)


def _has_equal_parts(recording: Recording) -> bool:
    """Wherever it is sampled, and not only in silence."""
    has_sound = False
    for first in range(0, length := recording.length or 0, max(length // _PROBES, _PROBED)):
        with contextlib.closing(recording.read(first, _PROBED)) as reading:
            samples = np.asarray(next(reading))
        if (samples.real != samples.imag).any():
            return False
        has_sound |= bool(np.ptp(samples.real))
    return has_sound


def _plain(blob: Blob, riff: _Riff, iq: bool | None, is_mono: bool) -> StoredRecording | None:
    fields = riff.chunks.get(b"fmt ", b"")
    if not riff.offset or len(fields) < 16:
        return None
    encoding, stored, rate, _, _, bits = struct.unpack_from("<HHIIHH", fields)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(fields[24:26], "little")
    if (layout := (encoding, -(-bits // 8))) not in _PLAIN:
        return None
    if not stored:
        raise FormatError(f"{blob.path} is not a readable WAV file: it has no channels")
    (subtype, part), pairing = _PLAIN[layout], Pairing.of(blob.path, stored, iq, is_mono)
    recording = (_Packed24 if subtype == "PCM_24" else StoredRecording).at(
        blob,
        Datatype(np.dtype(part), pairing.is_iq),
        pairing.channels,
        [Extent(0, riff.offset)],
        trailer=blob.size - riff.offset - riff.size,
    )
    if riff.period:  # every block of samples has its own chunks before it
        count = riff.stated // recording.frame
        blocks, rest = divmod(blob.size - riff.offset, riff.period)
        recording.extents = _Blocks(blocks + 1, count, riff.offset, riff.period)
        recording.length = blocks * count + min(rest // recording.frame, count)
    recording.format, recording.reasons = pairing.describe("WAV", subtype), pairing.reasons
    recording.rate, recording.is_doubted = float(rate) or None, False
    recording.full_scale = 1.0 if encoding == _INTEGER else None
    return recording


def _parse(file: BinaryIO, end: int) -> _Riff:
    riff, opening, offset = _Riff(), file.read(12), 12
    if opening[:4] not in (b"RIFF", b"RF64", b"BW64") or opening[8:] != b"WAVE":
        return riff
    for _ in range(_MOST_CHUNKS):
        if offset + 8 > end:
            break
        name, size = _chunk_at(file, offset)
        offset += 8
        if name == b"data" and not riff.offset:
            if size == _WRAP - 1 and b"ds64" in riff.chunks:
                size = int.from_bytes(riff.chunks[b"ds64"][8:16], "little")
            riff.offset, riff.stated = offset, size
            if kiwi := riff.chunks.get(b"kiwi"):
                riff.size, riff.period = size, size + len(kiwi) + 16
                break
            riff.size = size = _true_size(file, offset, size, end)
        else:
            riff.chunks.setdefault(name, file.read(min(size, _CHUNK_BYTES)))
        offset += size + size % 2
    return riff


def _chunk_at(file: BinaryIO, offset: int) -> tuple[bytes, int]:
    file.seek(offset)
    return file.read(4), int.from_bytes(file.read(4), "little")


def _true_size(file: BinaryIO, offset: int, stated: int, end: int) -> int:
    """Samples stop where the file ends or more chunks begin, be it a multiple of 4 GiB late."""
    for size in reversed(range(stated, end - offset + 1, _WRAP)):
        if any(_is_trailer(file, offset + size + pad, end) for pad in {0, size % 2}):
            return size
    return end - offset


def _is_trailer(file: BinaryIO, offset: int, end: int) -> bool:
    """Whether what is left is whole chunks, or the tags that music players append."""
    for _ in range(_MOST_CHUNKS):
        if offset >= end:
            return True
        name, size = _chunk_at(file, offset)
        if (name[:3] == b"TAG" and end - offset == 128) or name in (b"ID3\x03", b"ID3\x04"):
            return True
        if not re.fullmatch(rb"[ -~]{4}", name) or offset + 8 + size > end:
            break
        offset += 8 + size + size % 2
    return False


def _tuning(auxi: bytes) -> float:
    """It follows two 16-byte times, except from SDR Console, which writes XML. 0 is unknown."""
    text = auxi.replace(b"\0", b"")
    if b"<?xml" not in text:
        return float(int.from_bytes(auxi[32:36], "little"))
    match = re.search(rb'RadioCenterFreq="(\d{1,15})', text)
    return float(match[1]) if match else 0.0
