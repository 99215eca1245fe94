"""A report as one HTML page, with no script and nothing to fetch."""

import html
import math
from collections.abc import Sequence

import numpy as np

from renyiflow.events import iso_time
from renyiflow.numerics.samples import Array
from renyiflow.reports import text
from renyiflow.reports.coverage import Coverage
from renyiflow.reports.emitters import Emitter

_HOUR = 3600.0
_MOST_HOURS, _MOST_ROWS = 14 * 24, 100  # in the chart. A longer time is folded into one day
_FAINTEST = 1e-5  # share of an hour
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>renyiflow report</title>
<style>
body { font: 14px system-ui, sans-serif; margin: 24px; color: #1c1f24; }
div { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: 3px 10px; text-align: right; border-bottom: 1px solid #e3e6ea; }
#occupancy td { padding: 0; min-width: 14px; height: 18px; border: 1px solid #eef0f3; }
#occupancy thead th { padding: 3px 2px; text-align: left; font-weight: normal; }
#occupancy .missed { background: repeating-linear-gradient(45deg, #fff 0 3px, #d9a441 3px 4px); }
span { padding: 2px 8px; }
</style>
"""


def as_html(emitters: Sequence[Emitter], coverage: Coverage, logs: Sequence[str]) -> bytes:
    headings, *rows = text.table(emitters) or [[]]
    parts = [
        _HEAD,
        f"<h1>What was on the air</h1><p>From {html.escape(', '.join(logs))}.</p>",
        *(f"<p>{html.escape(note)}</p>" for note in text.notes(coverage)),
        *_occupancy(emitters, coverage),
        f"<h2>Emitters</h2><div><table id='emitters'>{_row('th', headings)}",
        *(_row("td", row) for row in rows),
        "</table></div></html>\n",
    ]
    return "\n".join(parts).encode(errors="replace")


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _colour(share: float) -> str:
    """On a logarithmic scale, as most emitters are on the air for a tiny share of the time."""
    depth = 1 - math.log(min(max(share, _FAINTEST), 1)) / math.log(_FAINTEST)
    return (
        f"background:hsl(215 75% {92 - 67 * depth:.0f}%);color:{'#fff' if depth > 0.5 else '#000'}"
    )


def _legend() -> str:
    shares = (10.0**power for power in range(-5, 1))
    return "".join(f"<span style='{_colour(share)}'>{100 * share:g}%</span>" for share in shares)


def _time_before(spans: Array, edges: Array) -> Array:
    """How much of the spans lies before each edge."""
    starts, stops = (np.sort(each - edges[0]) for each in spans.T)
    begun, ended = (np.searchsorted(each, edges - edges[0]) for each in (starts, stops))
    sums = [np.r_[0, each.cumsum()][count] for each, count in ((starts, begun), (stops, ended))]
    return np.asarray((begun - ended) * (edges - edges[0]) - sums[0] + sums[1])


def _occupancy(emitters: Sequence[Emitter], coverage: Coverage) -> list[str]:
    is_utc = any(each.is_utc for each in emitters)
    timed = [each for each in emitters if each.is_utc == is_utc and not each.is_in_samples]
    if not timed:
        return []
    busiest = {*sorted(range(len(timed)), key=lambda at: -timed[at].signals)[:_MOST_ROWS]}
    shown = [each for at, each in enumerate(timed) if at in busiest]
    first, last = min(each.first for each in timed) * is_utc, max(each.last for each in timed)
    hours = np.arange(first // _HOUR, last // _HOUR + 1)
    edges = (np.r_[hours, hours[-1] + 1] * _HOUR).clip(first, last)
    is_folded = len(hours) > _MOST_HOURS
    columns = (hours % 24).astype(int) if is_folded else np.arange(len(hours))

    def by_column(spans: Array) -> Array:
        return np.bincount(columns, np.diff(_time_before(spans, edges)))

    watched = np.bincount(columns, np.diff(edges)) - by_column(coverage.missed)
    labels = [
        f"{hour % 24:02.0f}" if is_utc else f"{hour:.0f}"
        for hour in (range(24) if is_folded else hours)
    ]
    hour = "hour of the day" if is_folded else "hour"
    lines = [
        f"<h2>Occupancy</h2><p>The share of each {hour}, {'in UTC' if is_utc else 'from the start'}"
        f", for which each emitter was on the air: {_legend()}. A striped hour was not covered.",
        f"These are the {_MOST_ROWS} emitters with the most signals." * (len(shown) < len(timed)),
        "</p><div><table id='occupancy'><thead>",
    ]
    if is_utc and not is_folded:
        days, counts = np.unique(hours // 24, return_counts=True)
        dates = (
            f"<th colspan={n}>{(iso_time(day * 86400) or '')[:10]}"
            for day, n in zip(days, counts, strict=True)
        )
        lines.append(f"<tr><th>{''.join(dates)}</tr>")
    lines.append(f"{_row('th', ['', *labels])}</thead>")
    for each in shown:
        label = html.escape(" ".join(filter(None, text.cells(each)[:2])))
        lines.append(f"<tr><th>{label}{''.join(map(_cell, by_column(each.busy), watched))}</tr>")
    return [*lines, "</table></div>"]


def _cell(busy: float, watched: float) -> str:
    if busy < 1e-6:
        return "<td class=missed>" if watched < 1e-3 else "<td>"
    share = min(busy / max(watched, busy), 1)
    return f"<td style='{_colour(share)}' title='{100 * share:.2g}%'>".replace("1e+02", "100")
