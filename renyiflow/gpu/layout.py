"""The one argument that every kernel takes: a stretch of time on all channels, and its memory."""

from typing import Any

import numpy as np

from renyiflow.rules import Settings

# Types that the kernels read as they are, numbered in this order. I/Q is two of one.
PARTS = {
    "u1": "unsigned char", "i1": "signed char", "u2": "unsigned short", "i2": "short",
    "u4": "unsigned", "i4": "int", "u8": "unsigned long long", "i8": "long long",
    "f4": "float", "f8": "double",
}  # fmt: skip

# Every field is eight bytes wide, so that C and NumPy lay them out alike. Strides are in bytes.
_FIELDS = {
    "channels length": "Index",
    "input": "const char*",
    "input_type input_row_stride input_time_stride": "Index",
    "given_steps": "const char*",  # float32, or null
    "steps_row_stride steps_time_stride": "Index",
    "gap window is_tracked is_guarded": "Index",
    # State, as in `estimators.forgetting.config.State`
    "history": "Point*",
    "trackers potentials": "double*",
    "seen skipped": "Index*",
    # Scratch. Rows hold valid samples only, packed to the left.
    "points": "Point*",  # (channels, axes, gap + window + length), the history first
    "steps sums": "float*",
    "variances weights values": "double*",
    "ranks": "int*",  # valid samples up to and including each time, on rows that have invalid ones
    "flags": "int*",
    "counts earlier": "Index*",  # valid samples in this batch, and before it
    "before": "double*",  # the potential before this batch
    "updates": "rules::Update*",  # what each segment does to the potential
    "starts": "double*",  # and the potential that it starts from
    # Output: the entropies at `kept` times from `first_kept`, or else the scaled samples.
    "output": "char*",
    "output_steps": "float*",
    "output_row_length first_kept kept_stride kept": "Index",
}


def fields_of(groups: dict[str, str]) -> dict[str, str]:
    return {name: kind for names, kind in groups.items() for name in names.split()}


def declare(fields: dict[str, str]) -> str:
    return "\n".join(
        ["struct Arguments {", *(f"  {kind} {name};" for name, kind in fields.items()), "};"]
    )


_TYPES = fields_of(_FIELDS)
DTYPE = np.dtype([*((name, "i8") for name in _TYPES), ("settings", "f8", len(Settings._fields))])
DECLARATION = (
    declare(_TYPES | {"settings": "rules::Settings"})
    + "\n#define PART_TYPES "
    + " ".join(f"X({n}, {kind})" for n, kind in enumerate(PARTS.values()))
)


def part_type(dtype: np.dtype[Any]) -> int | None:
    """The kernels' number for this type of sample, if they can read it."""
    name = f"f{dtype.itemsize // 2}" if dtype.kind == "c" else dtype.str[1:].replace("b", "u")
    return list(PARTS).index(name) if name in PARTS and dtype.isnative else None


def readable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that they can."""
    if part_type(native := dtype.newbyteorder("=")) is not None:
        return native
    return np.dtype(complex if dtype.kind == "c" else np.float32 if dtype.itemsize == 2 else float)
