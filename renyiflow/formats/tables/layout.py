"""What the first lines of an oscilloscope's or logger's table say about the rest."""

import bisect
import contextlib
import csv
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Sequence

from renyiflow.errors import FormatError
from renyiflow.formats.tables.cells import (
    COMMENT,
    MISSING,
    SPREADSHEET_ERROR,
    Row,
    kind_of,
    split,
    squeezed,
)
from renyiflow.formats.tables.columns import Column, left_out, roles
from renyiflow.formats.tables.marks import has_decimal_commas, refuse_split_decimals

_SEPARATORS = "\t;|, "  # by preference
_UNITS = re.compile(r"[(\[].*[)\]]|[mµμunk]?[sVA]|-|(?i:seconds?|volts?|amperes?|sequence)|")
_INTERVAL = re.compile(
    r"(?:sampl\w+ (?:interval|period)|tinc)\W+?(\d[\d.]*(?:e[-+]?\d+)?)\s*s?\s*(?:\||$)"
)


@dataclasses.dataclass
class Layout:
    separator: str
    has_decimal_commas: bool
    titles: int  # lines before the samples
    width: int  # cells in a row
    channels: list[Column]
    empty: list[Column]  # so far
    time: list[Column]  # none, one, or a date and a time of day
    interval: float | None  # as the title rows state it, in seconds
    remarks: list[str]  # for the user

    def admit(self, column: Column, cell: str) -> None:
        """Give a column that was empty its role, now that it has a cell."""
        self.empty.remove(column)
        if kind_of(cell) == "number":
            column.kind = "number"
            bisect.insort(self.channels, column, key=lambda each: each.number)
        else:
            column.kind = kind_of(cell) or "text"
            self.remarks.append(left_out(column))


def sniff(lines: Sequence[str]) -> Layout:
    if any("\0" in line for line in lines):
        raise FormatError("it is not UTF-8 text: if it is UTF-16, save it again as UTF-8")
    separator = _separator(lines)
    rows = [[] if COMMENT.match(line) else split(line, separator) for line in lines]
    numeric = [row for row in rows if "number" in map(kind_of, row)]
    if not numeric:
        raise FormatError(
            f"its first {len(lines):,} line(s) hold no column of plain numbers, "
            "without units or thousands separators"
        )
    # Titles may hold numbers too, and some oscilloscopes put them beside the first samples.
    body = numeric[len(numeric) // 2 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    kinds = _kinds([row for row in body if len(row) == width])
    titles = next((at for at, row in enumerate(rows) if _is_samples(row, kinds)), 0)
    # Missing samples keep their places, and damaged ones are reported: neither is a title.
    while titles and len(above := rows[titles - 1]) == width:
        if lines[titles - 1] != '""' and not (any(above) and _is_damaged(above, kinds)):
            break
        titles -= 1
    remarks = []
    if not any(rows[:titles]) and _numbers_the_columns(rows[titles]):
        is_header = _is_unlike(rows[titles], rows[titles + 1 :])
        if rows[titles][0]:
            taken = "the names that pandas gives columns" if is_header else "a sample"
            remarks.append(
                f"the first row, {lines[titles][:60]!r}, is taken as {taken}: "
                "name the columns if that is wrong"
            )
        titles += is_header
    heading = [split(line.lstrip("# "), separator) for line in lines[:titles]]
    heading = [row for row in heading if any(row)]
    labels = _labels(heading, kinds, width)
    samples = [row for row in rows[titles:] if len(row) == width and _is_samples(row, kinds)]
    columns = _columns(samples, kinds, labels)
    if separator == ",":
        names = next((line for line in reversed(lines[:titles]) if line.strip()), "")
        refuse_split_decimals(columns, names, lines[titles])
    sorted_out = roles(columns)
    return Layout(
        separator,
        has_decimal_commas(columns, separator),
        titles,
        width,
        sorted_out.channels,
        [each for each in columns if each.kind == "empty"],
        sorted_out.time,
        _stated_interval(heading),
        remarks + sorted_out.remarks,
    )


def _columns(samples: list[Row], kinds: dict[int, str], labels: list[str]) -> list[Column]:
    """`kinds` are those of the later rows, which a column may have ended before."""
    early = _kinds(samples)
    has_titles_beside = not labels[0] and early.get(0) == "text"
    columns = []
    for at in range(min(kinds) if has_titles_beside else 0, len(labels)):
        cells = [row[at] for row in samples if row[at] not in MISSING]
        kind = kinds.get(at, early.get(at, "text")) if cells else "empty"
        columns.append(Column(at, kind, labels[at], [c for c in cells if kind_of(c) == kind]))
    return columns


def _numbers_the_columns(row: Row) -> bool:
    """As pandas does: 0,1 or, with an index, ,0,1."""
    names = row[1:] if row and not row[0] else row
    return bool(names) and names == [str(number) for number in range(len(names))]


def _is_unlike(first: Row, others: list[Row]) -> bool:
    """Whether the other rows all fill the cell that it leaves empty, or have fractions."""
    others = [row for row in others if len(row) == len(first)]
    if not first[0]:
        return bool(others) and all(row[0] for row in others)
    return any(
        not any(cell.lstrip("-").isdigit() for cell in column)
        for column in zip(*others, strict=True)
    )


def _separator(lines: Sequence[str]) -> str:
    """Judged on the last rows of numbers, since titles mislead a sniffer."""
    lines = [line for line in lines if not COMMENT.match(line)]
    numeric = [line for line in lines if re.search(r"(^|[\t;|,])[ \"]*[-+]?[.,]?\d", line)]
    sample = [re.sub('"[^"]*"', "0", line)[:500] for line in numeric[len(numeric) // 2 :][-40:]]
    # One at a time, or decimal commas could outvote the semicolons between them.
    for separator in _SEPARATORS:
        with contextlib.suppress(csv.Error):
            return csv.Sniffer().sniff(squeezed("\n".join(sample), " "), separator).delimiter
    return ","


def _kinds(body: list[Row]) -> dict[int, str]:
    """What most cells are, in each column that has any."""
    counts = (Counter(filter(None, map(kind_of, column))) for column in zip(*body, strict=True))
    return {number: count.most_common(1)[0][0] for number, count in enumerate(counts) if count}


def _is_samples(row: Row, kinds: dict[int, str]) -> bool:
    pairs = [
        (kind_of(row[at]), kind) for at, kind in kinds.items() if kind != "text" and at < len(row)
    ]
    is_wide_enough = len(pairs) == sum(kind != "text" for kind in kinds.values())
    found = [seen == kind for seen, kind in pairs if seen]
    is_blank = not found and (
        "text" in map(kind_of, row) or not any(cell.strip("-") for cell in row)
    )
    return is_wide_enough and all(found) and not is_blank


def _is_damaged(row: Row, kinds: dict[int, str]) -> bool:
    """Whether it has good cells, and others that are more like spoilt numbers than names."""
    odd = [row[at] for at, kind in kinds.items() if kind_of(row[at]) != kind]
    is_spoilt = (re.search(r"\d\W\d|^\W*\d", cell) or SPREADSHEET_ERROR.match(cell) for cell in odd)
    return len(odd) < len(kinds) and all(is_spoilt)


def _labels(heading: list[Row], kinds: dict[int, str], width: int) -> list[str]:
    """From the last title row, and the one before it if that has only units."""
    has_units = heading and all(_UNITS.fullmatch(cell) for cell in heading[-1][: max(kinds) + 1])
    rows = [row for row in heading[-2 if has_units else -1 :] if len(row) > max(kinds)]
    labels = [" ".join(row[at] for row in rows if at < len(row)).strip() for at in range(width)]
    # A title that a spreadsheet has padded with empty cells names nothing.
    return labels if labels[max(kinds)] else [""] * width


def _stated_interval(heading: list[Row]) -> float | None:
    """Rigol puts it under "Increment", and others after its name."""
    found = [
        below[row.index("Increment")]
        for row, below in itertools.pairwise(heading)
        if "Increment" in row[: len(below)]
    ]
    found += [
        each
        for row in heading
        for each in _INTERVAL.findall("|".join(row).lower().replace(",", "."))
    ]
    numbers = [float(each.replace(",", ".")) for each in found if kind_of(each) == "number"]
    return next((each for each in numbers if 1e-15 < each < 1e9), None)
