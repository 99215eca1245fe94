"""Blocks in a chain."""

import inspect
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

from renyiflow.errors import WiringError
from renyiflow.flowgraphs.block import Block, Link
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.functions import GeneratorStep, Map
from renyiflow.flowgraphs.runner import Outcome, Run
from renyiflow.flowgraphs.wiring import check_used_once


class Flowgraph(Block):
    """What `|` makes. With a source at its head it runs, once; without one it is a larger block."""

    def __init__(self, *links: Link) -> None:
        self._blocks: list[Block] = []
        for block in (each for link in links for each in _blocks_of(link)):
            if block.is_source and self._blocks:
                raise WiringError(
                    f"{block} is a source, so it cannot follow {self._blocks[-1]}; "
                    "Stack(a, b) and Add(a, b) join two streams"
                )
            if isinstance(block, GeneratorStep) and self.is_source:
                self._blocks = [GeneratorStep(block.function, Flowgraph(*self._blocks))]
            else:
                self._blocks.append(block)
            self.is_source = self._blocks[0].is_source
        check_used_once(self)
        self.stopping = threading.Event()
        self._run: Run | None = None
        self._is_entered = False

    def parts(self) -> list[Block]:
        return self._blocks

    @property
    def finished(self) -> bool:  # type: ignore[override]
        is_satisfied = getattr(self._blocks[-1], "is_satisfied", False)
        return is_satisfied or any(block.finished for block in self._blocks)

    def _push(self, chunk: Chunk, first: int) -> Iterator[Chunk]:
        if first == len(self._blocks):
            yield chunk
            return
        for output in self._blocks[first].work(chunk):
            yield from self._push(output, first + 1)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        return self._push(chunk, 0)

    def generate(self) -> Iterator[Chunk | None]:
        """The output, with None at each point where every block is between chunks."""
        chunks = self._blocks[0].generate()
        while not self.finished:
            try:
                chunk = next(chunks)
            except StopIteration:
                return
            if chunk is not None:
                yield from self._push(chunk, 1)
            yield None

    def drain(self) -> Iterator[Chunk]:
        for index, block in enumerate(self._blocks):
            for chunk in block.drain():
                yield from self._push(chunk, index + 1)

    def parameters(self) -> dict[str, Any]:
        return {}

    def state(self) -> dict[str, Any]:
        return {}

    def run(
        self,
        checkpoint: str | os.PathLike[str] | None = None,
        *,
        checkpoint_interval: float = 10.0,
        started: Callable[[], None] | None = None,
        progress: Callable[[], None] | None = None,
    ) -> Outcome:
        """Run to the end of the stream, or until `stop`, Ctrl-C or SIGTERM.

        The first signal stops between chunks and leaves every file whole; a second aborts.

        Args:
            checkpoint: A file to resume from, if it exists, and to save to every
                `checkpoint_interval` seconds and at the end.
            started: Called once everything has opened.
            progress: Called after each of the source's chunks.
        """
        if self._is_entered:
            assert self._run
            if checkpoint is not None:
                raise WiringError("run(checkpoint=...) opens the flowgraph itself: drop the `with`")
            return self._run.finish(started, progress)
        self._run = Run(self, checkpoint, checkpoint_interval)
        with self._run:
            return self._run.finish(started, progress)

    def stop(self) -> None:
        """End the run at the next chunk. Safe to call from any thread or block."""
        self.stopping.set()

    def __enter__(self) -> Self:
        """Open now and close on leaving, even if iteration is abandoned."""
        self._run = Run(self).__enter__()
        self._is_entered = True
        return self

    def __exit__(self, *error: Any) -> None:
        assert self._run
        self._is_entered = False
        self._run.__exit__(*error)

    def __iter__(self) -> Iterator[Chunk]:
        return self._run.chunks if self._run and self._is_entered else _iterate(Run(self))

    def __repr__(self) -> str:
        return " | ".join(map(repr, self._blocks))


def _iterate(run: Run) -> Iterator[Chunk]:
    with run:
        for chunk in run.chunks:  # noqa: UP028  `yield from` would close it before it is flushed
            yield chunk


def _blocks_of(link: Link) -> list[Block]:
    from renyiflow.flowgraphs.branching import Tee  # whose branches are flowgraphs

    if isinstance(link, Flowgraph):
        return link.parts()
    if isinstance(link, Block):
        return [link]
    if isinstance(link, list):
        return [Tee(*link)]
    if isinstance(link, type):
        raise WiringError(f"{link.__name__} is a class: write {link.__name__}()")
    if callable(link):
        return [GeneratorStep(link) if inspect.isgeneratorfunction(link) else Map(link)]
    raise WiringError(f"a {type(link).__name__} is not a block; ArraySource(x) makes samples one")
