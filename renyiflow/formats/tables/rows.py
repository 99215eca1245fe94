"""A table's rows as numbers, parsed by Arrow a block of lines at a time."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as arrow
from numpy.typing import NDArray
from pyarrow import compute, csv

from renyiflow.errors import FormatError
from renyiflow.formats.tables.cells import COMMENT, MISSING, kind_of, split, squeezed
from renyiflow.formats.tables.columns import Column
from renyiflow.formats.tables.layout import Layout

MAX_LINE = 1 << 16  # characters
_BLOCK = 1 << 20  # characters
_FOOTER = 1000  # characters that the last block takes in, so that a footer is not split
_FOOTER_LINES = 20
_BLANK_LINE = re.compile("\n[ \x1a]*(?=\n)")


class Block(NamedTuple):
    offset: int  # for seek
    line: int  # from 1
    samples: NDArray[Any]
    times: NDArray[Any] | None  # in the column's own unit, or in seconds for dates
    remarks: list[str]  # on lines that were left out


def whole_lines(file: TextIO) -> str:
    text, rest = file.read(_BLOCK), file.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise FormatError(f"a line passes the limit of {MAX_LINE:,} characters")
    return text + rest


def blocks(file: TextIO, layout: Layout, line: int, *, is_timed: bool = False) -> Iterator[Block]:
    """From where the file stands, at `line`. The layout learns of columns that begin late."""
    while (offset := file.tell(), text := whole_lines(file))[1]:
        end, rest = file.tell(), file.read(_FOOTER)
        remarks: list[str] = []
        if len(rest) < _FOOTER:
            text, remarks = _without_ending(text + rest, layout)
        else:
            file.seek(end)
        try:
            yield Block(offset, line, *_values(text, layout, is_timed), remarks)
        except arrow.ArrowInvalid:
            raise FormatError(_first_fault(text.split("\n"), line, layout)) from None
        line += text.count("\n")


def _without_ending(text: str, layout: Layout) -> tuple[str, list[str]]:
    """Less a half-written last line, a footer and empty rows, and what to say of them."""
    *lines, unended = text.split("\n")
    remarks = []
    if unended[:1].isalpha() or _is_whole(unended, lines[-_FOOTER_LINES:], layout):
        lines.append(unended)
    else:
        remarks.append(f"its last line, {unended[:60]!r}, is half written, and is left out")
    footer: list[str] = []
    while lines and len(footer) < _FOOTER_LINES:
        last = COMMENT.sub("", lines[-1]).strip(f"{layout.separator} \t\x1a")
        if last and (re.match(r'["\s]*[-+.]?\d|#', last) or _parses(lines[-1], layout)):
            break
        footer += [last] * bool(last)
        lines.pop()
    if footer:
        remarks.append(f"{len(footer)} last line(s) from {footer[-1][:60]!r} on are left out")
    return "\n".join(lines), remarks


def _is_whole(unended: str, before: list[str], layout: Layout) -> bool:
    """A line cut within its last number still parses, but has fewer decimals than all others."""
    if not re.search(r"\d", COMMENT.sub("", unended)):
        return True
    cells = [(split(line, layout.separator) or [""])[-1] for line in (*before, unended)]
    *others, own = (len(cell.replace(",", ".").partition(".")[2]) for cell in cells)
    is_short = len(others) == _FOOTER_LINES and own < min(others) == max(others)
    return not is_short and _parses(unended, layout)


def _parses(text: str, layout: Layout) -> bool:
    try:
        _values(text, layout, is_timed=True)
    except arrow.ArrowInvalid:
        return False
    return True


def _cells(text: str, layout: Layout) -> list[Any]:
    """Each column's, as text that is null where a sample is missing."""
    text = squeezed(COMMENT.sub("", text) if "#" in text else text, layout.separator)
    text = _BLANK_LINE.sub("", f"\n{text}\n")[1:]
    # An open quote takes in the lines after it, so one is added for even the last to take in.
    text += layout.separator.join(['""'] * layout.width) + "\n"
    rows = text.count("\n")

    def on_odd_row(row: Any) -> str:
        nonlocal rows
        rows -= 1
        return "error" if row.text.strip(f'{layout.separator} \t"') else "skip"

    names = [str(number) for number in range(layout.width)]
    table = csv.read_csv(
        arrow.BufferReader(text.encode()),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=8 * _BLOCK),
        csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=on_odd_row),
        csv.ConvertOptions(column_types=dict.fromkeys(names, arrow.string()), check_utf8=False),
    )
    if table.num_rows != rows:
        raise arrow.ArrowInvalid("a quote is not closed")
    trimmed = map(compute.ascii_trim_whitespace, table.slice(0, rows - 1).columns)
    missing = arrow.array(MISSING)
    return [compute.if_else(compute.is_in(each, missing), None, each) for each in trimmed]


def _values(text: str, layout: Layout, is_timed: bool) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The samples, and their times if those are wanted."""
    cells = _cells(text, layout)
    if any(cells[each.number].null_count for each in layout.time):
        # Where rows have times, one with nothing in it holds no sample's place.
        is_filled = np.any([each.is_valid().to_numpy() for each in cells], axis=0)
        cells = [each.filter(is_filled) for each in cells]
    for column in list(layout.empty):
        if len(filled := cells[column.number].drop_null()):
            layout.admit(column, filled[0].as_py())
    samples = np.empty((len(layout.channels), len(cells[0])))
    for row, column in zip(samples, layout.channels, strict=True):
        row[:] = _numbers(cells[column.number], column, layout)
    if not (is_timed and layout.time):
        return samples, None
    return samples, np.sum([_numbers(cells[each.number], each, layout) for each in layout.time], 0)


def _numbers(cells: Any, column: Column, layout: Layout) -> Any:
    """Missing ones are NaN, and times are in seconds."""
    if layout.has_decimal_commas and column.kind == "number":
        cells = compute.replace_substring(cells, ".", "?")  # it would separate thousands
    if layout.has_decimal_commas or column.kind != "number":
        cells = compute.replace_substring(cells, ",", ".")
    if column.kind == "number":
        return cells.cast(arrow.float64()).to_numpy()
    if column.kind == "clock":
        cells = compute.binary_join_element_wise("1970-01-01", cells, " ")
    is_zoned = compute.any(compute.match_substring_regex(cells, r":\d.*[-+Z]")).as_py()
    moments = cells.cast(arrow.timestamp("ns", "UTC" if is_zoned else None))
    return moments.cast(arrow.int64()).to_numpy() / 1e9


def _first_fault(lines: list[str], first: int, layout: Layout) -> str:
    """Arrow does not say where it failed, so the lines are halved until one is left."""
    while len(lines) > 1:
        half = len(lines) // 2
        if _parses("\n".join(lines[:half]), layout):
            lines, first = lines[half:], first + half
        else:
            lines = lines[:half]
    cells = split(lines[0], layout.separator)
    where = f"line {first:,}, {lines[0][:60]!r},"
    if lines[0].count('"') % 2:
        return f"{where} has a quote that is not closed on that line"
    if len(cells) != layout.width:
        could_be_split = layout.separator == "," and len(cells) > 1 and "." not in lines[0]
        hint = ": decimal commas would do that" * could_be_split
        return f"{where} has {len(cells)} cell(s) where others have {layout.width}{hint}"
    for column in layout.channels + layout.time:
        if kind_of(cell := cells[column.number]) not in (None, column.kind):
            return f"{where} has {cell[:30]!r} in {column}, which is not a {column.kind}"
    return f"{where} writes its numbers or times unlike the first rows, as with decimal commas"
