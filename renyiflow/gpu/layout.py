"""The records that Python and the kernels share, each declared once for both."""

from typing import Any

import numpy as np

from renyiflow.devices import is_on_gpu
from renyiflow.numerics.group_rules import Overlap, Scale, Settings

_NUMBERS = {"double": "f8", "float": "f4", "int": "i4"}


class Struct:
    """Fields are given in groups of one C type. Any other type is an `Index` or a pointer."""

    def __init__(
        self, name: str, groups: dict[str, "str | Struct"], **lengths: int | tuple[int, int]
    ) -> None:
        kinds = {field: kind for fields, kind in groups.items() for field in fields.split()}
        self.name = name
        self.dtype: np.dtype[Any] = np.dtype(
            [(field, _dtype(kind), lengths.get(field, ())) for field, kind in kinds.items()],
            align=True,
        )
        sizes = {
            field: "".join(f"[{each}]" for each in np.ravel(length))
            for field, length in lengths.items()
        }
        members = "".join(
            f"  {getattr(kind, 'name', kind)} {field}{sizes.get(field, '')};\n"
            for field, kind in kinds.items()
        )
        self.declaration = f"struct {name} {{\n{members}}};"

    def packed(self, **fields: Any) -> Any:
        """One of them, with device arrays as their addresses and zero in the other fields."""
        record = np.zeros(1, self.dtype)
        fill(record, **fields)
        return record


def _dtype(kind: str | Struct) -> Any:
    return kind.dtype if isinstance(kind, Struct) else _NUMBERS.get(kind, "i8")


def fill(record: Any, **fields: Any) -> None:
    for name, value in fields.items():
        record[name] = value if type(value) is int or not is_on_gpu(value) else value.data.ptr


# One channel's state in one stage. Each kind of stage uses the fields that it needs.
RECORD = Struct(
    "Record",
    {"seen head reading scale overlap width variance potential": "double"},
    scale=(2, len(Scale._fields)),  # and the width, for each of up to two dimensions
    width=2,
    overlap=len(Overlap._fields),
)
ATTEMPT = Struct("Attempt", {"valid_in_lead valid is_wrong": "int"})  # at a piece of time
STAGE = Struct(
    "Stage",
    {
        "settings": "double",
        "narrow_settings": "float",
        "records": "Record*",
        "points": "Point*",
        "began ended": "Record*",  # these and the next are for each piece of time
        "piece_points": "Point*",
    },
    settings=len(Settings._fields),
    narrow_settings=len(Settings._fields),
)
ARGUMENTS = Struct(
    "Arguments",
    {
        "channels length": "Index",
        "input given_steps": "const char*",  # the steps are float32, or null
        "input_row_stride steps_row_stride steps_time_stride": "Index",  # in bytes
        "input_time_stride": "int",
        "stages": STAGE,  # a scaler, an estimator, or one and then the other
        "lags": "const int*",
        "references": "const Point*",  # a divergence's, with a row for each channel or one for all
        "reference_facts": "const double*",  # each row's width and logarithm
        "reference_rows": "Index",
        "pieces piece_length lead round": "Index",
        "attempts": "Attempt*",
        "output": "char*",  # for `kept` times from `first_kept`
        "output_row_length": "Index",
        "first_kept kept_stride kept": "int",
    },
    stages=2,
)


def _place(field: str, of_scale: str = Scale._fields[0]) -> int:
    assert RECORD.dtype.fields
    return RECORD.dtype.fields[field][1] // 8 + Scale._fields.index(of_scale)


# When two records are compared, positions are measured in deviations, and the rest by their size.
_POSITIONS = sum(1 << _place("scale", name) for name in Scale._fields if name[-2:] in ("_x", "_y"))
_POSITIONS |= _POSITIONS << len(Scale._fields)
DECLARATION = "\n".join(
    [
        *(struct.declaration for struct in (RECORD, ATTEMPT, STAGE, ARGUMENTS)),
        f"enum {{ FIRST_COMPARED = {_place('scale')}, POSITION_FIELDS = {_POSITIONS}, "
        f"DEVIATION_FIELD = {_place('scale', 'deviation')}, "
        f"SCALE_FIELDS = {len(Scale._fields)} }};",
    ]
)
