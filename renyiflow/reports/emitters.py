"""Groups a log's signals into emitters, and sums up each one."""

from typing import NamedTuple

import numpy as np

from renyiflow.numerics.samples import Array
from renyiflow.reports.logs import Events

# One emitter's signals lie within so much of their width, or a crystal's drift, of its frequency.
_NEAR, _DRIFT = 0.6, 10e-6
_WIDTH_RATIO = 3.0  # a measured width varies with the SNR
# Emitters on one frequency are told apart where no signal has a length between theirs.
_LENGTH_RATIO, _FEWEST_APART, _LEAST_SHARE = 2.0, 5, 0.02


class Emitter(NamedTuple):
    """Medians, where its signals differ."""

    name: str  # of its channel, if that has one or nothing else tells it apart
    frequency: float
    width: float
    snr: float
    signals: int
    length: float
    interval: float
    share: float
    first: float
    last: float
    is_utc: bool
    is_in_samples: bool
    busy: Array  # (spans, 2): when it was on the air, in the terms of `first`


def find(events: Events, watched: Array) -> list[Emitter]:
    """By frequency. `watched` is what the logs cover, in seconds and in samples."""
    rows = np.flatnonzero(events.of_kind("signal"))
    is_tuned = ~np.isnan(events.frequency[rows])
    places = np.where(
        is_tuned | (events.name.numbers[rows] != _number_of_blank(events)), -1, events.channel[rows]
    )
    kinds = events.name.numbers[rows], np.nan_to_num(places), is_tuned, events.is_in_samples[rows]
    groups = (
        part
        for some in grouped(rows, *kinds)
        for near in _by_frequency(some, events)
        for part in _by_length(near, events)
    )
    found = [_summary(each, events, watched) for each in groups]
    return sorted(found, key=_order)


def _order(emitter: Emitter) -> tuple[bool, float, str, float]:
    frequency = np.inf if np.isnan(emitter.frequency) else emitter.frequency
    return emitter.is_in_samples, frequency, emitter.name, emitter.length


def _number_of_blank(events: Events) -> int:
    return events.name.values.index("") if "" in events.name.values else -1


def grouped(rows: Array, *keys: Array) -> list[Array]:
    order = np.lexsort(keys)
    is_new = np.any([each[order][1:] != each[order][:-1] for each in keys], axis=0)
    return np.split(rows[order], np.flatnonzero(is_new) + 1) if len(rows) else []


def _by_frequency(rows: Array, events: Events) -> list[Array]:
    """The commonest frequency and width takes all that are near it, then the next, and so on."""
    frequencies = events.frequency[rows]
    if np.isnan(frequencies[0]):
        return [rows]
    # With no measured band, the frequency is the tuning, and only equal ones belong together.
    widths = np.fmax(events.width[rows], 1e-9)
    sizes = 2 ** (np.round(2 * np.log2(widths)) / 2)
    cells, owners, counts = np.unique(
        np.round(4 * frequencies / sizes) * sizes / 4 + 1j * sizes,
        return_inverse=True,
        return_counts=True,
    )
    centres, sizes, leaders = cells.real, cells.imag, np.full(len(cells), -1)
    for cell in np.argsort(-counts, kind="stable").tolist():
        if leaders[cell] < 0:
            drift = _DRIFT * abs(centres[cell]) * (sizes[cell] > 1e-8)
            reach = max(_NEAR * sizes[cell] * _WIDTH_RATIO, drift)
            near = slice(
                *np.searchsorted(centres, [centres[cell] - reach, centres[cell] + reach + 1e-12])
            )
            is_near = abs(centres[near] - centres[cell]) <= np.maximum(
                _NEAR * np.maximum(sizes[near], sizes[cell]), drift
            )
            is_alike = abs(np.log(sizes[near] / sizes[cell])) <= np.log(_WIDTH_RATIO)
            leaders[near][is_near & is_alike & (leaders[near] < 0)] = leaders[cell] = cell
    return grouped(rows, leaders[owners])


def _by_length(rows: Array, events: Events) -> list[Array]:
    fewest = max(_FEWEST_APART, int(_LEAST_SHARE * len(rows)))
    if len(rows) < 2 * fewest or np.isnan(events.frequency[rows[0]]):
        return [rows]
    rows = rows[np.argsort(events.length[rows])]
    lengths, cuts = events.length[rows], [0]
    for cut in np.flatnonzero(lengths[1:] > _LENGTH_RATIO * lengths[:-1]).tolist():
        cuts += [cut + 1] * (min(cut + 1 - cuts[-1], len(rows) - cut - 1) >= fewest)
    return np.split(rows, cuts[1:])


def _median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def joined(starts: Array, stops: Array) -> Array:
    """Spans that are in order of their starts, with those that overlap made one."""
    reached = np.maximum.accumulate(stops)
    is_apart = starts[1:] > reached[:-1]
    return np.column_stack([starts[np.append(True, is_apart)], reached[np.append(is_apart, True)]])


def _summary(rows: Array, events: Events, watched: Array) -> Emitter:
    rows = rows[np.lexsort((events.start[rows], events.clock[rows]))]
    starts, clocks, one = events.start[rows], events.clock[rows], rows[0]
    stops, is_next = starts + events.length[rows], clocks[1:] == clocks[:-1]
    firsts = np.flatnonzero(np.append(True, ~is_next)).tolist()
    spans = [
        joined(starts[a:z], stops[a:z])
        for a, z in zip(firsts, [*firsts[1:], len(rows)], strict=True)
    ]
    # First and last are in UTC if any of its signals is.
    is_dated = events.is_utc[rows] if (is_utc := events.is_utc[rows].any()) else slice(None)
    dated = [
        each for each, at in zip(spans, firsts, strict=True) if events.is_utc[rows[at]] == is_utc
    ]
    name = events.name.values[events.name.numbers[one]]
    busy, whole = (
        sum(np.diff(each).sum() for each in spans),
        watched[int(events.is_in_samples[one])],
    )
    if not name and np.isnan(events.frequency[one]):
        name = f"channel {np.nan_to_num(events.channel[one]):.0f}"
    return Emitter(
        name=name,
        frequency=_median(events.frequency[rows]),
        width=_median(events.width[rows]),
        snr=_median(events.snr[rows]),
        signals=len(rows),
        length=_median(events.length[rows]),
        interval=_median(np.concatenate([np.diff(each[:, 0]) for each in spans])),
        share=min(busy / whole, 1) if whole else np.nan,
        first=float(starts[is_dated].min()),
        last=float(stops[is_dated].max()),
        is_utc=bool(is_utc),
        is_in_samples=bool(events.is_in_samples[one]),
        busy=np.concatenate(dated),
    )
