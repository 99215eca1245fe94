"""Where a stream is in time and frequency, for the events that are found in it."""

import datetime
import itertools
from collections.abc import Iterator
from typing import Any

from renyiflow.flowgraphs import Chunk
from renyiflow.flowgraphs.chunk import Event

_KEYS = "time", "frequency", "gap", "floor", "frames"


def between_tags(chunk: Chunk) -> Iterator[Chunk]:
    """The chunk in parts, so that every tag that matters here is on the first sample of one."""
    cuts = {tag.index - chunk.start for tag in chunk.tags if tag.key in _KEYS}
    for first, stop in itertools.pairwise(sorted({0, chunk.length, *cuts})):
        yield chunk if stop - first == chunk.length else chunk.part(first, stop)


class Bearings:
    """Follows a stream's tags. All indices and rates here are the source's."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self.frequency: float | None = None
        self.index, self.seconds = 0, 0.0  # where the rate last changed
        self.epoch: float | None = None  # the time at zero seconds

    def is_retuned(self, part: Chunk) -> bool:
        tunings = [tag.value for tag in part.tags if tag.key == "frequency"]
        rate = part.rate and part.rate * part.decimation
        has_moved = bool(tunings) and self.frequency not in (None, tunings[-1])
        return has_moved or bool(rate and self.rate and abs(rate / self.rate - 1) > 1e-9)

    def follow(self, part: Chunk) -> None:
        """Take the next part from `between_tags`."""
        if part.rate and (not self.rate or self.is_retuned(part)):
            now = part.start * part.decimation if self.rate else 0
            self.index, self.seconds = now, self._seconds_at(now)
            self.rate = part.rate * part.decimation
        for tag in part.tags:
            if tag.key == "frequency":
                self.frequency = float(tag.value)
            elif tag.key == "time":
                self.epoch = tag.value - self._seconds_at((tag.index + 1) * part.decimation - 1)

    def _seconds_at(self, index: int) -> float:
        return self.seconds + (index - self.index) / self.rate if self.rate else 0.0

    def stamped(self, event: Event) -> Event:
        """With its time and frequency, as far as they are known."""
        if self.rate:
            seconds = self._seconds_at(event["start"])
            event["seconds"] = round(seconds, 9)
            event["duration"] = round((event["stop"] - event["start"]) / self.rate, 9)
            # A radio whose clock was never set counts from about zero.
            if self.epoch is not None and 1e8 < self.epoch + seconds < 1e11:
                moment = datetime.datetime.fromtimestamp(self.epoch + seconds, datetime.UTC)
                event["time"] = moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if self.frequency is not None:
            event["frequency"] = self.frequency
        return event

    def hertz(self, cycles: float) -> float:
        """Without a known tuning, it is counted from the centre."""
        assert self.rate
        return round((self.frequency or 0.0) + float(cycles) * self.rate, 3)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
