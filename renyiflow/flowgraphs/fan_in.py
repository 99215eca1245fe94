"""Joins several streams into one, in bounded memory."""

import itertools
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from renyiflow.errors import WiringError
from renyiflow.events import Event, is_signal
from renyiflow.flowgraphs.chunk import Chunk, in_order
from renyiflow.flowgraphs.clock import Clock
from renyiflow.flowgraphs.contract import Node, walk
from renyiflow.flowgraphs.ends import Source
from renyiflow.flowgraphs.graph import Branched, Link
from renyiflow.flowgraphs.stream import Stream, Tag, stacked
from renyiflow.numerics.samples import Samples
from renyiflow.state import Stateful

MAX_BACKLOG_BYTES = 1 << 30  # how far one input of a fan-in may run ahead of another
MAX_SKEW = 1 << 24  # samples between the starts of inputs that can be counting alike
# How far a live input is read on, while another waits.
_CHUNKS_AHEAD, _BYTES_AHEAD = 256, 1 << 26


def _is_live(branch: Node) -> bool:
    return any(isinstance(block, Source) and block.is_live for block in walk(branch))


class _Input(Stateful):
    """What one input has given that has not yet gone out."""

    state_fields: ClassVar = {
        "backlog": "backlog", "tags": "tags", "events": "events", "has_ended": "has_ended",
        "clock": "clock",
    }  # fmt: skip

    def __init__(self) -> None:
        self.backlog: list[Chunk] = []  # without their tags and events
        self.tags: list[Tag] = []
        self.events: list[Event] = []
        self.has_ended = False
        self.clock = Clock()

    @property
    def nbytes(self) -> int:
        return sum(chunk.samples.nbytes for chunk in self.backlog)

    @property
    def has_room(self) -> bool:
        is_short = len(self.backlog) < _CHUNKS_AHEAD and self.nbytes < _BYTES_AHEAD
        return is_short and not self.has_ended

    def hold(self, chunk: Chunk) -> None:
        self.tags += chunk.tags
        self.events += chunk.events
        # Inputs may be on different devices, so they meet on the host.
        for part in chunk.replace(samples=chunk.on_host()).split(["frequency"]):
            if part.length:
                self.clock.follow(part)
                stream = part.stream.replace(tuning=self.clock.tuning)
                self.backlog.append(part.replace(tags=(), events=(), stream=stream))

    def drop(self, count: int) -> Chunk:
        """Take up to so many samples from the front."""
        head = self.backlog[0]
        self.backlog[:1] = [head.part(count)] if head.length > count else []
        return head.part(0, count)


class FanIn(Branched):
    """Lines up several streams in the source's time, and ends with the shortest.

    An input that filters have delayed more than another is moved earlier, to the nearest sample.
    An input is NaN where it has a gap and another has not.
    If the inputs have sources, this is a source that pulls from the one that is behind. If none
    has, it feeds them all its own input.
    """

    state_fields: ClassVar = {"inputs": "_inputs", "end": "_end", "events": "_events"}
    _told_once: ClassVar = {"time"}  # the tags that only the first input to have them gives

    def __init__(self, *inputs: Link) -> None:
        super().__init__(*inputs)
        self.is_source = self._branches[0].is_source
        for branch in self._branches:
            if branch.is_source != self.is_source:
                fed = branch if self.is_source else self._branches[0]
                raise WiringError(f"{fed} has no source, though another input of {self} has")
        self._inputs = [_Input() for _ in inputs]
        self._events: list[Event] = []  # that came from before the branches
        self._end: list[Chunk] = []  # of each input, where the output has got to

    def open(self) -> None:
        for block in (inside := list(walk(self))):
            if isinstance(block, Source):
                block.beside(inside)

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, Stream]:
        """The output for chunks that cover the same times."""
        raise NotImplementedError

    def renumbered(self, event: Event, earlier: Sequence[Chunk]) -> Event:
        """An input's event as the output's, given a chunk of each input before it."""
        return event

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return any(each.has_ended and not each.backlog for each in self._inputs)

    def generate(self) -> Iterator[Chunk | None]:
        streams = [branch.generate() for branch in self._branches]
        turns = itertools.cycle(enumerate(self._inputs))
        live = [at for at, each in enumerate(self._branches) if _is_live(each)]
        while not self.finished:
            behind = next(at for at, each in turns if not each.backlog)
            # While it waits, other live inputs must still be read, and must find their senders.
            if not self._pull(behind, streams[behind]) and behind in live:
                for at in live:
                    if at != behind and self._inputs[at].has_room:
                        self._pull(at, streams[at])
            yield from self._release()
            yield None

    def _pull(self, index: int, stream: Iterator[Chunk | None]) -> bool:
        """Give an input one turn. Returns False if it is waiting."""
        has_come = False
        for chunk in stream:
            if chunk is None:
                return has_come
            self._hold(index, chunk)
            has_come = True
        self._finish(index)
        return True

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self._events += chunk.events  # or each branch would bring a copy of them
        for index, branch in enumerate(self._branches):
            if not self._inputs[index].has_ended:
                for output in branch.work(chunk.replace(events=())):
                    self._hold(index, output)
                if branch.finished:
                    self._finish(index)
        yield from self._release()

    def drain(self) -> Iterator[Chunk]:
        for index, each in enumerate(self._inputs):
            if not each.has_ended:
                self._finish(index)
        yield from self._release()
        if not self._end and (events := self._take_events([])):
            yield Chunk(np.empty(0), events=events)

    def _finish(self, index: int) -> None:
        for chunk in self._branches[index].drain():
            self._hold(index, chunk)
        self._inputs[index].has_ended = True

    def _hold(self, index: int, chunk: Chunk) -> None:
        if self._inputs[index].nbytes > MAX_BACKLOG_BYTES:
            raise WiringError(
                f"{self._branches[index]} is over {MAX_BACKLOG_BYTES >> 20:,} MiB ahead of the "
                f"other inputs of {self}"
            )
        self._inputs[index].hold(chunk)

    def _release(self) -> Iterator[Chunk]:
        while all(each.backlog for each in self._inputs):
            if chunks := self._line_up():
                self._end = [chunk.ending() for chunk in chunks]
                yield self._combined(chunks)
        if self._end and (self._events or any(each.events for each in self._inputs)):
            yield self._combined(self._end)

    def _line_up(self) -> list[Chunk]:
        """Take from each input the earliest stretch in which none starts or stops."""
        heads = [each.backlog[0] for each in self._inputs]
        # A rate that comes in a tag is unknown to an input that missed it.
        rate = next((head.rate for head in heads if head.rate), None)
        self._require_same("rates", [head.rate or rate for head in heads])
        self._require_same("decimations", [head.decimation for head in heads])
        prompt = min(heads, key=lambda head: head.delay)
        starts = [
            head.start - round((head.delay - prompt.delay) / head.decimation) for head in heads
        ]
        # Before this, a delayed input has only its filter's run-in, or what has gone out already.
        earliest = self._end[0].start if self._end else min(head.start for head in heads)
        if (start := min(starts)) < earliest and any(head.delay > prompt.delay for head in heads):
            self._inputs[starts.index(start)].drop(earliest - start)
            return []
        if not self._end and max(starts) - start > MAX_SKEW:
            raise WiringError(
                f"the inputs of {self} begin at indices {start:,} and {max(starts):,}, so they do "
                "not count alike: have each count from zero (from_zero=True, or --from-zero)"
            )
        pairs = list(zip(heads, starts, strict=True))
        length = min(head.length if first == start else first - start for head, first in pairs)
        shared = {"rate": rate, "delay": prompt.delay}
        shared["is_live"] = any(head.stream.is_live for head in heads)
        chunks = []
        for (head, first), each in zip(pairs, self._inputs, strict=True):
            if first == start:
                samples = each.drop(length).samples
            else:
                dtype = np.result_type(head.samples.dtype, np.float32)
                samples = np.full((head.channels, length), np.nan, dtype)
            chunks.append(Chunk(samples, start=start, stream=head.stream.replace(**shared)))
        return chunks

    def _combined(self, chunks: list[Chunk]) -> Chunk:
        samples, stream = self.combine(chunks)
        # The inputs' tunings may be those of tags that are yet to go out.
        known = (each.stream.tuning for each in chunks if each.stream.tuning)
        stream = stream.replace(tuning=next(known, None))
        tags, events = self._take_tags(chunks[0].stop), self._take_events(chunks)
        return Chunk(samples, None, chunks[0].start, tags, events=events, stream=stream)

    def _take_tags(self, stop: int) -> tuple[Tag, ...]:
        """Filters do not delay tags, so these stay at their indices."""
        tags: list[Tag] = []
        settled: set[str] = set()  # by an earlier input
        for each in self._inputs:
            each.tags = [tag for tag in each.tags if tag.key not in settled]
            settled |= each.clock.known & self._told_once
            if each.tags:
                said = set(map(repr, tags))  # values may be arrays, which do not compare
                tags += [tag for tag in each.tags if tag.index < stop and repr(tag) not in said]
                each.tags = [tag for tag in each.tags if tag.index >= stop]
        return tuple(in_order(tags))

    def _take_events(self, chunks: Sequence[Chunk]) -> tuple[Event, ...]:
        events, self._events = self._events, []
        for number, each in enumerate(self._inputs):
            events += (self.renumbered(event, chunks[:number]) for event in each.events)
            each.events = []
        return tuple(events)

    def _require_same(self, what: str, values: Sequence[object]) -> None:
        for branch, value in zip(self._branches, values, strict=True):
            if value != values[0]:
                raise WiringError(
                    f"the inputs of {self} have different {what}: "
                    f"{values[0]} from {self._branches[0]}, and {value} from {branch}"
                )


class Stack(FanIn):
    """The channels of several streams, side by side.

    Takes streams of one rate, and gives one stream with all their channels.
    """

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, Stream]:
        # A real channel made complex would have quite another entropy.
        kinds = ["complex" if chunk.samples.dtype.kind == "c" else "real" for chunk in chunks]
        self._require_same("kinds of sample", kinds)
        stream = stacked([chunk.stream for chunk in chunks], [chunk.channels for chunk in chunks])
        return np.concatenate([chunk.samples for chunk in chunks]), stream

    def renumbered(self, event: Event, earlier: Sequence[Chunk]) -> Event:
        """A signal's channel is the output's. A fault's is that of a source, before any bank."""
        is_fault = not is_signal(event)
        if event["channel"] is None or (is_fault and not self.is_source):
            return event
        offset = 0
        for chunk in earlier:
            frames, width = chunk.stream.frames, chunk.stream.bank_width if is_fault else 1
            offset += (
                chunk.channels // (len(np.unique(frames.statistics)) if frames else 1) // width
            )
        moved: Event = {**event, "channel": event["channel"] + offset}
        if "channels" in event:
            moved["channels"] = [channel + offset for channel in event["channels"]]
        return moved


class Add(FanIn):
    """The sum of several streams. Its channels are named and tuned as the first input's.

    Takes streams of one rate and shape, and gives one such stream.
    """

    _told_once: ClassVar = {"time", "frequency"}

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, Stream]:
        self._require_same("channel counts", [chunk.channels for chunk in chunks])
        # As floats, so that integers cannot wrap around.
        dtype = np.result_type(np.float32, *(chunk.samples.dtype for chunk in chunks))
        total = sum((chunk.samples for chunk in chunks[1:]), chunks[0].samples.astype(dtype))
        has_floors = any(chunk.stream.floors != () for chunk in chunks)
        return total, chunks[0].stream.replace(floors=None if has_floors else ())
