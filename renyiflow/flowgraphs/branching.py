"""Fan-out and fan-in, in bounded memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from renyiflow.devices import to_host
from renyiflow.errors import WiringError
from renyiflow.flowgraphs.block import Block, Link, walk
from renyiflow.flowgraphs.chunk import Chunk, Samples
from renyiflow.flowgraphs.graph import Flowgraph

MAX_BACKLOG_BYTES = 1 << 30  # how far one input of a fan-in may run ahead of another
MAX_SKEW = 1 << 24  # samples between the starts of inputs that can be counting alike


class _Branched(Block):
    def __init__(self, *branches: Link) -> None:
        if not branches:
            raise WiringError(f"{self} needs at least one branch")
        self._branches = [Flowgraph(branch) for branch in branches]

    def parts(self) -> list[Flowgraph]:
        return self._branches

    def parameters(self) -> dict[str, Any]:
        return {}

    def state(self) -> dict[str, Any]:
        return {}


class Tee(_Branched):
    """Gives each chunk to every branch, then passes it on. `source | [a, b]` is short for it."""

    def __init__(self, *branches: Link) -> None:
        super().__init__(*branches)
        for branch in self._branches:
            if branch.is_source:
                raise WiringError(
                    f"a branch of Tee is fed by it, so cannot have a source: {branch}"
                )

    @property
    def is_satisfied(self) -> bool:
        """Whether the stream may end, if nothing follows this block."""
        return all(branch.finished for branch in self._branches)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        for branch in self._branches:
            if not branch.finished:
                for _ in branch.work(chunk):
                    pass
        yield chunk

    def drain(self) -> Iterator[Chunk]:
        for branch in self._branches:
            for _ in branch.drain():
                pass
        yield from ()


class _FanIn(_Branched):
    """Lines up several streams sample by sample, and ends with the shortest.

    An input is NaN where it has a gap and another has not.
    If the inputs have sources, this is a source that pulls from the one that is behind. If none
    has, it feeds them all its own input.
    """

    def __init__(self, *inputs: Link) -> None:
        super().__init__(*inputs)
        self.is_source = self._branches[0].is_source
        for branch in self._branches:
            if branch.is_source != self.is_source:
                fed = branch if self.is_source else self._branches[0]
                raise WiringError(f"{fed} has no source, though another input of {self} has")
        self._backlogs: list[list[Chunk]] = [[] for _ in inputs]
        self._ended = [False] * len(inputs)
        self._has_begun = False

    def open(self) -> None:
        for block in (inside := list(walk(self))):
            block.beside(inside)

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, Samples | None]:
        """The samples, and their step, for chunks that cover the same times."""
        raise NotImplementedError

    @property
    def finished(self) -> bool:  # type: ignore[override]
        return any(
            ended and not held for ended, held in zip(self._ended, self._backlogs, strict=True)
        )

    def generate(self) -> Iterator[Chunk | None]:
        streams = [branch.generate() for branch in self._branches]
        while not self.finished:
            behind = self._backlogs.index([])
            for chunk in streams[behind]:
                if chunk is None:
                    break
                self._hold(behind, chunk)
            else:
                self._end(behind)
            yield from self._release()
            yield None

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        for index, branch in enumerate(self._branches):
            if not self._ended[index]:
                for output in branch.work(chunk):
                    self._hold(index, output)
                if branch.finished:
                    self._end(index)
        yield from self._release()

    def drain(self) -> Iterator[Chunk]:
        for index in range(len(self._branches)):
            if not self._ended[index]:
                self._end(index)
        yield from self._release()

    def _end(self, index: int) -> None:
        for chunk in self._branches[index].drain():
            self._hold(index, chunk)
        self._ended[index] = True

    def _hold(self, index: int, chunk: Chunk) -> None:
        backlog = self._backlogs[index]
        if backlog and sum(held.samples.nbytes for held in backlog) > MAX_BACKLOG_BYTES:
            raise WiringError(
                f"{self._branches[index]} is over {MAX_BACKLOG_BYTES >> 20:,} MiB ahead of the "
                f"other inputs of {self}"
            )
        if chunk.length:
            # Inputs may be on different devices, so they meet on the host.
            backlog.append(chunk.with_samples(chunk.on_host(), step=to_host(chunk.step)))

    def _release(self) -> Iterator[Chunk]:
        while all(self._backlogs):
            yield self._combined(self._line_up())

    def _line_up(self) -> list[Chunk]:
        """Take from each input the earliest stretch in which none starts or stops."""
        heads = [held[0] for held in self._backlogs]
        start, latest = min(head.start for head in heads), max(head.start for head in heads)
        # A rate that comes in a tag is unknown to an input that missed it.
        rate = next((head.rate for head in heads if head.rate), None)
        self._require_same("rates", [head.rate or rate for head in heads])
        self._require_same("decimations", [head.decimation for head in heads])
        if not self._has_begun and latest - start > MAX_SKEW:
            raise WiringError(
                f"the inputs of {self} begin at indices {start:,} and {latest:,}, so they do not "
                "count alike: have each count from zero (from_zero=True, or --from-zero)"
            )
        self._has_begun = True
        length = min(head.stop if head.start == start else head.start for head in heads) - start
        chunks = []
        for head, held in zip(heads, self._backlogs, strict=True):
            if head.start > start:
                missing = np.full(
                    (head.channels, length), np.nan, np.result_type(head.samples.dtype, np.float32)
                )
                chunks.append(head.with_samples(missing, start=start, tags=()))
            else:
                chunks.append(head.part(0, length))
                held[:1] = [head.part(length)] if head.length > length else []
        return [
            chunks[0].with_samples(chunks[0].samples, step=chunks[0].step, rate=rate),
            *chunks[1:],
        ]

    def _combined(self, chunks: list[Chunk]) -> Chunk:
        tags = list(chunks[0].tags)
        for chunk in chunks[1:]:
            said = set(map(repr, tags))  # values may be arrays, which do not compare
            tags += [tag for tag in chunk.tags if repr(tag) not in said]
        samples, step = self.combine(chunks)
        return chunks[0].with_samples(
            samples, step=step, tags=tuple(sorted(tags, key=lambda tag: tag.index))
        )

    def _require_same(self, what: str, values: Sequence[object]) -> None:
        for branch, value in zip(self._branches, values, strict=True):
            if value != values[0]:
                raise WiringError(
                    f"the inputs of {self} have different {what}: "
                    f"{values[0]} from {self._branches[0]}, and {value} from {branch}"
                )

    def state(self) -> dict[str, Any]:
        return {"_backlogs": self._backlogs, "_ended": self._ended, "_has_begun": self._has_begun}


class Stack(_FanIn):
    """The channels of several streams, side by side."""

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, Samples | None]:
        # A real channel made complex would have quite another entropy.
        kinds = ["complex" if chunk.samples.dtype.kind == "c" else "real" for chunk in chunks]
        self._require_same("kinds of sample", kinds)
        step = None
        if any(chunk.step is not None for chunk in chunks):
            unknown = [np.full(chunk.samples.shape, np.nan, np.float32) for chunk in chunks]
            pairs = zip(chunks, unknown, strict=True)
            step = np.concatenate(
                [blank if chunk.step is None else chunk.step for chunk, blank in pairs]
            )
        return np.concatenate([chunk.samples for chunk in chunks]), step


class Add(_FanIn):
    """The sum of several streams."""

    def combine(self, chunks: Sequence[Chunk]) -> tuple[Samples, None]:
        self._require_same("channel counts", [chunk.channels for chunk in chunks])
        # As floats, so that integers cannot wrap around.
        dtype = np.result_type(np.float32, *(chunk.samples.dtype for chunk in chunks))
        return sum((chunk.samples for chunk in chunks[1:]), chunks[0].samples.astype(dtype)), None
