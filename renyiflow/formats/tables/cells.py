"""What one line or cell of a table holds."""

import csv
import re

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
_KINDS = {
    "number": re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.I),
    "date": re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"),
    "clock": re.compile(r"\d\d:\d\d:\d\d([.,]\d+)?"),
}
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
COMMENT = re.compile(rf"^(?!{SPREADSHEET_ERROR.pattern})#.*", re.MULTILINE)

Row = list[str]


def kind_of(cell: str) -> str | None:
    if cell in MISSING:
        return None
    return next((kind for kind, form in _KINDS.items() if form.fullmatch(cell)), "text")


def squeezed(text: str, separator: str) -> str:
    """Without the extra spaces that line columns up, where spaces separate them."""
    return re.sub(r"(?m)^ +| +$|(?<= ) +", "", text) if separator == " " else text


def split(line: str, separator: str) -> Row:
    line = squeezed(line, separator)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error as error:
        raise FormatError(f"it is not a table: {error}") from None
