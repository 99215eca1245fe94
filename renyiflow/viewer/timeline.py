"""Where each sample lies on the page's time axis, and what band it stands for."""

import bisect
import itertools
import math
import time
from operator import attrgetter
from typing import Any, NamedTuple

from renyiflow.flowgraphs import Chunk
from renyiflow.flowgraphs.clock import CLOCK_KEYS, CLOCK_WAS_SET, Clock
from renyiflow.formats.recording import Recording

NOMINAL_RATE = 1e6  # stands in for an unknown one. The page then shows samples and cycles
_MOST_STRETCHES = 1 << 17


class Stretch(NamedTuple):
    """From one of the source's indices on, until the next."""

    first: int
    seconds: float  # on the axis
    rate: float
    tuning: float  # in Hz, or zero
    utc: float | None


class Timeline:
    """A live stream's outages take up their true time. A recording's breaks are closed up."""

    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.stop = 0  # the index that has been reached
        self.has_rate = self.has_tuning = self.is_live = False
        self._clock, self._arrived = Clock(), 0.0
        self._is_fixed = False

    def describe(self, recording: Recording) -> None:
        """Know a whole recording at once."""
        self.has_rate, self._is_fixed = bool(recording.rate), True
        self.has_tuning = self.has_rate and bool(recording.values_of("frequency"))
        self._begin(recording.index_of(0), recording.rate or NOMINAL_RATE, 0.0, None)
        for index, key, value in recording.tags:
            if key == "frequency" and self.has_rate:
                self._begin(index, self.stretches[-1].rate, value, None)
        self.stop = recording.index_of((recording.length or 1) - 1) + 1

    def follow(self, chunk: Chunk) -> None:
        for part in chunk.split(CLOCK_KEYS) if chunk.length and not self._is_fixed else ():
            is_retuned, first = self._clock.follow(part), part.start * part.decimation
            is_broken = any(tag.key == "gap" and tag.value is None for tag in part.tags)
            is_timed = any(tag.key == "time" for tag in part.tags)
            if is_retuned or is_broken or is_timed or not self.stretches:
                self._jump(part, first, is_broken)
            self.stop, self._arrived = part.stop * part.decimation, time.monotonic()

    def _jump(self, part: Chunk, first: int, is_broken: bool) -> None:
        rate, tuning, last = self._clock.rate, self._clock.tuning, self.at(first)
        utc = self._clock.utc(first, first + part.decimation - 1) if rate else None
        utc = utc if utc and utc > CLOCK_WAS_SET else None
        self.is_live = part.stream.is_live
        self.has_rate, self.has_tuning = bool(rate), bool(rate and tuning)
        pause = time.monotonic() - self._arrived if is_broken and last else 0.0
        if utc and last and last.utc:
            late = utc - last.utc - (first - last.first) / last.rate
            # A sender that has started again may also have started its clock again.
            pause = late if late > 0 and not (is_broken and abs(late - pause) > 10) else pause
        hertz = tuning.value if rate and tuning and tuning.value else 0.0
        self._begin(first, rate or NOMINAL_RATE, hertz, utc, pause * self.is_live)

    def _begin(
        self, first: int, rate: float, tuning: float, utc: float | None, pause: float = 0
    ) -> None:
        seconds = self.seconds(first) + pause if self.stretches else first / rate
        if len(self.stretches) >= _MOST_STRETCHES:
            self.stretches = self.stretches[_MOST_STRETCHES // 2 :]
        self.stretches.append(Stretch(first, seconds, rate, tuning, utc))

    @property
    def is_sweeping(self) -> bool:
        """Whether it keeps coming back to tunings that it has left."""
        tunings = [
            key for key, _ in itertools.groupby(each.tuning for each in self.stretches[-256:])
        ]
        return len(tunings) > len(set(tunings)) + 1

    def at(self, index: float) -> Stretch | None:
        """The first one also stands for all that came before it."""
        stretches = self.stretches
        following = bisect.bisect(stretches, index, key=attrgetter("first"))
        return stretches[max(following - 1, 0)] if stretches else None

    def seconds(self, indices: Any, near: float | None = None) -> Any:
        """By the stretch that holds `near`, or else the one index."""
        stretch = self.at(indices if near is None else near)
        return stretch.seconds + (indices - stretch.first) / stretch.rate if stretch else 0.0

    def index(self, seconds: float) -> int:
        stretches = self.stretches
        following = bisect.bisect(stretches, seconds, key=attrgetter("seconds"))
        stretch = stretches[max(following - 1, 0)]
        return stretch.first + math.floor((seconds - stretch.seconds) * stretch.rate)

    def band(self, index: float, is_iq: bool) -> tuple[float, float]:
        """The edges of the source's band there, in Hz."""
        stretch = self.at(index)
        assert stretch
        return stretch.tuning - is_iq * stretch.rate / 2, stretch.tuning + stretch.rate / 2
