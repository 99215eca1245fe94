"""The events that a page lists, each with its place on the axes."""

import collections
import datetime
import itertools
import threading
from collections.abc import Iterable
from typing import Any

from renyiflow.events import COUNTED_KINDS, Event, count_kinds, is_signal
from renyiflow.viewer.timeline import NOMINAL_RATE, Timeline

MOST_EVENTS = 50_000


def _key(event: Event) -> str:
    """The same for an onset and its signal, and for an event that a resumed run finds again."""
    return event.get("id") or f"{event['kind']} {event['channel']} {event['start']}"


class Journal:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._lock = timeline, threading.Lock()
        self._events: collections.deque[Event] = collections.deque(maxlen=MOST_EVENTS)
        self._recalled: set[str] = set()
        self._earlier = 0  # events that come from before this run
        self.counts = dict.fromkeys(COUNTED_KINDS, 0)
        self.total = self.lost = 0

    def recall(self, events: Iterable[Event]) -> None:
        """Take those of an earlier run, some of which this one may find again."""
        self.add(events)
        self._earlier = self.total
        self._recalled = {_key(each) for each in self._events if each["kind"] != "onset"}

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if self._recalled and _key(event) in self._recalled:
                continue
            with self._lock:
                self._events.append(event)
                self.total += 1
            count_kinds([event], self.counts)
            self.lost += event.get("samples") or 0 if event["kind"] == "gap" else 0

    def after(self, number: int, most: int) -> tuple[int, list[dict[str, Any]]]:
        """Those from this number on that are still held, and the number of the next."""
        with self._lock:
            first = max(number, oldest := self.total - len(self._events))
            events = list(itertools.islice(self._events, first - oldest, first - oldest + most))
        # A break's length is known only once the timeline has gone past it.
        if self._timeline.is_live:
            is_ready = (e["kind"] != "gap" or e["stop"] < self._timeline.stop for e in events)
            events = events[: sum(1 for _ in itertools.takewhile(bool, is_ready))]
        placed = [self._placed(each, at < self._earlier) for at, each in enumerate(events, first)]
        return first + len(events), placed

    def _placed(self, event: Event, is_earlier: bool) -> dict[str, Any]:
        timeline, start, stop = self._timeline, event["start"], event["stop"]
        if event["kind"] == "gap":
            span = [timeline.seconds(start, start - 1), timeline.seconds(stop)]
        else:
            span = [timeline.seconds(start), timeline.seconds(stop, max(stop - 1, start))]
        # An earlier run's indices say nothing of the outages since.
        first = timeline.at(0)
        if is_earlier and first and first.utc and "time" in event:
            moment = datetime.datetime.fromisoformat(event["time"]).timestamp()
            span[0] = first.seconds + moment - first.utc
            span[1] = span[0] + event.get("duration", 0)
        fields: dict[str, Any] = {
            **event,
            "key": _key(event),
            "span": span,
            "isFault": not is_signal(event),
        }
        if "band_cycles" in event:
            fields["frequency"] = event["cycles_per_sample"] * NOMINAL_RATE
            fields["band"] = [each * NOMINAL_RATE for each in event["band_cycles"]]
        return fields
