"""What the first lines of an oscilloscope's or logger's table say about the rest."""

import contextlib
import csv
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Sequence

from renyiflow.errors import FormatError

MISSING = (
    "",
    "nan",
    "NaN",
    "NAN",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "null",
    "NULL",
    "None",
    "-",
    "∞",
    "-∞",
)
_SEPARATORS = "\t;|, "  # by preference
_KINDS = {
    "number": re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.I),
    "date": re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"),
    "clock": re.compile(r"\d\d:\d\d:\d\d([.,]\d+)?"),
}
_SECONDS = {
    word: seconds
    for words, seconds in {
        "s sec secs second seconds": 1.0,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us µs μs usec micros microsecond microseconds": 1e-6,
        "ns nsec nanosecond nanoseconds": 1e-9,
        "ps": 1e-12,
        "min minute minutes": 60.0,
        "h hr hour hours": 3600.0,
        "day days": 86400.0,
    }.items()
    for word in words.split()
}
_TIME_WORDS = {"t", "time", "times", "timestamp", "elapsed", "zeit", "temps", "tiempo"}
_PLAIN_WORDS = _TIME_WORDS | {"in", "unix", "epoch", "relative", "stamp", "x"}
_COUNTER_WORDS = {"sample", "samples", "index", "idx", "n", "no", "nr", "sequence", "row", "id"}
_UNITS = re.compile(r"[(\[].*[)\]]|[mµμunk]?[sVA]|-|(?i:seconds?|volts?|amperes?|sequence)|")
_INTERVAL = re.compile(
    r"(?:sampl\w+ (?:interval|period)|tinc)\W+?(\d[\d.]*(?:e[-+]?\d+)?)\s*s?\s*(?:\||$)"
)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
_SPREADSHEET_DAYS = 30_000, 60_000  # 1982 to 2064
_FEWEST_TO_JUDGE = 16  # rows, below which a signal may rise all the way by chance

Row = list[str]


@dataclasses.dataclass
class Column:
    number: int  # from 0
    kind: str  # one of _KINDS, or "text"
    label: str  # its name and unit

    def __str__(self) -> str:
        return repr(self.label[:40]) if self.label else f"column {self.number + 1}"

    @property
    def words(self) -> list[str]:
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", self.label)
        return re.findall(r"(?:[^\W_]|\ufffd)+", spaced.lower())


@dataclasses.dataclass
class Layout:
    separator: str
    has_decimal_commas: bool
    titles: int  # lines before the samples
    width: int  # cells in a row
    channels: list[Column]
    ignored: list[Column]  # of text
    time: Column | None
    unit: float | None  # of the time column, in seconds
    interval: float | None  # as the title rows state it, in seconds

    @property
    def is_named_iq(self) -> bool:
        endings = [(each.words or [""])[-1] for each in self.channels]
        pairs = itertools.zip_longest(endings[0::2], endings[1::2])
        return set(pairs) <= {("i", "q"), ("re", "im"), ("real", "imag")}


def kind_of(cell: str) -> str | None:
    if cell in MISSING:
        return None
    return next((kind for kind, form in _KINDS.items() if form.fullmatch(cell)), "text")


def is_comment(line: str) -> bool:
    return line.startswith("#") and not _SPREADSHEET_ERROR.match(line)


def squeezed(text: str, separator: str) -> str:
    """Without the extra spaces that line columns up, where spaces separate them."""
    return re.sub(r"(?m)^ +| +$|(?<= ) +", "", text) if separator == " " else text


def split(line: str, separator: str) -> Row:
    line = squeezed(line, separator)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error as error:
        raise FormatError(f"it is not a table: {error}") from None


def sniff(lines: Sequence[str]) -> Layout:
    if any("\0" in line for line in lines):
        raise FormatError("it is not UTF-8 text: if it is UTF-16, save it again as UTF-8")
    separator = _separator(lines)
    rows = [[] if is_comment(line) else split(line, separator) for line in lines]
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
    while titles and len(rows[titles - 1]) == width and _is_damaged(rows[titles - 1], kinds):
        titles -= 1  # so that it is reported, and not passed over as a title
    heading = [split(line.lstrip("# "), separator) for line in lines[:titles]]
    heading = [row for row in heading if any(row)]
    labels = _labels(heading, kinds, width)
    columns = [Column(number, kind, labels[number]) for number, kind in kinds.items()]

    samples = [row for row in rows[titles:] if len(row) == width and _is_samples(row, kinds)]
    cells = {
        each.number: [row[each.number] for row in samples if row[each.number] not in MISSING]
        for each in columns
        if each.kind == "number"
    }
    if separator == "," and not any(labels):
        _refuse_split_decimals(cells, lines[titles])
    has_decimal_commas = _has_decimal_commas(cells, separator)
    values = {at: [float(cell.replace(",", ".")) for cell in each] for at, each in cells.items()}
    time, channels = _roles(columns, values)
    if not channels:
        raise FormatError("it has no column of plain numbers, other than times")
    return Layout(
        separator,
        has_decimal_commas,
        titles,
        width,
        channels,
        [each for each in columns if each.kind == "text"],
        time,
        _unit(time, values.get(time.number, [])) if time else None,
        _stated_interval(heading),
    )


def _separator(lines: Sequence[str]) -> str:
    """Judged on the last rows of numbers, since titles mislead a sniffer."""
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
    is_blank = not found and not any(cell.strip("-") and cell in MISSING for cell in row)
    return is_wide_enough and all(found) and not is_blank


def _is_damaged(row: Row, kinds: dict[int, str]) -> bool:
    """Whether it has good cells, and others that are more like spoilt numbers than names."""
    odd = [row[at] for at, kind in kinds.items() if kind_of(row[at]) != kind]
    is_spoilt = (
        re.search(r"\d\W\d|^\W*\d", cell) or _SPREADSHEET_ERROR.match(cell) for cell in odd
    )
    return len(odd) < len(kinds) and all(is_spoilt)


def _labels(heading: list[Row], kinds: dict[int, str], width: int) -> list[str]:
    """From the last title row, and the one before it if that has only units."""
    has_units = heading and all(_UNITS.fullmatch(cell) for cell in heading[-1][: max(kinds) + 1])
    rows = [row for row in heading[-2 if has_units else -1 :] if len(row) > max(kinds)]
    labels = [" ".join(row[at] for row in rows if at < len(row)).strip() for at in range(width)]
    # A title that a spreadsheet has padded with empty cells names nothing.
    return labels if labels[max(kinds)] else [""] * width


def _refuse_split_decimals(cells: dict[int, list[str]], line: str) -> None:
    """With no names to count, 1,5 may be one number or two."""
    for number, wholes in cells.items():
        fractions = cells.get(number + 1, [])
        if (
            fractions
            and all(re.fullmatch(r"[-+]?\d+", cell) for cell in wholes)
            and all(re.fullmatch(r"\d+([eE][-+]?\d+)?", cell) for cell in fractions)
            and not _counts([float(cell) for cell in wholes])
        ):
            raise FormatError(
                f"the commas in {line.strip()[:60]!r} may be decimal commas or separators: save it "
                "with decimal points or semicolons, or name every column in a row above"
            )


def _has_decimal_commas(cells: dict[int, list[str]], separator: str) -> bool:
    with_commas = [cell for column in cells.values() for cell in column if "," in cell]
    for column in cells.values():
        marked = [next((cell for cell in column if mark in cell), None) for mark in ",."]
        if all(marked):
            raise FormatError(f"a column mixes decimal commas and points: {marked[0]}, {marked[1]}")
    could_group = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in with_commas)
    if with_commas and could_group and separator != ";":
        raise FormatError(
            f"{with_commas[0]} may have a decimal comma or a thousands separator: "
            "save it with decimal points, or with semicolons between the columns"
        )
    return bool(with_commas)


def _counts(values: list[float]) -> bool:
    return len(values) > 1 and all(b - a == 1 for a, b in itertools.pairwise(values))


def _roles(
    columns: list[Column], values: dict[int, list[float]]
) -> tuple[Column | None, list[Column]]:
    """The time column, and the channels. Counters and other axes are neither."""
    times = [each for each in columns if each.kind in ("date", "clock")][::-1]
    channels: list[Column] = []
    numeric = [each for each in columns if each.kind == "number"]
    for column in numeric:
        series, words = values[column.number], set(column.words)
        steps = [b - a for a, b in itertools.pairwise(series)]
        is_leading = not channels and column is not numeric[-1]
        rises = min(steps, default=0) >= 0 and any(steps)
        is_axis = is_leading and len(series) >= _FEWEST_TO_JUDGE and min(steps) > 0
        # T is as often a temperature, and m/s a speed.
        is_time = words & (_TIME_WORDS - {"t"}) and (is_leading or rises)
        if is_time or (rises and words & {"t", *_SECONDS}):
            times.append(column)
        elif is_leading and (_counts(series) or (rises and words & _COUNTER_WORDS)):
            continue
        elif is_axis and column is numeric[0] and not times:
            times.append(column)
        else:
            channels.append(column)
    return next(iter(times), None), channels


def _unit(time: Column, values: list[float]) -> float | None:
    """Seconds, if nothing says otherwise and nothing casts doubt on it."""
    if time.kind != "number":
        return 1.0
    if stated := [_SECONDS[word] for word in time.words if word in _SECONDS]:
        return stated[-1]
    # Whole numbers that go up in tens, or the time since 1970 in the trillions, are smaller units.
    are_ticks = all(value.is_integer() for value in values) and not _counts(values)
    could_be_days = _SPREADSHEET_DAYS[0] < values[0] < _SPREADSHEET_DAYS[1]
    is_doubtful = (
        are_ticks or values[0] > 1e11 or could_be_days or not set(time.words) <= _PLAIN_WORDS
    )
    return None if is_doubtful else 1.0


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
