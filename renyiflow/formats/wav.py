"""WAV files, through libsndfile."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from renyiflow.errors import FormatError
from renyiflow.formats.recording import Reading, Recording


@dataclasses.dataclass(kw_only=True)
class WavRecording(Recording):
    is_iq: bool
    dtype: str

    @classmethod
    def at(cls, path: Path, iq: bool | None) -> Self:
        """Two channels are I and Q, as SDR programs write them, unless `iq` is False."""
        try:
            with path.open("rb") as file:
                header = soundfile.info(file)
        except soundfile.LibsndfileError as error:
            raise FormatError(f"{path} is not a readable WAV file: {error.error_string}") from None
        is_iq = header.channels == 2 if iq is None else iq
        if is_iq and header.channels % 2:
            raise FormatError(
                f"{path} has {header.channels} channel(s), which do not pair as I and Q"
            )
        meaning = "channels taken as I and Q" if is_iq else "real"
        return cls(
            name=str(path),
            files=[path],
            format=f"WAV {header.subtype} ({meaning})",
            channels=header.channels // 2 if is_iq else header.channels,
            length=header.frames,
            rate=float(header.samplerate),
            is_iq=is_iq,
            dtype="float64" if header.subtype in ("DOUBLE", "PCM_32") else "float32",
        )

    def read(self, start: int, count: int) -> Reading:
        with soundfile.SoundFile(self.files[0]) as file:
            file.seek(start)
            while len(frames := file.read(count, self.dtype, always_2d=True)):
                yield (
                    frames.view(np.result_type(frames, np.complex64)) if self.is_iq else frames
                ).T
