"""How much time the logs cover, how much they miss, and their faults."""

from typing import NamedTuple

import numpy as np

from renyiflow.events import FAULT_PAUSE
from renyiflow.numerics.samples import Array
from renyiflow.reports.emitters import joined
from renyiflow.reports.grouping import grouped
from renyiflow.reports.logs import Events

_JITTER = 2.0  # seconds, within which a live stream's time of arrival follows its samples


class Fault(NamedTuple):
    kind: str
    events: int
    seconds: float  # of those whose rate is known


class Coverage(NamedTuple):
    watched: Array  # in seconds, and in samples for the events that have no rate
    missed: Array  # (spans, 2), of the logs that share UTC
    lost: float  # seconds, in those spans and in the gaps of other logs
    breaks: int  # gaps that do not state their length
    faults: list[Fault]


def measure(events: Events) -> Coverage:
    """A log does not say when its run began or ended, so this goes from event to event.

    A log with no UTC is taken to begin with its stream.
    """
    watched, missed, lost = np.zeros(2), np.empty((0, 2)), 0.0
    for rows in grouped(np.arange(len(events.start)), events.clock):
        is_utc, is_in_samples = events.is_utc[rows[0]], events.is_in_samples[rows[0]]
        receivers = _by_receiver(rows, events) if is_utc else [rows]
        spans = np.concatenate([_covered(each, events) for each in receivers])
        spans = joined(*spans[np.argsort(spans[:, 0])].T)
        holes = np.column_stack([spans[:-1, 1], spans[1:, 0]])
        watched[int(is_in_samples)] += np.diff(spans).sum()
        lost += float(np.diff(holes).sum()) * (not is_in_samples)
        missed = np.r_[missed, holes] if is_utc else missed
    faults = [_fault(kind, events) for kind in sorted({*events.kind.values} - {"signal"})]
    breaks = int((events.of_kind("gap") & events.is_unmeasured).sum())
    return Coverage(watched, missed, lost, breaks, faults)


def _fault(kind: str, events: Events) -> Fault:
    """A fault that went on was logged in parts."""
    is_ours = events.of_kind(kind)
    rows, channels = np.flatnonzero(is_ours), np.nan_to_num(events.channel)
    rows = rows[np.lexsort((events.start[rows], channels[rows], events.clock[rows]))]
    pauses = events.indices[rows[1:], 0] - events.indices[rows[:-1], 1]
    is_part = (pauses >= 0) & (pauses < {"gap": 0, "stuck": 1}.get(kind, FAULT_PAUSE))
    is_part &= (np.diff(channels[rows]) == 0) & (np.diff(events.clock[rows]) == 0)
    seconds = float(events.length[is_ours & ~events.is_in_samples].sum())
    return Fault(kind, len(rows) - int(is_part.sum()), seconds)


def _by_receiver(rows: Array, events: Events) -> list[Array]:
    """Logs that follow one another are one receiver's, and those that overlap are several."""
    receivers: list[Array] = []
    for log in sorted(grouped(rows, events.log[rows]), key=lambda each: events.start[each].min()):
        first = events.start[log].min()
        free = (at for at, each in enumerate(receivers) if events.start[each].max() <= first)
        if (at := next(free, None)) is None:
            receivers.append(log)
        else:
            receivers[at] = np.r_[receivers[at], log]
    return receivers


def _covered(rows: Array, events: Events) -> Array:
    """The spans that one receiver watched."""
    rows = rows[np.argsort(events.start[rows], kind="stable")]
    starts, is_gap = events.start[rows], events.of_kind("gap")[rows]
    stops, is_utc = starts + events.length[rows], events.is_utc[rows[0]]
    absent = np.column_stack([starts, stops])[is_gap]
    if is_utc:
        is_break = is_gap & events.is_unmeasured[rows]
        absent = np.r_[absent, _outages(starts, stops, events.seconds[rows], is_break)]
    absent = joined(*absent[np.argsort(absent[:, 0])].T) if len(absent) else absent
    return np.concatenate([[starts[0] * is_utc], absent.ravel(), [stops.max()]]).reshape(-1, 2)


def _outages(starts: Array, stops: Array, seconds: Array, is_break: Array) -> Array:
    """Where UTC went on and the count of samples did not, as in a break or between two runs."""
    reached = np.maximum.accumulate(stops)[:-1]
    lengths = np.minimum(abs(np.diff(starts - seconds)), starts[1:] - reached)
    firsts = np.where(is_break[:-1], reached, starts[1:] - lengths)
    return np.asarray(np.column_stack([firsts, firsts + lengths])[lengths > _JITTER])
