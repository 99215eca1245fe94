"""FLAC, and the WAV files that are not plain samples, through libsndfile."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import soundfile

from renyiflow.errors import FormatError
from renyiflow.formats.recording import Pairing, Reading, Recording

_UNSTATED = 2**62  # libsndfile gives more than this for a stream that was never finished
_SKIP = 1 << 20


class _Onward(soundfile.SoundFile):  # type: ignore[misc]
    """Spares the seek that soundfile makes after each read, which is slow in FLAC."""

    def seekable(self) -> bool:
        return False


@dataclasses.dataclass(kw_only=True)
class SoundRecording(Recording):
    path: Path
    dtype: str
    can_seek: bool

    @classmethod
    def at(cls, path: Path, iq: bool | None, is_mono: bool) -> Self:
        with _opened(path) as file:
            pairing, length = Pairing.of(path, file.channels, iq, is_mono), file.frames
            can_seek = length < _UNSTATED and soundfile.SoundFile.seekable(file)
            is_counted = length >= _UNSTATED
            if is_counted:
                length = _skip(file, length)
            return cls(
                name=str(path),
                files=[path],
                format=pairing.describe("FLAC" if file.format == "FLAC" else "WAV", file.subtype),
                channels=pairing.channels,
                length=length,
                rate=float(file.samplerate),
                full_scale=None if file.subtype in ("FLOAT", "DOUBLE") else 1.0,
                reasons=pairing.reasons | ({"length": "decoding it all"} if is_counted else {}),
                path=path,
                is_iq=pairing.is_iq,
                dtype="float64" if file.subtype in ("DOUBLE", "PCM_32") else "float32",
                can_seek=can_seek,
            )

    def read(self, start: int, count: int) -> Reading:
        assert self.length is not None
        with _opened(self.path) as file:
            if not self.can_seek:
                _skip(file, start)
            elif 0 < start < self.length:
                file.seek(start)
            for first in range(start, self.length, count):
                wanted = min(count, self.length - first)
                frames = file.read(wanted, self.dtype, always_2d=True)
                if len(frames) < wanted:
                    raise FormatError(
                        f"{self.name} is cut short: it has {first + len(frames):,} "
                        f"of {self.length:,} samples"
                    )
                kind = np.result_type(frames, np.complex64) if self.is_iq else frames.dtype
                yield frames.view(kind).T


def _skip(file: Any, count: int) -> int:
    """Decode and drop up to `count` samples. Returns how many there were."""
    done = 0
    while done < count and (found := len(file.read(min(_SKIP, count - done), "int16"))):
        done += found
    return done


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # Some versions of libsndfile close a descriptor that they refuse, so it must be theirs.
        with path.open("rb") as stream, _Onward(os.dup(stream.fileno())) as file:
            yield file
    except soundfile.LibsndfileError as error:
        kind = "FLAC" if path.suffix.lower() == ".flac" else "WAV"
        raise FormatError(f"{path} is not a readable {kind} file: {error.error_string}") from None
