"""The contract that every block keeps, and that the runner relies on."""

import inspect
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from renyiflow.errors import WiringError
from renyiflow.flowgraphs import attributes
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.numerics.samples import Samples
from renyiflow.state import Outdated, State, Stateful


class Worker:
    """All that a block must do. A run calls `open`, `work` for each chunk, `drain` and `close`."""

    def open(self) -> None:
        """Take hold of files or sockets."""

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        """Yield any number of chunks for this one. By default, one from `update`."""
        samples = self.update(chunk.samples)
        shape = getattr(samples, "shape", ())
        if shape[-1:] != (chunk.length,):
            raise WiringError(
                f"{self} gave {shape or type(samples).__name__} for samples shaped "
                f"{chunk.samples.shape}; to change the length, write a block with work(chunk)"
            )
        yield chunk.with_samples(samples)

    def drain(self) -> Iterator[Chunk]:
        """Yield what is still held, at the end of the stream."""
        yield from ()

    def close(self) -> None:
        """Let go of files and sockets, however the run ended."""

    def update(self, samples: Samples) -> Samples:
        """The short way to write `work`: the output for (channels, time) samples, as long."""
        if type(self).work is Worker.work:
            raise WiringError(f"{self} must define update(samples) or work(chunk)")
        estimator = getattr(self, "estimator", None)
        raise WiringError(
            f"{self} is a block, and works on a stream: write "
            f"(ArraySource(x) | {self!r} | (result := Collect())).run()"
            + f", or call renyiflow.{type(estimator).__name__}'s update"
            * bool(estimator)
        )

    def __str__(self) -> str:
        return type(self).__name__


class Checkpointed(Stateful):
    """How a block is saved. One that lists no `state_fields` has all its attributes saved."""

    is_view = False  # it only shows the stream, so a run may resume with or without it
    kept_to = 0  # the source's index that its output reaches, if `restore` has not cut that back
    # Constructor arguments that do not change the output, and so may differ on resuming.
    _incidental: ClassVar[tuple[str, ...]] = ("chunk_length", "device", "force")
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        block = super().__new__(cls)
        block._arguments = args, kwargs
        return block

    def parameters(self) -> dict[str, Any]:
        """What must match for a checkpoint to apply: by default, the constructor's arguments."""
        args, kwargs = self._arguments
        bound = inspect.signature(self.__init__).bind(*args, **kwargs)  # type: ignore[misc]
        bound.apply_defaults()
        return {key: value for key, value in bound.arguments.items() if key not in self._incidental}

    def state(self) -> State:
        return super().state() | self._undeclared()

    def restore(self, state: State) -> None:
        state = state.converted_for(self) if isinstance(state, Outdated) else state
        super().restore(attributes.apply(self, state, self._undeclared()))

    def _undeclared(self) -> State:
        args, kwargs = self._arguments
        return attributes.capture(self, given=(*args, *kwargs.values()))


class Node(Worker, Checkpointed):
    """A block as the runner sees it."""

    finished = False  # set it to end the stream early
    stopping = threading.Event()  # the runner's own, once running. A block that waits must watch it
    is_source = False
    _has_run = False
    _only_reads = False  # it never writes to its input, so one on the GPU need not be copied
    _keeps_log = False  # which logrotate may rename, and then tell us of with SIGHUP

    def reads(self) -> Sequence[Path | int]:
        """The files or descriptors that it reads, so that nothing is allowed to overwrite them."""
        return ()

    def writes(self) -> Sequence[Path | int]:
        """Those that it writes, so that nothing else is allowed to write them too."""
        return ()

    def _work_with(self, following: "Node", chunk: Chunk) -> Chunk | None:
        """What the following block gives for this one's output, if both can be done at once."""
        return None

    def _inner_blocks(self) -> Sequence["Node"]:
        """The blocks inside this one."""
        return ()


def walk(block: Node) -> Iterator[Node]:
    """A block and all those inside it, sources first."""
    yield block
    for part in block._inner_blocks():
        yield from walk(part)
