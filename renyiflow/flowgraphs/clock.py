"""The one clock: from the index of a source's sample to seconds, UTC and frequency."""

import bisect
import math
from operator import itemgetter
from typing import Any, ClassVar

from renyiflow.events import Event, iso_time
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.stream import Mark, Stream
from renyiflow.state import Stateful

CLOCK_KEYS = "time", "frequency", "gap"  # of the tags that move it
CLOCK_WAS_SET = 1e8  # seconds since 1970. A radio whose clock was never set counts from about zero
_MOST_MARKS = 4096  # of each kind. Past that, the older half is thinned out


class Clock(Stateful):
    """Follows a stream and remembers its past, so that an event is dated by where it began.

    All indices here are the source's.
    """

    state_fields: ClassVar = {"rates": "_rates", "tunings": "_tunings", "times": "_times"}

    def __init__(self) -> None:
        self._rates: list[tuple[int, float, float]] = []  # from an index and its seconds on
        self._tunings: list[Mark] = []
        self._times: list[Mark] = []

    @property
    def rate(self) -> float | None:
        """The source's, as it is now."""
        return self._rates[-1][2] if self._rates else None

    @property
    def tuning(self) -> Mark | None:
        return self._tunings[-1] if self._tunings else None

    @property
    def known(self) -> set[str]:
        """The keys of the tags whose values it holds."""
        held = {"time": self._times, "frequency": self._tunings}
        return {key for key, marks in held.items() if marks and marks[-1].value is not None}

    def follow(self, chunk: Chunk) -> bool:
        """Take the next chunk. Returns whether its tuning or rate is not that of the last."""
        if not chunk.length:
            return False
        stream, tuning, rate = chunk.stream, self.tuning, self.rate
        now = stream.source_rate
        has_new_rate = bool(now and rate and abs(now / rate - 1) > 1e-9)
        if now and (has_new_rate or not rate):
            index = chunk.start * stream.decimation if rate else 0
            _append(self._rates, (index, self.seconds(index) or 0.0, now))
        # The description recalls tags that never got here. It never overrides one that did.
        for marks, mark in (self._tunings, stream.tuning), (self._times, stream.time):
            if mark and (not marks or mark.index >= marks[-1].index + stream.decimation):
                _append(marks, mark)
        for tag in chunk.tags:
            if tag.key in CLOCK_KEYS:
                known = stream.replace(tuning=None, time=self._times[-1] if self._times else None)
                told = known.after([tag])
                if told.tuning:
                    _append(self._tunings, told.tuning)
                if told.time is not known.time:
                    _append(self._times, told.time)
        return has_new_rate or bool(tuning and self.tuning and self.tuning.value != tuning.value)

    def seconds(self, indices: Any, near: int | None = None) -> Any:
        """Since the source's first sample, at the rate in force `near`. None if that is unknown."""
        if not (segment := _in_force(self._rates, indices if near is None else near)):
            return None
        first, seconds, rate = segment
        return seconds + (indices - first) / rate

    def utc(self, index: int, near: int) -> float | None:
        """In seconds since 1970, by the time in force `near`. With no rate, it is that time."""
        if not (mark := _in_force(self._times, near)) or mark.value is None:
            return None
        if not self._rates:
            return float(mark.value)
        return float(mark.value + self.seconds(index, near) - self.seconds(mark.index))

    def hertz(self, stream: Stream, row: int, near: int, cycles: float = 0.0) -> float | None:
        """Of a row's centre, plus so many cycles a source sample.

        Behind a filter bank or a shift with no known tuning, it counts from the source's centre.
        """
        tuning = stream.replace(tuning=_in_force(self._tunings, near)).tuning_of_rows(row + 1)[row]
        segment = _in_force(self._rates, near)
        if stream.centres is None:
            return None if math.isnan(tuning) else float(tuning)
        if not segment:
            return None
        offset = (stream.centres[row] + cycles) * segment[2]
        return round(float(offset if math.isnan(tuning) else tuning + offset), 3)

    def stamp(self, event: Event, stream: Stream, slack: int = 0) -> Event:
        """Add an event's name, time and frequency, as far as they are known.

        `slack` is how much too early its start may be, which must not put it before a jump in time.
        """
        start, stop, row = event["start"], event["stop"], event["channel"]
        near = min(start + slack, (start + stop) // 2)
        if stream.names and row is not None and stream.names[row]:
            event["name"] = stream.names[row]
        if self._rates:
            event["seconds"] = round(self.seconds(start), 9)
            event["duration"] = round(self.seconds(stop) - self.seconds(start), 9)
        # With no rate, only the time of arrival can date an event.
        moment = self.utc(start, near) if self._rates or stream.is_live else None
        if moment and moment > CLOCK_WAS_SET and (text := iso_time(moment)):
            event["time"] = text
        is_one_band = stream.tunings is None and stream.centres is None
        hertz = self.hertz(stream, row or 0, near) if is_one_band or row is not None else None
        if hertz is not None:
            event["frequency"] = hertz
        if hertz is not None and "channels" in event:
            half = stream.frames.length / stream.decimation / 2 if stream.frames else 0.0
            edges = zip(event["channels"], (-half, half), strict=True)
            event["band"] = [self.hertz(stream, row, near, by) or 0.0 for row, by in edges]
        return event


def _in_force(marks: list[Any], index: int) -> Any:
    following = bisect.bisect(marks, index, key=itemgetter(0))
    return marks[following - 1] if following else None


def _append(marks: list[Any], mark: Any) -> None:
    while marks and marks[-1][0] >= mark[0]:
        marks.pop()
    marks.append(mark)
    if len(marks) > _MOST_MARKS:
        del marks[1 : _MOST_MARKS // 2 : 2]
