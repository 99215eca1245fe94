"""A report as cells of text, and as CSV."""

import csv
import io
import math
from collections.abc import Callable, Sequence

from renyiflow.events import iso_time
from renyiflow.reports.coverage import Coverage
from renyiflow.reports.emitters import Emitter

HEADINGS = [
    "Name", "Frequency", "Bandwidth", "SNR", "Count", "Length", "Interval", "Share", "First seen",
    "Last seen",
]  # fmt: skip
_CSV_HEADER = (
    "name,frequency,bandwidth,snr_db,count,length,interval,share,first_seen,last_seen,units"
)
_HERTZ = (1e6, "MHz"), (1e3, "kHz"), (0, "Hz")
_SECONDS = (86400, "days", 3), (3600, "h", 2), (60, "min", 2), (1, "s", 1), (1e-3, "ms", 0)


def duration(seconds: float) -> str:
    size, unit = next(
        ((size, unit) for size, unit, least in _SECONDS if seconds >= size * least), (1, "s")
    )
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def _hertz(value: float, digits: int) -> str:
    size, unit = next(each for each in _HERTZ if abs(value) >= each[0])
    return f"{float(f'{value / (size or 1):.{digits}g}'):.12g} {unit}"


def _moment(value: float, emitter: Emitter) -> str:
    if emitter.is_utc:
        return (iso_time(value) or "")[:19].replace("T", " ") + " UTC"
    return f"sample {value:,.0f}" if emitter.is_in_samples else f"{value:,.3f} s"


def cells(emitter: Emitter) -> list[str]:
    """One under each of HEADINGS. What is unknown is empty."""

    def band(value: float, digits: int) -> str:
        return f"{value:.4f} cycles/sample" if emitter.is_in_samples else _hertz(value, digits)

    def span(value: float) -> str:
        return f"{value:,.0f} samples" if emitter.is_in_samples else duration(value)

    forms: list[tuple[float, Callable[[float], str]]] = [
        (emitter.frequency, lambda value: band(value, 7 if abs(value) >= 1e6 else 4)),
        (emitter.width, lambda value: band(value, 3)),
        (emitter.snr, "{:.1f} dB".format),
        (emitter.signals, "{:,}".format),
        (emitter.length, span),
        (emitter.interval, span),
        (emitter.share, lambda value: f"{float(f'{100 * value:.2g}'):g}%"),
    ]
    numbers = ("" if math.isnan(value) else form(value) for value, form in forms)
    return [emitter.name, *numbers, _moment(emitter.first, emitter), _moment(emitter.last, emitter)]


def table(emitters: Sequence[Emitter]) -> list[list[str]]:
    """With its headings, and without the columns that are empty."""
    columns = zip(HEADINGS, *map(cells, emitters), strict=True)
    return [*map(list, zip(*(each for each in columns if any(each[1:])), strict=True))]


def notes(coverage: Coverage) -> list[str]:
    """On the faults, and the time that is and is not covered."""
    seconds, samples = coverage.watched
    watched = [duration(seconds)] * bool(seconds) + [f"{samples:,.0f} samples"] * bool(samples)
    missed = duration(coverage.lost) if coverage.lost else "none that the logs can measure"
    faults = [
        f"{each.events:,} {each.kind}" + f" ({duration(each.seconds)})" * bool(each.seconds)
        for each in coverage.faults
    ]
    return [
        f"Watched, up to the last event: {' and '.join(watched) or 'nothing'}.",
        f"Not covered: {missed}."
        + f" {coverage.breaks:,} of the gaps did not state a length." * bool(coverage.breaks),
        f"Faults: {', '.join(faults) or 'none'}.",
    ]


def as_csv(emitters: Sequence[Emitter]) -> bytes:
    text = io.StringIO()
    text.write(_CSV_HEADER + "\r\n")
    for each in emitters:
        # A spreadsheet would run a cell that begins like a formula.
        name = "'" * each.name.lstrip().startswith(tuple("=+-@")) + each.name
        numbers = ("" if math.isnan(value) else f"{value:.12g}" for value in each[1:8])
        ends = (iso_time(at) if each.is_utc else f"{at:.12g}" for at in (each.first, each.last))
        units = "cycles/sample and samples" if each.is_in_samples else "Hz and s"
        csv.writer(text).writerow([name, *numbers, *ends, units])
    return text.getvalue().encode()
