"""Keeps a fault that leaves a hole in the samples from being reported as a signal too."""

from typing import Any

from renyiflow.estimators.monitoring.detection import usual_power
from renyiflow.estimators.samples import Array
from renyiflow.flowgraphs import Chunk
from renyiflow.flowgraphs.chunk import Event

_REMEMBERED = 1024


class Holes:
    def __init__(self) -> None:
        self._recent: list[list[Any]] = []  # each one's channel, start and stop

    def remember(self, events: tuple[Event, ...]) -> None:
        for event in events:
            kind, start, stop = event["kind"], event["start"], event["stop"]
            if kind in ("stuck", "gap") or (
                kind == "invalid" and 2 * event["samples"] > stop - start
            ):
                self._recent.append([event["channel"], start, stop])
        del self._recent[:-_REMEMBERED]

    def explain(
        self, signal: Event, source: int, readings: Chunk, added: float, bank: Array
    ) -> bool:
        """Whether a signal on an input lies among holes that are large enough to have made it.

        `added` is its power summed over its frames, and `bank` the detector's state for the input.
        """
        start, stop, span = signal["start"], signal["stop"], readings.decimation
        slack = 2 * (span + readings.delay)
        holes = [
            (first, last)
            for channel, first, last in self._recent
            if channel in (None, source) and first - slack < stop and start < last + slack
        ]
        if not holes:
            return False
        firsts, lasts = zip(*holes, strict=True)
        missing = sum(lasts) - sum(firsts)
        is_among = min(firsts) - slack <= start and stop <= max(lasts) + slack
        is_mostly = missing + 2 * slack * len(holes) > (stop - start) / 2
        # A short hole can scatter no more energy than it took away.
        is_enough = missing > span / 4 or added * span < 4 * missing * usual_power(bank)
        return bool(is_among and is_mostly and is_enough)

    def state(self) -> dict[str, Any]:
        return {"recent": self._recent}

    def restore(self, state: dict[str, Any]) -> None:
        self._recent = state["recent"]
