"""One run of a flowgraph: its resources, its checkpoints and its end."""

import contextlib
import dataclasses
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, Self

from renyiflow.flowgraphs import checkpoints
from renyiflow.flowgraphs.block import Block, walk
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.wiring import check_runnable


@dataclasses.dataclass(frozen=True)
class Outcome:
    resumed: bool  # from a checkpoint
    stopped: bool  # before the end of the stream
    signal: signal.Signals | None  # the one that stopped it


class Run:
    def __init__(
        self, graph: Block, checkpoint: str | os.PathLike[str] | None = None, interval: float = 0.0
    ) -> None:
        self._graph, self._interval = graph, interval
        self._checkpoint = None if checkpoint is None else Path(checkpoint)
        check_runnable(graph, self._checkpoint)
        self._resources = contextlib.ExitStack()
        self._progress: Callable[[], None] | None = None
        self._signal: signal.Signals | None = None
        self._resumed = self._has_begun = False
        self.chunks = self._chunks()

    def __enter__(self) -> Self:
        if self._checkpoint and self._checkpoint.exists():
            checkpoints.load(self._checkpoint, self._graph)
            self._resumed = True
        with contextlib.ExitStack() as resources:
            for block in walk(self._graph):
                block.has_run, block.stopping = True, self._graph.stopping
                block.open()
                resources.callback(block.close)
            self._save()  # a graph or path that cannot be saved is better refused now than later
            self._resources = resources.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        with self._resources:
            # An abandoned iteration is a stop like any other: held samples still reach the sinks.
            if self._has_begun and kind in (None, GeneratorExit):
                self._graph.stopping.set()
                for _chunk in self.chunks:
                    pass

    def _chunks(self) -> Iterator[Chunk]:
        self._has_begun, saved, wait = True, time.monotonic(), self._interval
        is_first = True
        for chunk in self._graph.generate():
            if chunk is not None:
                # Unless it is saved where a live stream began or broke, a resumed run cannot count
                # what it has missed since.
                if is_first:
                    wait, is_first = 0, False
                elif any(tag.key == "gap" and tag.value is None for tag in chunk.tags):
                    wait = min(wait, self._interval / 100)
                if chunk.length or chunk.events:
                    yield chunk
                continue
            if self._progress:
                self._progress()
            if self._graph.stopping.is_set():
                break
            if self._checkpoint and time.monotonic() >= saved + wait:
                self._save()
                saved, wait = time.monotonic(), self._interval
        # Saved before the drain, which a resumed run undoes by cutting its files back.
        self._save()
        yield from (chunk for chunk in self._graph.drain() if chunk.length or chunk.events)

    def _save(self) -> None:
        if self._checkpoint:
            checkpoints.save(self._checkpoint, self._graph)

    def finish(
        self, started: Callable[[], None] | None, progress: Callable[[], None] | None
    ) -> Outcome:
        self._progress = progress
        with self._catching_signals():
            if started:
                started()
            for _ in self.chunks:
                pass
            self._resources.close()
        return Outcome(self._resumed, self._graph.stopping.is_set(), self._signal)

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def stop(number: int, _: FrameType | None) -> None:
            if self._signal:
                raise KeyboardInterrupt
            self._signal = signal.Signals(number)
            self._graph.stopping.set()

        with contextlib.ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in signal.SIGINT, signal.SIGTERM:
                    # A handler that the program chose for itself is left alone.
                    if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                        handlers.callback(signal.signal, number, signal.signal(number, stop))
            yield
