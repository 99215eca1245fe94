"""What the rows above the samples say: the columns' names, and the sample rate."""

import itertools
import re

from renyiflow.formats.tables.cells import Row
from renyiflow.formats.tables.columns import says_time

_PREFIXES = dict(
    zip("GMkKmuµμnp", [1e9, 1e6, 1e3, 1e3, 1e-3, *[1e-6] * 3, 1e-9, 1e-12], strict=True)
)
_UNIT = r"(?P<{}>[kKMGmuµμnp]?)(?i:hz|sa?/s|sps|s|sec|seconds)\b"
_STATED = re.compile(
    r"\b(?i:(?P<rate>sampl\w*[ _]?(?:rate|freq\w*)|fs)"
    r"|sampl\w+[ _]?(?:interval|period)|tinc|delta_x|increment)"
    rf"(?:\W*{_UNIT.format('before')})?[^\w.-]+(?P<number>\d*\.?\d+(?:[eE][-+]?\d+)?)"
    rf" ?(?:\|?{_UNIT.format('after')}|\s*(?:\||$))"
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
    timed = [at for at in named if any(map(says_time, rows[at]))]
    has_units = 1 in named and all(_LOOKS_LIKE_A_UNIT.fullmatch(rows[0][at]) for at in filled)
    if (at := timed[0] if timed else int(has_units)) not in named:
        return [""] * width
    units = [cell.strip("()[] -") for cell in rows[at - 1]] if at else [""] * width
    return [
        f"{name} ({unit})" if name and unit else name or unit
        for name, unit in zip(rows[at], units, strict=True)
    ]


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
            number = float(match["number"]) * _PREFIXES.get(match["after"] or match["before"], 1)
            if 1e-15 < number < 1e15:
                return float(f"{number if match['rate'] else 1 / number:.12g}")
    return None
