"""What the rows above the samples say: the columns' names, and the sample rate."""

import itertools
import re

from renyiflow.formats.tables.cells import Row, kind_of
from renyiflow.formats.tables.columns import SECONDS, says_time

_HERTZ = {
    prefix + unit: scale
    for prefix, scale in {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}.items()
    for unit in ("hz", "sps", "s/s", "sa/s", "samples/s")
}
_UNIT = f"(?P<{{}}>{'|'.join(sorted(_HERTZ | SECONDS, key=len, reverse=True))})\\b"
_STATED = re.compile(
    r"\b(?:(?P<rate>sampl\w*[ _]?(?:rate|freq\w*)|fs)"
    r"|sampl\w+[ _]?(?:interval|period)|tinc|delta_x|increment)"
    rf"(?:\W*{_UNIT.format('before')})?[^\w.-]+"
    r"(?!\d{1,3}\|\d{3}\b)(?P<number>\d*\.?\d+(?:e[-+]?\d+)?)"  # 1,000 may be cut at its comma
    rf" ?(?:\|?{_UNIT.format('after')}|\s*(?:\||$))",
    re.IGNORECASE,
)
# Short, but neither a capitalised word nor numbered as CH1 is.
_LOOKS_LIKE_A_UNIT = re.compile(
    r"[(\[].*[)\]]|\S+/\S+|(?![A-Z][a-z]{3,}$)(.{0,6}\D|.{0,4}m[23])?|(?i:(volt|second|ampere|watt)s?|sequence)"
)
_NEAREST = 4  # rows above the samples, within which the names are


def labels_in(heading: list[Row], filled: list[int], width: int) -> list[str]:
    """Each column's name, with the unit that any row below the names gives it.

    `filled` are the columns that hold samples.
    """
    wide = itertools.takewhile(lambda row: len(row) > filled[-1], heading[::-1][:_NEAREST])
    rows = [[*row, *[""] * width][:width] for row in wide]  # from the bottom up
    # A title that a spreadsheet has padded with empty cells names nothing.
    named = [at for at, row in enumerate(rows) if row[filled[-1]]]
    named = [at for at in named if not (at and _is_setting(rows[at], filled))]
    timed = [at for at in named if any(map(says_time, rows[at]))]
    has_units = 1 in named and _are_units([(rows[1][at], rows[0][at]) for at in filled])
    if (at := timed[0] if timed else int(has_units)) not in named:
        return [""] * width
    units = [cell.strip("()[] -") for cell in rows[at - 1]] if at else [""] * width
    return [
        f"{name} ({unit})" if name and unit else name or unit
        for name, unit in zip(rows[at], units, strict=True)
    ]


def _is_setting(row: Row, filled: list[int]) -> bool:
    """As `Gain,30` and `Gain: 30` are."""
    return any(kind_of(row[at]) not in ("text", None) or ": " in row[at] for at in filled)


def _are_units(pairs: list[tuple[str, str]]) -> bool:
    """Of each (above, below). Units that we do not know still lack the capitals of names."""
    return (
        [below.upper() for _, below in pairs] != ["I", "Q"]
        and all(
            _LOOKS_LIKE_A_UNIT.fullmatch(below) or (above[:1].isupper() and below[:1].islower())
            for above, below in pairs
        )
    ) or any("/" in below and "/" not in above for above, below in pairs)


def stated_rate(heading: list[Row]) -> float | None:
    """A rate or an interval after its name or, as Rigol has it, below its name."""
    texts = [
        f"{name}|{value}"
        for above, row in itertools.pairwise(heading)
        for name, value in zip(above, row, strict=False)
        if name == "Increment"
    ]
    for text in *texts, *map("|".join, heading):
        # 1,000 could be either.
        if match := _STATED.search(re.sub(r",(?!\d{3}\b)", ".", text)):
            number, unit = float(match["number"]), match["after"] or match["before"] or ""
            # The unit outranks the name: loggers write "Sampling rate: 10 ms".
            is_rate = unit.lower() in _HERTZ if unit else match["rate"]
            number *= 1e-3 if unit == "mHz" else (_HERTZ | SECONDS).get(unit.lower(), 1)
            if 1e-15 < number < 1e15:
                return float(f"{number if is_rate else 1 / number:.12g}")
    return None
