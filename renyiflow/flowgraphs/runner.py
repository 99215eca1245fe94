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
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.contract import Node, walk
from renyiflow.flowgraphs.wiring import check_runnable
from renyiflow.storage.files import check_writable, locked

_INTERVAL = 10.0  # seconds between checkpoints, unless they are too costly for that
_REST = 60  # times as long as a save took, before the next: under 2% of the time
_BYTES_A_SECOND = 1e6  # that checkpoints may write, on average


@dataclasses.dataclass(frozen=True)
class Outcome:
    resumed: bool  # from a checkpoint
    stopped: bool  # before the end of the stream
    signal: signal.Signals | None  # the one that stopped it


class _Schedule:
    """When the next checkpoint is due."""

    def __init__(self, interval: float | None) -> None:
        self._interval = interval
        self._due = self._earliest = self._next_urgent = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def note_save(self, seconds: float, size: int) -> None:
        now, rest = time.monotonic(), max(_REST * seconds, size / _BYTES_A_SECOND)
        self._earliest = now + rest
        self._due = now + (max(_INTERVAL, rest) if self._interval is None else self._interval)

    def hurry(self, is_break: bool) -> None:
        """At once, but a stream that keeps breaking must not spend its time on saves."""
        if (now := time.monotonic()) < self._next_urgent:
            self._due = min(self._due, self._earliest)
        else:
            self._due, self._next_urgent = 0.0, now + _INTERVAL * is_break


class Run:
    def __init__(
        self,
        graph: Node,
        generate: Callable[[], Iterator[Chunk | None]],
        checkpoint: str | os.PathLike[str] | None,
        interval: float | None,
    ) -> None:
        self._graph, self._generate, self._schedule = graph, generate, _Schedule(interval)
        self._checkpoint = None if checkpoint is None else Path(checkpoint)
        check_runnable(graph, self._checkpoint)
        self._resources = contextlib.ExitStack()
        self._progress: Callable[[], None] | None = None
        self._signal: signal.Signals | None = None
        self._resumed = self._has_begun = False
        self.chunks = self._chunks()

    def __enter__(self) -> Self:
        blocks = list(walk(self._graph))
        written = [self._checkpoint, *(file for block in blocks for file in block.writes())]
        with contextlib.ExitStack() as resources:
            for path in (file for file in written if isinstance(file, Path)):
                check_writable(path)
                resources.enter_context(locked(path))
            if self._checkpoint and self._checkpoint.exists():
                checkpoints.load(self._checkpoint, self._graph)
                self._resumed = True
            for block in blocks:
                block._has_run, block.stopping = True, self._graph.stopping
                block.open()
                resources.callback(block.close)
            self._save()  # a graph that cannot be saved is better refused now than later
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
        self._has_begun = is_first = True
        for chunk in self._generate():
            if chunk is not None:
                # Unless it is saved where a live stream began or broke, a resumed run cannot count
                # what it has missed since.
                has_broken = any(tag.key == "gap" and tag.value is None for tag in chunk.tags)
                if chunk.stream.is_live and (is_first or has_broken):
                    self._schedule.hurry(is_break=not is_first)
                is_first = False
                if chunk.length or chunk.events:
                    yield chunk
                continue
            if self._progress:
                self._progress()
            if self._graph.stopping.is_set():
                break
            if self._checkpoint and self._schedule.is_due():
                self._save()
        # Saved before the drain, which a resumed run undoes by cutting its files back.
        self._save()
        yield from (chunk for chunk in self._graph.drain() if chunk.length or chunk.events)

    def _save(self) -> None:
        if self._checkpoint:
            began = time.monotonic()
            size = checkpoints.save(self._checkpoint, self._graph)
            self._schedule.note_save(time.monotonic() - began, size)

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
        terminals = list(filter(os.isatty, range(3)))
        keeps_log = any(block._keeps_log for block in walk(self._graph))

        def stop(number: int, _: FrameType | None) -> None:
            if signal.Signals(number).name == "SIGHUP":
                # It comes from logrotate, which the log follows by itself, or from a closing
                # terminal, which may send it twice.
                if self._signal or (keeps_log and all(map(os.isatty, terminals))):
                    return
            elif self._signal:
                raise KeyboardInterrupt
            self._signal = signal.Signals(number)
            self._graph.stopping.set()

        with contextlib.ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                names = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"  # each system has three of them
                for number in (each for each in signal.Signals if each.name in names):
                    # A handler that the program chose for itself is left alone.
                    if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                        handlers.callback(signal.signal, number, signal.signal(number, stop))
            yield
