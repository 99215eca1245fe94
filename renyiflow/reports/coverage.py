"""How much time the logs cover, how much they miss, and their faults."""

from typing import NamedTuple

import numpy as np

from renyiflow.numerics.samples import Array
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
    order = np.lexsort((events.start, events.clock))
    starts, lengths, clocks = events.start[order], events.length[order], events.clock[order]
    is_gap, stops = events.of_kind("gap")[order], starts + lengths
    watched, missed, lost = np.zeros(2), [np.empty((0, 2))], 0.0
    firsts = np.flatnonzero(np.diff(clocks, prepend=-1)).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(order)], strict=False):
        some, one = slice(first, stop), order[first]
        gaps = np.column_stack([starts[some], stops[some]])[is_gap[some]]
        began = starts[first] * events.is_utc[one]
        if events.is_utc[one]:
            gaps = np.r_[gaps, _outages(starts[some], stops[some], events.seconds[order[some]])]
            missed.append(gaps)
        absent = float(np.diff(gaps).sum())
        lost += absent * (not events.is_in_samples[one])
        watched[int(events.is_in_samples[one])] += max(stops[some].max() - began - absent, 0)
    faults = [_fault(kind, events) for kind in sorted({*events.kind.values} - {"signal"})]
    breaks = int((events.of_kind("gap") & events.is_unmeasured).sum())
    return Coverage(watched, np.concatenate(missed), lost, breaks, faults)


def _fault(kind: str, events: Events) -> Fault:
    rows = events.of_kind(kind)
    return Fault(kind, int(rows.sum()), float(events.length[rows & ~events.is_in_samples].sum()))


def _outages(starts: Array, stops: Array, seconds: Array) -> Array:
    """Where UTC went on and the count of samples did not, as in a break or between two runs."""
    slips, quiet = np.diff(starts - seconds), starts[1:] - np.maximum.accumulate(stops)[:-1]
    lengths = np.minimum(abs(slips), quiet)
    is_out = lengths > _JITTER
    return np.asarray(np.column_stack([starts[1:] - lengths, starts[1:]])[is_out])
