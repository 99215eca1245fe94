"""What the searches of a band and of real channels share, as blocks."""

import hashlib
import math
from collections.abc import Callable, Iterator

from renyiflow.detection.rates import FalseAlarms
from renyiflow.errors import require_count
from renyiflow.events import Event
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.clock import CLOCK_KEYS, Clock
from renyiflow.numerics.threads import in_background
from renyiflow.state import State, require_names

_WORTH_A_THREAD = 1 << 17  # samples


class Searching(Block):
    """Passes samples on with events, and marks them as searched, if they are its kind."""

    _only_reads = True

    def __init__(self, false_alarms: float | str, merge: int | None, settle: int | None) -> None:
        self._false_alarms = FalseAlarms.parse(false_alarms)
        self._merge = None if merge is None else require_count("merge", merge, 0, 1 << 60)
        self._settle = None if settle is None else require_count("settle", settle, most=1 << 60)
        self._clock = Clock()
        self._is_used: bool | None = None  # decided by the first samples
        self._unfinished: list[Event] = []
        self._end: Chunk | None = None  # with no samples, where the next are expected

    def _suits(self, chunk: Chunk) -> bool:
        raise NotImplementedError

    def _prepare(self, part: Chunk) -> tuple[list[Event], Callable[[], list[Event]]]:
        """Follow a part that has no jump within it.

        Returns the events that a retune has ended, and the work that only one core can do.
        """
        raise NotImplementedError

    def _finish(self, is_last: bool = False) -> list[Event]:
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        raise NotImplementedError

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if self._is_used is None and chunk.length:
            self._is_used = self._suits(chunk)
        if not self._is_used:
            yield chunk
            return
        # A log must end with the unfinished events, and some of ours may yet turn out finished.
        events, self._unfinished = [*self._unfinished, *chunk.events], []
        if not chunk.length:
            self._unfinished = [event for event in events if "unfinished" in event]
            events = [event for event in events if "unfinished" not in event]
        floors = [each.index // chunk.decimation for each in chunk.stream.floors or ()]
        on_host = chunk.replace(samples=chunk.on_host())
        rest: Callable[[], list[Event]] = list
        for part in on_host.split(CLOCK_KEYS, floors) if chunk.length else ():
            events += rest()
            ended, rest = self._prepare(part)
            events += ended
        stream = chunk.stream.replace(is_searched=True)
        if chunk.samples.size < _WORTH_A_THREAD or self._shares_the_rest(chunk):
            yield chunk.replace(events=(*events, *rest()), stream=stream)
            return
        # The blocks after this one work beside it.
        with in_background(rest) as found:
            yield (chunk := chunk.replace(events=tuple(events), stream=stream))
        if events := found():
            yield chunk.ending().replace(events=tuple(events))

    def _shares_the_rest(self, chunk: Chunk) -> bool:
        return False

    def drain(self) -> Iterator[Chunk]:
        if self._end:
            stream = self._end.stream.replace(floors=(), is_searched=True)
            events = [*self._finish(is_last=True), *self._unfinished]
            events.sort(key=lambda event: "unfinished" in event)
            yield self._end.replace(events=tuple(events), stream=stream)

    def _settings_for(self, chunk: Chunk) -> tuple[float, int | None, int | None]:
        """The false alarms, the longest pause and the time to settle, in this stream's samples."""
        false_alarms = self._false_alarms.per_sample(chunk.stream.source_rate) * chunk.decimation
        merge, settle = (each and each // chunk.decimation for each in (self._merge, self._settle))
        return false_alarms, merge, settle

    @staticmethod
    def _run_in(part: Chunk) -> int:
        """Samples to leave out. A filter starts from zeros, and its first response is no signal."""
        return min(max(math.ceil(2 * part.delay / part.decimation) - part.start, 0), part.length)

    def _stamped(self, is_onset: bool, row: int, start: int, stop: int) -> Event:
        """For these indices of this stream."""
        assert self._end
        stream = self._end.stream
        start, stop = (max(round(at * stream.decimation - stream.delay), 0) for at in (start, stop))
        event = Event(kind="onset" if is_onset else "signal", channel=row, start=start, stop=stop)
        return self._clock.stamp(event, stream, slack=stream.decimation + math.ceil(stream.delay))

    def _identity(self, row: int, start: int, *more: int) -> str:
        """The time tells apart the runs of a live monitor, each of which may count from zero."""
        assert self._end
        began = self._clock.utc(*[start * self._end.decimation] * 2)
        identity = repr((row, start, *more, began and round(began)))
        return hashlib.sha256(identity.encode()).hexdigest()[:12]

    def state(self) -> State:
        return {
            "clock": self._clock.state(),
            "is_used": self._is_used,
            "unfinished": self._unfinished,
            "end": self._end,
        }

    def restore(self, state: State) -> None:
        if not state:  # from a monitor that had no such block, whose `Detector` has open events
            self._is_used = False
            return
        require_names(str(self), state, self.state())
        self._clock.restore(state["clock"])
        self._is_used, self._unfinished = state["is_used"], state["unfinished"]
        self._restore(state)
        self._end = state["end"]
