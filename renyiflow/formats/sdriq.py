"""SDRangel's .sdriq: a header of 32 bytes, and then I/Q integers."""

import dataclasses
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import Extent, StoredRecording
from renyiflow.formats.storage import Blob

_HEADER = struct.Struct("<IQQI4xI")  # rate, frequency, time, bits in a part, and a checksum
_IN_MILLISECONDS = 1e11  # early versions counted seconds


@dataclasses.dataclass(kw_only=True)
class _Padded24(StoredRecording):
    """24-bit values in 32-bit words."""

    def _decode(self, data: NDArray[np.uint8]) -> Any:
        return super()._decode(data) * 256


def open_sdriq(path: Path, head: bytes) -> StoredRecording | None:
    rate, hertz, moment, bits, checksum = _HEADER.unpack_from(head.ljust(_HEADER.size))
    if bits not in (16, 24) or checksum != zlib.crc32(head[: _HEADER.size - 4]):
        if path.suffix.lower() == ".sdriq":
            raise FormatError(
                f"{path} has a damaged or very old header: mend it with SDRangel's rescuesdriq"
            )
        return None
    kind, format = (_Padded24, "cs32") if bits == 24 else (StoredRecording, "cs16")
    recording = kind.at(Blob.of(path), Datatype.named(format), 1, [Extent(0, _HEADER.size)])
    recording.format, recording.is_doubted = f"SDRangel {bits}-bit (I/Q)", False
    recording.reasons |= dict.fromkeys(("format", "channels"), "the header")
    seconds = moment / 1000 if moment > _IN_MILLISECONDS else moment
    for key, value in {"rate": rate, "frequency": hertz, "time": seconds}.items():
        if value:
            recording.declare(key, float(value), "the header")
    return recording
