"""Whether the commas and points in a table's numbers can mean only one thing."""

import re

from renyiflow.errors import FormatError
from renyiflow.formats.tables.columns import Column, says_time

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def refuse_split_decimals(columns: list[Column], names: str, line: str) -> None:
    """Between commas, 1,5 may be one number or two. `names` is the title row that may tell."""
    numeric = {each.number: each for each in columns if each.kind == "number"}
    if any("." in cell for each in numeric.values() for cell in each.cells):
        return
    for whole in numeric.values():
        fraction = numeric.get(whole.number + 1)
        if not (
            fraction
            and all(re.fullmatch(r"[-+]?\d+", cell) for cell in whole.cells)
            and all(re.fullmatch(r"\d+([eE][-+]?\d+)?", cell) for cell in fraction.cells)
            and not whole.counts
        ):
            continue
        # A title with a comma in it looks like two names. Whole numbers are not -0 or 05.
        is_padded = any(re.match(r"0\d", cell) for cell in fraction.cells)
        is_suspect = (is_padded or ", " in names) and not says_time(whole.label)
        if not fraction.label or "-0" in whole.cells or is_suspect:
            raise FormatError(
                f"the commas in {line.strip()[:60]!r} may be decimal commas or separators: save it "
                "with decimal points or semicolons, or name plain whole numbers above, as in a,b"
            )


def has_decimal_commas(columns: list[Column], separator: str) -> bool:
    numeric = [each.cells for each in columns if each.kind == "number"]
    commas, points = ([cell for each in numeric for cell in each if mark in cell] for mark in ",.")
    if commas and points:
        raise FormatError(
            f"it mixes decimal commas and points, or has thousands separators: "
            f"{commas[0]} and {points[0]}"
        )
    if commas and separator != ";" and all(map(_GROUPED.fullmatch, commas)):
        raise FormatError(
            f"{commas[0]} may have a decimal comma or a thousands separator: "
            "save it with decimal points, or with semicolons between the columns"
        )
    for cells in numeric:
        marked = [cell for cell in cells if re.search("[.,]", cell)]
        hundreds = [cell for cell in cells if re.fullmatch(r"[-+]?\d{3}", cell)]
        if marked and hundreds and all(map(_GROUPED.fullmatch, marked)):
            raise FormatError(
                f"{marked[0]} beside {hundreds[0]} may have a thousands separator: save it without"
            )
    return bool(commas)
