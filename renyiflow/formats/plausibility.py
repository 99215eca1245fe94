"""Notices when stored bytes plainly contradict the format that they are said to have.

Each test looks for a pattern that misreading produces and that real signals, however loud, quiet,
clipped or broken, do not. What is merely odd passes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import StoredRecording

Bytes = NDArray[np.uint8]

_WINDOWS, _WINDOW_BYTES, _FEWEST_BYTES = 5, 1 << 15, 1 << 10
_INTEGERS = {"u8": "u1", "s8": "i1", "s16": "<i2", "u16": "<u2", "i16_be": ">i2"}
_FLOATS = {"f32": "<f4", "f64": "<f8", "f32_be": ">f4", "f64_be": ">f8"}


def check(recording: StoredRecording) -> None:
    windows = _windows(recording)
    if not windows:
        return
    datatype = recording.datatype
    if all(map(_is_text, windows)):
        raise FormatError(
            f"{recording.name} is text, such as a web page or a table, and not {datatype.name} "
            "samples: download it again, name it .csv, or give --no-check to read it as it is"
        )
    if finding := _contradiction(windows, datatype, recording.channels):
        symptom, likely = finding
        advice = f"is more likely {'c' * datatype.is_complex}{likely}"
        raise FormatError(
            f"{recording.name} does not look like {datatype.name}: {symptom}. It {advice}: "
            "give that as --format, or --no-check to read it as it is"
        )


def _windows(recording: StoredRecording) -> list[Bytes]:
    """Stretches from all over the file, each of whole samples and of whole 16-byte words."""
    length = recording.length or 0
    count = min(_WINDOW_BYTES // recording.frame, length) // 16 * 16
    if count * recording.frame < _FEWEST_BYTES:
        return []
    spread = 0 if recording.blob.is_compressed else length - count
    firsts = {spread * step // (_WINDOWS - 1) // 16 * 16 for step in range(_WINDOWS)}
    with recording.blob.open() as file:
        return [recording.fetch(file, first, first + count) for first in sorted(firsts)]


def _is_text(data: Bytes) -> bool:
    """Samples that keep to the letters' range would not also have their spaces and line ends."""
    text = data.tobytes()
    is_plain = (data >= 32) & (data < 127) | np.isin(data, [*b"\t\n\r"])
    has_words = text.count(b" ") + text.count(b",") + text.count(b"\n") > len(text) / 50
    controls = np.count_nonzero(data < 32) - sum(map(text.count, b"\t\n\r"))
    return bool(has_words and is_plain.mean() > 0.9 and not controls and len({*text}) > 10)


def _contradiction(
    windows: list[Bytes], datatype: Datatype, channels: int
) -> tuple[str, str] | None:
    """The symptom, and the likely format of a part."""
    part, lanes = datatype.part, channels * (1 + datatype.is_complex)
    if part.kind == "f":
        if all(_has_other_width(data, part) for data in windows):
            likely = f"f{96 - 8 * part.itemsize}" + "_be" * (">" in part.str)
            return "its bits have the pattern of floats of another width", likely
        wild = [data for data in windows if _is_wild(data, part, lanes)]
        if 2 * len(wild) > sum(map(np.any, windows)):
            return "as floats, its values leap between tiny and huge", _likeliest(wild)
        return None
    if channels > 1:  # channels may differ as much as the bytes of a wider number do
        return None
    if all(map(_holds_floats, windows)):
        return "its bytes have the pattern of floats", "f32"
    if datatype.is_complex and part.itemsize == 1 and all(map(_holds_wider_integers, windows)):
        return "every other byte looks like the top of a 16-bit number", "s16"
    if part.itemsize <= 2:
        other = np.dtype(part.str.translate(str.maketrans("iu", "ui")))
        said, otherwise = (
            any(_wraps(data.view(each), lanes) for data in windows) for each in (part, other)
        )
        if said and not otherwise:
            likely = f"{other.kind.replace('i', 's')}{8 * part.itemsize}"
            return "its values wrap round between the extremes", likely + "_be" * (">" in part.str)
    return None


def _has_other_width(data: Bytes, part: np.dtype[Any]) -> bool:
    """A double's lower half holds the end of its mantissa, which is random or mostly zeros."""
    words = data.view(part.str[0] + "u8")
    upper, lower = (each[words > 0].astype(np.uint32) for each in (words >> 32, words))
    if len({*upper[:999].tolist()}) < 32:
        return False
    if part.itemsize == 8:  # two floats would both be of an ordinary size
        return bool(lower.all()) and _is_tame(lower, "=f4") and _is_tame(upper, "=f4")
    # A double that was a float keeps three bits there.
    return (
        len({*lower.tolist()}) > 4
        and not (lower << 3).any()
        and _is_tame(words, part.str[0] + "f8")
    )


def _is_wild(data: Bytes, part: np.dtype[Any], lanes: int) -> bool:
    """Whether nearby values often lie half the range of exponents apart."""
    limits = np.finfo(part)
    words = data.view(part.str.replace("f", "u")).reshape(-1, lanes)
    sizes = words & np.iinfo(words.dtype).max // 2  # without the sign
    exponents = (sizes // 2**limits.nmant).astype(np.int32)
    for lag in 1, 7, 61:  # an oversampled signal changes little from one sample to the next
        leaps = (abs(exponents[lag:] - exponents[:-lag]) > limits.maxexp) & (
            np.minimum(sizes[lag:], sizes[:-lag]) > 0
        )
        # NaN, infinity and an instrument's mark for overload come in only a few patterns.
        peaks = np.unique(np.maximum(sizes[lag:], sizes[:-lag])[leaps])
        if leaps.sum() > 0.1 * leaps.size and len(peaks) >= 6:
            return True
    return False


def _wraps(values: NDArray[Any], lanes: int) -> bool:
    """Whether a bell has been cut at its peak, with each half moved to an end of the range."""
    limits, wide = np.iinfo(values.dtype), values.astype(np.int32)
    span = limits.max - limits.min
    depth = np.minimum(wide - limits.min, limits.max - wide)  # from the nearer end
    is_high = wide > limits.min + span // 2
    if np.mean(depth > 3 * span // 8) > 0.02 or np.mean(is_high[lanes:] != is_high[:-lanes]) < 0.05:
        return False
    low, high = (np.unique(depth[side], return_counts=True)[1] for side in (~is_high, is_high))
    if min(len(low), len(high)) < 3:
        return False
    # A bell would run smoothly from one end into the other. Clipping leaves a pile, or a dip.
    for (end, second, third), other_end in (low[:3], high[0]), (high[:3], low[0]):
        is_pile = end * third > 1.3 * (second + 3 * np.sqrt(second)) ** 2
        if is_pile or end + 4 * np.sqrt(end) < min(second, other_end):
            return False
    # A loud square wave peaks short of the ends.
    bands = np.bincount(depth // max(1, int(np.median(depth)) // 2), minlength=4)
    return bool(bands[0] >= max(0.9 * bands[1], bands[2], 1.3 * bands[3]))


def _is_flat(data: Bytes) -> bool:
    """As the low bytes of wider numbers are."""
    counts = np.bincount(data >> 4, minlength=16)
    return bool(counts.max() < 2 * counts.min())


def _is_tame(data: NDArray[Any], part: str) -> bool:
    with np.errstate(invalid="ignore"):
        sizes = abs(data.view(part))
        return bool(sizes.size and np.mean((sizes == 0) | ((sizes > 1e-9) & (sizes < 1e6))) > 0.99)


def _holds_floats(data: Bytes) -> bool:
    """Even bytes in the mantissa, and in the exponent a thinning tail of small values."""
    if not (_is_tame(data, "<f4") and _is_flat(data[0::4]) and _is_flat(data[1::4])):
        return False
    return len(np.unique(data[3::4] & 0x7F)) >= 3


def _holds_wider_integers(data: Bytes) -> bool:
    low, high = data[0::2].view(np.int8), data[1::2].view(np.int8)
    if not 0.2 < np.mean(high < 0) < 0.8 or len(np.unique(low)) < 8:
        return False
    is_extended = np.mean(high == low >> 7) > 0.99
    return bool(is_extended or (_is_flat(data[0::2]) and high.std() < 24))


def _likeliest(windows: list[Bytes]) -> str:
    """The format in which the data would compress best."""
    data = np.concatenate(windows)
    for name, part in _FLOATS.items():
        if _is_tame(data, part):
            return name

    def bits_per_byte(name: str) -> float:
        # In short stretches, so that a burst does not hide the quiet around it.
        values = data[: len(data) // 256 * 256].view(_INTEGERS[name]).reshape(-1, 64, 2)
        steps = np.diff(values.astype(float), axis=1)
        gaussian_bits = np.log2(math.tau * math.e * (steps.var(axis=1) / 2 + 1 / 12)) / 2
        return min(float(gaussian_bits.mean()) / values.itemsize, 8)

    return min(_INTEGERS, key=bits_per_byte)
