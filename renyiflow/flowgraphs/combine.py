"""Applies a function to several streams, whatever their types and rates."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from renyiflow.errors import WiringError
from renyiflow.events import Event, recounted
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.ends import CHUNK_SAMPLES
from renyiflow.flowgraphs.fan_in import FanIn
from renyiflow.flowgraphs.graph import Block, Link
from renyiflow.flowgraphs.stream import Stream, Tag
from renyiflow.flowgraphs.wiring import FilterGuard
from renyiflow.numerics.samples import Samples


class Combine(FanIn):
    """Calls a function with (channels, time) samples of each input, aligned in time.

        Combine(np.subtract, Entropy(every=100), Entropy(every=1000, forgetting=1e-4))
        Combine(lambda x, h: x * (h > -3), np.asarray, Entropy(every=100))

    The output has the rate and the description of the fastest input. Each slower one is repeated:
    a reading over the stretch that it stands for, and a signal's sample over the times nearest to
    it. An input is NaN where it has a gap. The function must give as many samples as it is given.

    Takes streams of any types and rates, and gives what the function returns.
    """

    state_fields: ClassVar = {
        "function": "_function", "fastest": "_fastest", "position": "_position",
        "output": "_output",
    }  # fmt: skip

    def __init__(self, function: Callable[..., Samples], *inputs: Link) -> None:
        if isinstance(function, Block) or not callable(function):
            raise WiringError(f"Combine takes a function and then its inputs, not first {function}")
        super().__init__(*inputs)
        self._function, self._guard = function, FilterGuard(function)
        self._position = 0  # of the next output
        self._fastest: int | None = None
        self._output: Chunk | None = None  # its ending

    def _line_up(self) -> list[Chunk]:
        heads = [each.backlog[0] for each in self._inputs]
        if self._fastest is None:
            self._fastest = self._choose(heads)
            # Before this, some input has only its filter's run-in.
            firsts = (head.stream.edges_in(heads[self._fastest].stream, 0) for head in heads)
            self._position = int(max(firsts))
        lead = heads[self._fastest]
        spans = [head.stream.edges_in(lead.stream, np.r_[head.start, head.stop]) for head in heads]
        for (_, stop), head, each in zip(spans, heads, self._inputs, strict=True):
            if stop <= self._position:
                each.drop(head.length)
                return []
        start = max(self._position, int(min(first for first, _ in spans)))
        stop = int(min(last for _, last in spans))
        self._position = stop = (
            min(stop, lead.start, start + CHUNK_SAMPLES) if start < lead.start else stop
        )
        return [_repeated(head, lead.stream, start, stop) for head in heads]

    def _choose(self, heads: Sequence[Chunk]) -> int:
        """Among equals, the one that filters have delayed least."""
        if self.is_source:
            self._require_same("knowledge of the rate", [bool(head.rate) for head in heads])
        paces = [(head.rate or 1 / head.decimation, -head.delay) for head in heads]
        return paces.index(max(paces))

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, Stream]:
        lead = chunks[self._fastest or 0]
        self._guard.note_call(self)
        samples = self._function(*(chunk.samples for chunk in chunks))
        if np.shape(samples)[-1:] != (lead.length,):
            raise WiringError(
                f"the function of {self} gave {np.shape(samples)} for {lead.length:,} samples"
            )
        output = lead.with_samples(np.asarray(samples))
        return output.samples, output.stream

    def _combined(self, chunks: list[Chunk]) -> Chunk:
        if chunks[0].length:  # a user's function need not cope with no samples
            lead = chunks[self._fastest or 0]
            samples, stream = self.combine(chunks)
            tags = tuple(_not_before(lead, tag) for tag in self._take_tags(lead.stop))
            self._output = Chunk(samples, None, lead.start, tags, stream=stream)
        assert self._output
        output, self._output = self._output, self._output.ending()
        return output.replace(events=self._take_events(chunks))

    def _take_tags(self, stop: int) -> tuple[Tag, ...]:
        pacing = self._inputs[self._fastest or 0]
        due, later = (
            [tag for tag in pacing.tags if (tag.index < stop) == is_due] for is_due in (True, False)
        )
        for each in self._inputs:
            each.tags = later if each is pacing else []
        return tuple(due)

    def renumbered(self, event: Event, earlier: Sequence[Chunk]) -> Event:
        if not self._end:
            return event
        ours, theirs = (self._end[at].stream for at in (self._fastest or 0, len(earlier)))
        return recounted([event], ours.counts_in(theirs))[0]

    def parameters(self) -> dict[str, Any]:
        return {"function": self._function}


def _not_before(lead: Chunk, tag: Tag) -> Tag:
    """For the tags of samples that came before the other inputs began."""
    index, value = max(tag.index, lead.start), tag.value
    if tag.key == "time" and lead.rate:
        value += (index - tag.index) / lead.rate
    return Tag(index, tag.key, value)


def _repeated(chunk: Chunk, grid: Stream, start: int, stop: int) -> Chunk:
    """At these indices of another stream, and NaN at those before its own start."""
    if chunk.stream is grid and chunk.start <= start:
        return chunk.part(start - chunk.start, stop - chunk.start)
    first, last = grid.edges_in(chunk.stream, np.r_[start, stop]) - chunk.start
    chunk = chunk.part(max(first - 2, 0), max(last + 2, 0))
    edges = chunk.stream.edges_in(grid, np.arange(chunk.start, chunk.stop + 1)).clip(start, stop)
    samples = chunk.samples.repeat(np.diff(edges), axis=1)
    if missing := stop - start - samples.shape[1]:
        blank = np.full((chunk.channels, missing), np.nan, np.result_type(samples, np.float32))
        samples = np.concatenate([blank, samples], axis=1)
    return Chunk(samples, start=start, stream=chunk.stream)
