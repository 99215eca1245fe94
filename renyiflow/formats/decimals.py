"""A table of numbers as text. Python's own formatting would take twenty times the estimator."""

import numpy as np

from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.samples import Array

_WIDEST = 32  # characters: a sign, 19 digits, a point, 9 decimals and a separator
_ZERO, _POINT, _MINUS, _COMMA, _NEWLINE, _N, _A = b"0.-,\nna"


def fits(table: Array) -> bool:
    return bool(not np.fmax.reduce(np.abs(table), axis=None) >= 1e18)


def as_csv(table: Array, decimals: list[int]) -> memoryview:
    """The rows of a (columns, rows) table that `fits`, each column with its number of decimals."""
    text = np.empty(table.size * _WIDEST, np.uint8)
    return text[_write_backwards(table, np.array(decimals), text) :].data


def as_exact_csv(labels: list[Array], values: Array) -> memoryview:
    """Rows of labels and (columns, rows) values, each in the fewest digits that read back alike."""
    import pyarrow as arrow  # slow to load
    from pyarrow import compute

    kind = {"b": np.uint8, "i": np.int64, "u": np.uint64}.get(values.dtype.kind, float)
    numbers = values.T.ravel().astype(np.float32 if values.dtype == np.float32 else kind)
    cells = arrow.FixedSizeListArray.from_arrays(arrow.array(numbers).cast("str"), len(values))
    columns = [arrow.array(each.round(9)).cast("str") for each in labels]
    columns.append(compute.binary_join(cells.cast(arrow.list_(arrow.string())), ","))
    rows = compute.binary_join_element_wise(*columns, ",")
    lines = compute.binary_join_element_wise(rows, "", "\n")
    return memoryview(lines.buffers()[2])[: compute.sum(compute.binary_length(lines)).as_py()]


@inlined
def _put_digits(text: Array, end: int, number: int, least: int) -> int:
    stop, rest, ten = end - least, np.uint64(number), np.uint64(10)
    while rest or end > stop:
        end -= 1
        text[end] = rest % ten + np.uint64(_ZERO)
        rest //= ten
    return end


@kernel
def _write_backwards(table: Array, decimals: Array, text: Array) -> int:
    """From the last character to the first, the order in which digits come. Returns the first."""
    end = len(text)
    for row in range(table.shape[1] - 1, -1, -1):
        for column in range(len(table) - 1, -1, -1):
            end -= 1
            text[end] = _NEWLINE if column == len(table) - 1 else _COMMA
            if np.isnan(table[column, row]):
                end -= 3
                text[end], text[end + 1], text[end + 2] = _N, _A, _N
                continue
            size, unit = abs(table[column, row]), 10 ** decimals[column]
            whole = int(size)
            fraction = int(np.rint((size - whole) * unit))
            if fraction == unit:
                whole, fraction = whole + 1, 0
            if decimals[column]:
                end = _put_digits(text, end, fraction, decimals[column]) - 1
                text[end] = _POINT
            end = _put_digits(text, end, whole, 1)
            if table[column, row] < 0:
                end -= 1
                text[end] = _MINUS
    return end
