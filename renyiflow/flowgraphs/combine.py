"""Applies a function to several streams, whatever their types and rates."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from renyiflow.errors import WiringError
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.fan_in import FanIn
from renyiflow.flowgraphs.graph import Block, Link
from renyiflow.flowgraphs.stream import Stream, Tag
from renyiflow.numerics.samples import Samples


class Combine(FanIn):
    """Calls a function with (channels, time) samples of each input, aligned in time.

        Combine(np.subtract, Entropy(every=100), Entropy(every=1000, forgetting=1e-4))
        Combine(lambda x, h: x * (h > -3), np.asarray, Entropy(every=100))

    The output has the rate and the description of the fastest input. Each slower one is repeated:
    a reading over the stretch that it stands for, and a signal's sample over the times nearest to
    it. An input is NaN where it has a gap. The function must give as many samples as it is given.
    """

    state_fields: ClassVar = {"function": "_function", "fastest": "_fastest", "output": "_output"}

    def __init__(self, function: Callable[..., Samples], *inputs: Link) -> None:
        if isinstance(function, Block) or not callable(function):
            raise WiringError(f"Combine takes a function and then its inputs, not first {function}")
        super().__init__(*inputs)
        self._function = function
        self._fastest: int | None = None
        self._output: Chunk | None = None  # its ending

    def _line_up(self) -> list[Chunk]:
        heads = [each.backlog[0] for each in self._inputs]
        if self._fastest is None:
            self._fastest = self._choose(heads)
        lead, pacing = heads[self._fastest], self._inputs[self._fastest]
        spans = [head.stream.edges_in(lead.stream, np.r_[head.start, head.stop]) for head in heads]
        for (_, stop), head, each in zip(spans, heads, self._inputs, strict=True):
            if stop <= lead.start:
                each.drop(head.length)
                return []
        # The output begins once every input has.
        if not self._end and (late := max(start for start, _ in spans) - lead.start) > 0:
            pacing.drop(int(late))
            return []
        lead = pacing.drop(int(min(stop for _, stop in spans)) - lead.start)
        return [
            lead if each is pacing else _repeated(head, lead)
            for head, each in zip(heads, self._inputs, strict=True)
        ]

    def _choose(self, heads: Sequence[Chunk]) -> int:
        """Among equals, the one that filters have delayed least."""
        if self.is_source:
            self._require_same("knowledge of the rate", [bool(head.rate) for head in heads])
        paces = [(head.rate or 1 / head.decimation, -head.delay) for head in heads]
        return paces.index(max(paces))

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, Stream]:
        lead = chunks[self._fastest or 0]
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
        for number, each in enumerate(self._inputs):
            each.tags = each.tags if number == self._fastest else []
        return super()._take_tags(stop)

    def parameters(self) -> dict[str, Any]:
        return {"function": self._function}


def _not_before(lead: Chunk, tag: Tag) -> Tag:
    """For the tags of samples that came before the other inputs began."""
    index, value = max(tag.index, lead.start), tag.value
    if tag.key == "time" and lead.rate:
        value += (index - tag.index) / lead.rate
    return Tag(index, tag.key, value)


def _repeated(slow: Chunk, lead: Chunk) -> Chunk:
    """At the lead's times, and NaN at those before its start."""
    first, stop = lead.stream.edges_in(slow.stream, np.r_[lead.start, lead.stop])
    slow = slow.part(max(first - 2 - slow.start, 0), max(stop + 2 - slow.start, 0))
    edges = slow.stream.edges_in(lead.stream, np.arange(slow.start, slow.stop + 1))
    edges = edges.clip(lead.start, lead.stop)
    samples = slow.samples.repeat(np.diff(edges), axis=1)
    if missing := lead.length - samples.shape[1]:
        blank = np.full((slow.channels, missing), np.nan, np.result_type(samples, np.float32))
        samples = np.concatenate([blank, samples], axis=1)
    return Chunk(samples, start=lead.start, stream=slow.stream)
