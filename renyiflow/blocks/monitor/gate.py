"""The gate block."""

import logging
import math
import numbers
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from renyiflow.blocks.monitor.detector import SETTLE, Detector
from renyiflow.blocks.monitor.searching import Searching
from renyiflow.errors import ParameterError, WiringError
from renyiflow.events import Event, is_signal, recounted
from renyiflow.flowgraphs import Block, Chunk, Flowgraph, Map, Stream, Tag
from renyiflow.flowgraphs.chunk import hold
from renyiflow.flowgraphs.contract import walk
from renyiflow.flowgraphs.fan_in import MAX_BACKLOG_BYTES
from renyiflow.flowgraphs.graph import Link
from renyiflow.formats.quantities import Duration
from renyiflow.numerics.samples import Array

logger = logging.getLogger(__name__)

# The wait for an event. The searches announce a signal within about a second, or 2¹⁴ samples.
_WAIT_SECONDS, _LEAST_WAIT, _WAIT_WITHOUT_RATE = 2.0, 1 << 15, 1 << 20
_AFFORDABLE_BYTES = 1 << 28  # within which a recording waits as long as a `Detector` may take
_FAR = 1 << 62


class Gate(Block):
    """Passes its input while a control chain, which is fed the same input, says so.

        Gate(Entropy(every=100), above=-3)
        Gate(Monitor(), before="10 ms", after="10 ms")

    With `above` or `below`, each reading decides for the samples that it stands for, and any one
    channel opens the gate. Otherwise the gate is open during each `signal` event. Samples keep
    their indices, so what is left out shows as a jump. The control chain's events are passed on.

    Takes any samples, and gives some of them, under their own indices.

    Args:
        control: Leave it out to use the events that come with the input.
        above, below: Given both, a reading must lie between them or, if they cross, outside them.
        before, after: Margins, as a count of samples or as text such as "10 ms".
        wait: How long samples are held for an event that may cover them. By default it is 2 s of a
            live stream, and more of a recording.
    """

    state_fields: ClassVar = {
        "held": "_held", "spans": "_spans", "onsets": "_onsets", "known": "_known",
        "decided": "_decided", "input": "_input", "end": "_end", "is open": "_is_open",
    }  # fmt: skip

    def __init__(
        self,
        control: "Link | None" = None,
        *,
        above: float | None = None,
        below: float | None = None,
        before: int | str = 0,
        after: int | str = 0,
        wait: int | str | None = None,
    ) -> None:
        self._control = Flowgraph(Map(np.asarray) if control is None else control)
        self._above, self._below = _threshold("above", above), _threshold("below", below)
        self._before, self._after = Duration.of("before", before), Duration.of("after", after)
        self._wait = None if wait is None else Duration.of("wait", wait)
        self._is_by_events = above is None and below is None
        if self._control.is_source:
            raise WiringError(f"{self} feeds its control chain: join two sources with Combine")
        if control is not None and self._is_by_events and not _may_find_signals(self._control):
            raise ParameterError(f"{self._control} finds no signals: give {self} above= or below=")
        # All indices here are the input's.
        self._held: list[Chunk] = []
        self._spans = np.empty((0, 2), np.int64)  # to be passed, in order and apart
        self._onsets: dict[str, int] = {}  # of the signals that go on
        self._known = self._decided = -_FAR  # how far the readings reach, and the output
        self._input: Chunk | None = None  # the ending of each
        self._end: Chunk | None = None
        self._is_open = self._has_warned = False
        self._may_be_deaf = control is None and self._is_by_events

    def _inner_blocks(self) -> list[Flowgraph]:
        return [self._control]

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return self._control.finished

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.length:
            hold(self._held, chunk.replace(samples=chunk.on_host(), events=()))
        if chunk.length or not self._input:
            self._input = chunk.ending()
        events = self._follow(self._control.work(chunk))
        if self._is_by_events:
            self._known = self._input.start - self._wait_in(self._input)
        stop = self._known - self._before.samples_at(self._input.rate if self._held else 1)
        yield from self._release(stop, events)
        if len(self._held) > 1 and self._bytes_held() > MAX_BACKLOG_BYTES:
            raise WiringError(
                f"{self} would hold over {MAX_BACKLOG_BYTES >> 20:,} MiB while it waits for "
                f"{self._control}: shorten its `every`, or the gate's `before` or `wait`"
            )

    def _bytes_held(self) -> int:
        assert self._input
        reach = (self._input.start - self._first) * _width(self._input)  # which counts gaps too
        return (
            reach if reach <= MAX_BACKLOG_BYTES else sum(each.samples.nbytes for each in self._held)
        )

    def drain(self) -> Iterator[Chunk]:
        if self._input:
            events = self._follow(self._control.drain())
            # The last reading also decides for the stretch that was never finished.
            if self._is_open and not self._control.finished:
                self._open(np.array([[self._known, _FAR]]))
            yield from self._release(_FAR, events)

    @property
    def _first(self) -> int:
        return self._held[0].start if self._held else _FAR

    def _wait_in(self, chunk: Chunk) -> int:
        if self._wait:
            return self._wait.samples_at(chunk.rate if self._held else 1)
        wait = max(_WAIT_SECONDS * chunk.rate, _LEAST_WAIT) if chunk.rate else _WAIT_WITHOUT_RATE
        if not chunk.stream.is_live:
            wait = max(wait, min(2 * SETTLE, _AFFORDABLE_BYTES // _width(chunk)))
        return int(min(wait, MAX_BACKLOG_BYTES // 2 // _width(chunk)))

    def _follow(self, readings: Iterator[Chunk]) -> list[Event]:
        assert self._input
        events: list[Event] = []
        for chunk in readings:
            events += (found := recounted(chunk.events, self._input.stream.counts_in(chunk.stream)))
            if self._is_by_events:
                for event in filter(is_signal, found):
                    self._follow_event(event)
            elif chunk.length:
                self._follow_readings(chunk)
        return events

    def _follow_readings(self, chunk: Chunk) -> None:
        assert self._input
        values, above, below = chunk.on_host(), self._above, self._below
        if values.dtype.kind == "c":
            raise WiringError(f"{self} cannot compare I/Q samples: end its control with np.abs")
        tests = [values > above] if above is not None else []
        tests += [values < below] if below is not None else []
        are_crossed = above is not None and below is not None and above > below
        is_open = (tests[0] | tests[1] if are_crossed else tests[0] & tests[-1]).any(axis=0)
        turns = np.flatnonzero(np.diff(is_open, prepend=False, append=False))
        edges = chunk.stream.edges_in(self._input.stream, np.r_[chunk.start + turns, chunk.stop])
        self._known, self._is_open = int(edges[-1]), bool(is_open[-1])
        self._open(edges[:-1].reshape(-1, 2))

    def _follow_event(self, event: Event) -> None:
        assert self._input
        stream = self._input.stream
        start, stop = (
            round((at + stream.delay) / stream.decimation) for at in (event["start"], event["stop"])
        )
        was_announced = self._onsets.pop(event.get("id", ""), None) is not None
        if start < self._decided and not (was_announced or self._has_warned):
            logger.warning("a signal was reported too late for %s: raise its `wait`", self)
            self._has_warned = True
        if event["kind"] == "onset":
            self._onsets[event["id"]] = start
        else:
            self._open(np.array([[start, stop]]))

    def _open(self, spans: Array) -> None:
        self._spans = self._joined(spans)

    def _joined(self, new: Array) -> Array:
        """The spans with these, and their margins, among them."""
        if not len(new):
            return self._spans
        rate = self._input.rate if self._input else None
        margins = -self._before.samples_at(rate), self._after.samples_at(rate)
        spans = np.concatenate([self._spans, new + margins])
        starts, stops = np.sort(spans, axis=0).T
        is_apart = starts[1:] > stops[:-1]
        return np.column_stack([starts[np.r_[True, is_apart]], stops[np.r_[is_apart, True]]])

    def _release(self, stop: int, events: list[Event]) -> Iterator[Chunk]:
        """Pass or drop what is held before `stop`."""
        assert self._input
        spans = self._joined(np.array([[start, _FAR] for start in self._onsets.values()]))
        end = self._end or (self._held[0].part(0, 0) if self._held else self._input).ending()
        while self._first < stop:
            chunk = self._held.pop(0)
            if stop < chunk.stop:
                self._held.insert(0, chunk.part(stop - chunk.start))
            self._decided = min(stop, chunk.stop)
            self._check_for_events(chunk)
            inside = spans.clip(chunk.start, self._decided) - chunk.start
            for first, last in inside[inside[:, 0] < inside[:, 1]].tolist():
                part = chunk.part(first, last)
                yield part.replace(tags=(*_missed_tags(end.stream, part), *part.tags))
                end = part.ending()
        self._spans, self._end = self._spans[self._spans[:, 1] > self._decided], end.ending()
        yield self._end.replace(events=tuple(events))

    def _check_for_events(self, chunk: Chunk) -> None:
        """Only a warning, as a block of the user's own may yet bring some."""
        if self._may_be_deaf and not (chunk.stream.is_searched or len(self._spans) or self._onsets):
            logger.warning("no search comes before %s, so it stays shut: use Gate(Monitor())", self)
        self._may_be_deaf = False

    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in super().parameters().items() if name != "control"}


def _missed_tags(told: Stream, part: Chunk) -> Iterator[Tag]:
    """For a retune, or a jump in time, that came while the gate was shut."""
    stream, tuning, time = part.stream, part.stream.tuning, part.stream.time
    if tuning and tuning != told.tuning and tuning.value is not None:
        yield Tag(part.start, "frequency", tuning.value)
    if time and time != told.time and time.value is None:
        yield Tag(part.start, "gap", None)
    elif time and time != told.time and time.value and stream.source_rate:
        since = stream.seconds_at(part.start) - time.index / stream.source_rate
        yield Tag(part.start, "time", time.value + since)


def _width(chunk: Chunk) -> int:
    """The bytes of all the channels at one time."""
    return int(chunk.channels * chunk.samples.itemsize)


def _threshold(name: str, value: float | None) -> float | None:
    if not (value is None or (isinstance(value, numbers.Real) and not math.isnan(value))):
        raise ParameterError(f"{name} must be a number, not {value!r}")
    return value


def _may_find_signals(control: Flowgraph) -> bool:
    return any(
        isinstance(block, Searching | Detector) or not block.__module__.startswith("renyiflow.")
        for block in walk(control)
    )
