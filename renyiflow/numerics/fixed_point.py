"""Between stored integers and floats of ±1, each way in one pass."""

from typing import Any

import numpy as np

from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array


@kernel
def to_floats(integers: Array, step: Any, offset: Any, out: Array) -> None:
    for at in range(len(out)):
        out[at] = out.dtype.type(integers[at]) * step - offset


@kernel
def to_integers(values: Array, half: Any, offset: Any, out: Array) -> None:
    """`half` is half the range. Values beyond it saturate, and NaN counts as zero."""
    for at in range(len(out)):
        steps = values[at] * half
        steps = min(max(steps, -half), half - type(half)(1)) if steps == steps else type(half)(0)
        out[at] = np.rint(steps) + offset
