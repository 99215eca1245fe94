"""MATLAB's .mat files, up to version 7, through SciPy."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError
from renyiflow.formats.recording import Reading, Recording

MAX_VALUES = 1 << 28  # in a variable, which is loaded whole
_MOST_BYTES = 1000  # of the file for each sample: more, and the bulk of it is something else
_NUMERIC = re.compile(r"double|single|u?int\d+")
_FACTS = {
    "rate": re.compile(r"fs|sr|rate|samp(le|ling)?_?(rate|freq(uency)?)"),
    "frequency": re.compile(r"fc|cent(er|re)_?freq(uency)?"),
}


@dataclasses.dataclass(kw_only=True)
class MatlabRecording(Recording):
    samples: NDArray[Any]

    def read(self, start: int, count: int) -> Reading:
        for first in range(start, self.length or 0, count):
            yield self.samples[:, first : first + count]


def open_matlab(path: Path, head: bytes) -> Recording | None:
    """The samples are the one long array in the file, whose longer side is time."""
    if not head.startswith(b"MATLAB 5.0") and path.suffix.lower() != ".mat":
        return None
    from scipy import io

    try:
        found = io.whosmat(path, appendmat=False)
        sizes = {name: math.prod(shape) for name, shape, kind in found if _NUMERIC.fullmatch(kind)}
        name = _signal_among(path, sizes)
        wanted = [name, *(each for each in sizes if sizes[each] == 1)]
        values = io.loadmat(path, appendmat=False, variable_names=wanted)
    except FormatError:
        raise
    except Exception as error:  # SciPy raises a dozen kinds for a damaged file
        raise FormatError(f"{path} is not a whole MATLAB file: {error}") from None
    if (samples := values[name]).ndim != 2:
        raise FormatError(f"{path}: {name} is shaped {samples.shape}, not as channels and time")
    samples = samples.T if len(samples) > samples.shape[1] else samples
    recording = MatlabRecording(
        name=str(path),
        files=[path],
        format=f"MATLAB {samples.dtype.name}",
        channels=len(samples),
        length=samples.shape[1],
        is_iq=samples.dtype.kind == "c",
        reasons=dict.fromkeys(("format", "channels", "length"), f"the variable {name}"),
        samples=np.asarray(samples, samples.dtype.newbyteorder("=")),
    )
    for key, pattern in _FACTS.items():
        for each in wanted[1:]:
            if pattern.fullmatch(each.lower()) and 0 < (value := values[each].real.item()) < 1e15:
                recording.declare(key, float(value), f"the variable {each}")
    return recording


def _signal_among(path: Path, sizes: dict[str, int]) -> str:
    # A vector of times beside the samples is not a rival, nor are a few settings.
    least = max(1, max(sizes.values(), default=0) // 100, path.stat().st_size // _MOST_BYTES)
    long = [name for name, size in sizes.items() if size > least]
    long = [name for name in long if name.lower() not in ("t", "time")] or long
    if len(long) != 1:
        held = f"several arrays ({', '.join(long[:8])})" if long else "no plain array of numbers"
        raise FormatError(
            f"{path} holds {held}: save the samples alone, as save('x.mat', 'x', 'fs')"
        )
    if sizes[long[0]] > MAX_VALUES:
        raise FormatError(f"{path} passes the limit of {MAX_VALUES:,} values in a MATLAB variable")
    return long[0]
