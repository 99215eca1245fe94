"""Finds the emitters in a log, and sums up each one."""

from typing import NamedTuple

import numpy as np

from renyiflow.numerics.samples import Array
from renyiflow.reports.grouping import by_emitter, grouped
from renyiflow.reports.logs import Events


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
    groups = (each for some in grouped(rows, *kinds) for each in by_emitter(some, events))
    found = [_summary(each, events, watched) for each in groups]
    return sorted(found, key=_order)


def _order(emitter: Emitter) -> tuple[bool, float, str, float]:
    frequency = np.inf if np.isnan(emitter.frequency) else emitter.frequency
    return emitter.is_in_samples, frequency, emitter.name, emitter.length


def _number_of_blank(events: Events) -> int:
    return events.name.values.index("") if "" in events.name.values else -1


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
