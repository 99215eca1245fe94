"""What the first lines of an oscilloscope's or logger's table say about the rest."""

import contextlib
import csv
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable

from renyiflow.errors import FormatError
from renyiflow.formats.tables.cells import COMMENT, MISSING, Row, kind_of, split, squeezed
from renyiflow.formats.tables.columns import Column
from renyiflow.formats.tables.heading import labels_in, stated_rate
from renyiflow.formats.tables.marks import refuse_split_decimals

HEAD_LINES = 1000  # that the layout is judged by, besides comments
_SEPARATORS = "\t;|, "  # by preference


@dataclasses.dataclass
class Layout:
    separator: str
    titles: int  # lines before the samples
    width: int  # cells in a row
    columns: list[Column]
    rate: float | None  # as the title rows state it
    remarks: list[str]  # for the user
    has_decimal_commas: bool = False  # judged later, by the columns that are used


def sniff(text: str) -> Layout:
    lines = text.split("\n")
    counts = itertools.accumulate(not COMMENT.match(line) for line in lines)
    lines = lines[: sum(1 for _ in itertools.takewhile(HEAD_LINES.__ge__, counts))]
    separator = _separator(line for line in lines if not COMMENT.match(line))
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
    # Text before its numbers makes a row a title, unless the samples follow straight on.
    plain = (at for at, row in enumerate(rows) if 0 in kinds or kind_of("".join(row[:1])) != "text")
    titles = next((at for at in plain if _is_samples(rows[at], kinds, width)), 0)
    # Missing samples keep their places, and damaged ones are reported: neither is a title.
    while titles and len(above := rows[titles - 1]) == width:
        is_kept = _is_samples(above, kinds, width) or (any(above) and _is_damaged(above, kinds))
        if not (is_kept or lines[titles - 1] == '""'):
            break
        titles -= 1
    remarks = []
    if not any(rows[:titles]) and (is_header := _is_numbering(rows[titles:])) is not None:
        if rows[titles][0]:
            taken = "the names that pandas gives columns" if is_header else "a sample"
            remarks.append(
                f"the first row, {lines[titles][:60]!r}, is taken as {taken}: "
                "name the columns if that is wrong"
            )
        titles += is_header
    heading = [row for line in lines[:titles] if any(row := split(line.lstrip("# "), separator))]
    samples = [row for row in rows[titles:] if len(row) == width and _is_samples(row, kinds, width)]
    columns = _columns(samples, kinds, labels_in(heading, sorted(kinds), width))
    if separator == ",":
        names = next((line for line in reversed(lines[:titles]) if line.strip()), "")
        refuse_split_decimals(columns, names, lines[titles])
    return Layout(separator, titles, width, columns, stated_rate(heading), remarks)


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


def _is_numbering(rows: list[Row]) -> bool | None:
    """Whether a first row such as 0,1 or ,0,1 is pandas' names. None if it is no such row."""
    first, others = rows[0], [row for row in rows[1:] if len(row) == len(rows[0])]
    names = first[1:] if first and not first[0] else first
    if not names or names != [str(number) for number in range(len(names))]:
        return None
    if not first[0]:
        return bool(others) and all(row[0] for row in others)
    columns = zip(*others, strict=True)
    return any(not any(cell.lstrip("-").isdigit() for cell in column) for column in columns)


def _separator(lines: Iterable[str]) -> str:
    """Judged on the last rows of numbers, since titles mislead a sniffer."""
    numeric = [line for line in lines if re.search(r"(^|[\t;|,])[ \"]*[-+]?[.,]?\d", line)]
    sample = [re.sub('"[^"]*"', "0", line)[:500] for line in numeric[len(numeric) // 2 :][-40:]]
    # One at a time, or decimal commas could outvote the semicolons between them.
    for separator in _SEPARATORS:
        with contextlib.suppress(csv.Error):
            return csv.Sniffer().sniff(squeezed("\n".join(sample), " "), separator).delimiter
    return ","


def _kinds(body: list[Row]) -> dict[int, str]:
    """What most cells are, in each column that has any. Numbers count fourfold against text."""
    counts = (Counter(filter(None, map(kind_of, column))) for column in zip(*body, strict=True))
    weighed = (count + Counter(number=3 * count["number"]) for count in counts)
    return {number: count.most_common(1)[0][0] for number, count in enumerate(weighed) if count}


def _is_samples(row: Row, kinds: dict[int, str], width: int) -> bool:
    needed = [at for at, kind in kinds.items() if kind != "text"]
    if len(row) <= max(needed, default=width) or "number" in map(kind_of, row[width:]):
        return False
    found = [seen == kinds[at] for at in needed if (seen := kind_of(row[at]))]
    has_words = "text" in map(kind_of, row) or not any(cell.strip("-") for cell in row)
    return all(found) and bool(found or not has_words)


def _is_damaged(row: Row, kinds: dict[int, str]) -> bool:
    """Whether it begins as samples do, or has good cells and others like spoilt numbers."""
    if kinds.get(0, "text") != "text" and kind_of(row[0]) == kinds[0]:
        return True
    odd = [row[at] for at, kind in kinds.items() if kind_of(row[at]) != kind]
    is_spoilt = (re.search(r"\d\W\d|^\W*\d|^#[A-Z/0]+[!?]", cell) for cell in odd)
    return len(odd) < len(kinds) and all(is_spoilt)
