"""The one argument that every kernel takes: a stretch of time on all channels, and its memory."""

from typing import Any

import numpy as np

from renyiflow import rules
from renyiflow.numerics import group_rules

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
    "window is_tracked": "Index",
    # State, by the names that it has on the CPU
    "history held": "Point*",
    "variances potentials widths latest": "double*",
    "seen skipped slot filled": "Index*",
    "scales": "group_rules::Scale*",
    "overlaps": "group_rules::Overlap*",
    # The default estimator's plan
    "lags": "const int*",
    "slot_count thinning cycle": "Index",
    # The literal recursion's scratch. Rows hold valid samples only, packed to the left.
    "points": "Point*",  # (channels, axes, window + length), the history first
    "sums": "float*",
    "kernel_variances values": "double*",
    "ranks": "int*",  # valid samples up to and including each time, on rows that have invalid ones
    "flags": "int*",
    "counts earlier": "Index*",  # valid samples in this batch, and before it
    "before": "double*",  # the potential before this batch
    "updates": "Update*",  # what each segment does to the potential
    "starts": "double*",  # and the potential that it starts from
    # Output: the entropies at `kept` times from `first_kept`, or else the scaled samples.
    "output": "char*",
    "output_row_length first_kept kept_stride kept": "Index",
}


def fields_of(groups: dict[str, str]) -> dict[str, str]:
    return {name: kind for names, kind in groups.items() for name in names.split()}


def declare(fields: dict[str, str]) -> str:
    return "\n".join(
        ["struct Arguments {", *(f"  {kind} {name};" for name, kind in fields.items()), "};"]
    )


_TYPES = fields_of(_FIELDS)
_SETTINGS = {"settings": rules, "group_settings": group_rules}
DTYPE = np.dtype(
    [(name, "i8") for name in _TYPES]
    + [(name, "f8", len(module.Settings._fields)) for name, module in _SETTINGS.items()]
)
DECLARATION = (
    "struct Update { double keep, add; };  // a potential V becomes keep·V + add\n"
    + declare(_TYPES | {"settings": "rules::Settings", "group_settings": "group_rules::Settings"})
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
