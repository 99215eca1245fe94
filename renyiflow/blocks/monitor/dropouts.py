"""Keeps a fault that leaves a dropout in the samples from being reported as a signal too."""

from typing import Any, ClassVar

from renyiflow.detection.signals import usual_power
from renyiflow.events import Event
from renyiflow.flowgraphs import Chunk
from renyiflow.numerics.samples import Array
from renyiflow.state import Stateful

_REMEMBERED = 1024


def _is_dropout(event: Event) -> bool:
    if event["kind"] == "invalid":
        return 2 * (event["samples"] or 0) > event["stop"] - event["start"]
    return event["kind"] in ("stuck", "gap")


class Dropouts(Stateful):
    state_fields: ClassVar = {"recent": "_recent"}

    def __init__(self) -> None:
        self._recent: list[list[Any]] = []  # each one's channel, start and stop

    def remember(self, events: tuple[Event, ...]) -> None:
        dropouts = list(filter(_is_dropout, events))
        # A fault that goes on is reported in parts, which must not crowd out its beginning.
        by_stop = {(each[0], each[2]): each for each in self._recent} if dropouts else {}
        for event in dropouts:
            channel, start, stop = event["channel"], event["start"], event["stop"]
            if not (dropout := by_stop.pop((channel, start), None)):
                self._recent.append(dropout := [channel, start, stop])
            dropout[2] = stop
            by_stop[channel, stop] = dropout
        del self._recent[:-_REMEMBERED]

    def cover(self, signal: Event) -> bool:
        """Whether they take up most of a signal's time on its channel."""
        start, stop = signal["start"], signal["stop"]
        ours = (each[1:] for each in self._recent if each[0] in (None, signal["channel"]))
        return (
            2 * sum(max(min(last, stop) - max(first, start), 0) for first, last in ours)
            > stop - start
        )

    def explain(
        self, signal: Event, source: int, readings: Chunk, added: float, bank: Array
    ) -> bool:
        """Whether a signal on an input lies among dropouts that are large enough to have made it.

        `added` is its power summed over its frames, and `bank` the detector's state for the input.
        """
        start, stop, span = signal["start"], signal["stop"], readings.decimation
        slack = 2 * (span + readings.delay)
        dropouts = [
            (first, last)
            for channel, first, last in self._recent
            if channel in (None, source) and first - slack < stop and start < last + slack
        ]
        if not dropouts:
            return False
        firsts, lasts = zip(*dropouts, strict=True)
        missing = sum(lasts) - sum(firsts)
        is_among = min(firsts) - slack <= start and stop <= max(lasts) + slack
        is_mostly = missing + 2 * slack * len(dropouts) > (stop - start) / 2
        # A short dropout can scatter no more energy than it took away.
        is_enough = missing > span / 4 or added * span < 4 * missing * usual_power(bank)
        return bool(is_among and is_mostly and is_enough)
