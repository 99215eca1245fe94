"""NumPy's .npy files, shaped (time,) or (channels, time)."""

import dataclasses
import io
from pathlib import Path
from typing import Any, Self

import numpy as np

from renyiflow.errors import FormatError
from renyiflow.formats.recording import Reading, Recording

_SHORT = 64  # rows this short give no estimate, so many of them are more likely columns


@dataclasses.dataclass(kw_only=True)
class NpyRecording(Recording):
    @classmethod
    def at(cls, path: Path) -> Self:
        try:
            array = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise FormatError(f"{path} is not a whole .npy file of numbers: {error}") from None
        if array.dtype.kind not in "biufc" or array.ndim not in (1, 2):
            raise FormatError(
                f"{path} holds {array.dtype} shaped {array.shape}, "
                "not numbers shaped (time,) or (channels, time)"
            )
        channels, length = np.atleast_2d(array).shape
        if channels > length > 0 and length <= _SHORT:
            raise FormatError(
                f"{path} is shaped {array.shape}, like (time, channels): save its transpose"
            )
        return cls(
            name=str(path),
            files=[path],
            format=f".npy {array.dtype.name}",
            channels=channels,
            is_iq=array.dtype.kind == "c",
            length=length if channels else 0,
            reasons=dict.fromkeys(("format", "channels", "length"), "the header"),
        )

    def read(self, start: int, count: int) -> Reading:
        for first in range(start, self.length or 0, count):
            # Mapped anew each time, or the pages already read would stay resident.
            array = np.atleast_2d(np.lib.format.open_memmap(self.name, "r"))
            yield np.array(array[:, first : first + count], array.dtype.newbyteorder("="))


def header(dtype: np.dtype[Any], channels: int, length: int) -> bytes:
    """For samples written in time order. NumPy pads it to the same size at any length."""
    fields = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "fortran_order": channels > 1,
        "shape": (channels, length) if channels > 1 else (length,),
    }
    text = io.BytesIO()
    np.lib.format.write_array_header_1_0(text, fields)
    return text.getvalue()
