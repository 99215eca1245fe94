"""What one line or cell of a table holds."""

import csv
import functools
import re

from renyiflow.errors import FormatError

MISSING = "", "-", "∞", "-∞", *"nan NaN NAN NA N/A n/a #N/A null NULL None".split()  # noqa: SIM905
_KINDS = {
    "number": re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.I),
    "date": re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"),
    "clock": re.compile(r"\d?\d:\d\d:\d\d([.,]\d+)?"),
}
COMMENT = re.compile(r"^#(?![A-Z/0]+[!?]|N/A).*", re.MULTILINE)  # but not a spreadsheet's error

Row = list[str]


@functools.lru_cache(1 << 15)
def kind_of(cell: str) -> str | None:
    if cell in MISSING:
        return None
    return next((kind for kind, form in _KINDS.items() if form.fullmatch(cell)), "text")


def squeezed(text: str, separator: str) -> str:
    """Without the extra spaces that line columns up, where spaces separate them."""
    return re.sub(r"(?m)^ +| +$|(?<= ) +", "", text) if separator == " " else text


def split(line: str, separator: str) -> Row:
    try:
        cells = csv.reader([squeezed(line, separator)], delimiter=separator, skipinitialspace=True)
        return [cell.strip() for cell in next(cells)]
    except csv.Error as error:
        raise FormatError(f"it is not a table: {error}") from None
