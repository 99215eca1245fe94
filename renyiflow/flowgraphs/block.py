"""The contract that every block keeps."""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from renyiflow.errors import WiringError, require_count, require_positive
from renyiflow.flowgraphs import saving
from renyiflow.flowgraphs.chunk import Chunk, Samples, Tag

if TYPE_CHECKING:
    from renyiflow.flowgraphs.graph import Flowgraph

Link: TypeAlias = "Block | Callable[..., Any] | list[Link]"  # what can stand beside `|`

CHUNK_SAMPLES = 1 << 20  # over all channels: enough to hide the cost of a call, and to share out


class Block:
    """A step in a flowgraph.

    Write `update` if each sample gives one sample, and `work` otherwise. Keep state in attributes,
    never in a generator's frame: they are what a checkpoint saves.
    """

    # Constructor arguments that do not change the output, and so may differ on resuming.
    incidental: ClassVar[tuple[str, ...]] = ("chunk_length", "device")

    __array_ufunc__ = None  # so that `array | block` comes to __ror__, which explains

    is_source = False
    is_view = False  # it only shows the stream, so a run may resume with or without it
    finished = False  # set it to end the stream early
    has_run = False
    kept_to = 0  # the source's index that its output reaches, if `restore` has not cut that back
    stopping = threading.Event()  # the runner's own, once running. A block that waits must watch it
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        block = super().__new__(cls)
        block._arguments = args, kwargs
        return block

    def update(self, samples: Samples) -> Samples:
        """The output for (channels, time) samples: as long, with any number of channels."""
        raise WiringError(f"{self} must define update(samples) or work(chunk)")

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        """Yield any number of chunks for this one."""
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

    def generate(self) -> Iterator[Chunk | None]:
        """A source's chunks. A live one yields None while it waits, so that it can be stopped."""
        raise WiringError(f"{self} is not a source")

    def open(self) -> None:
        """Take hold of files or sockets. This comes after `restore`."""

    def close(self) -> None:
        """Let go of them, however the run ended."""

    def beside(self, others: Sequence["Block"]) -> None:
        """Told of all the blocks in a fan-in that it is part of, before the stream begins."""

    def parts(self) -> Sequence["Block"]:
        """The blocks inside this one."""
        return ()

    def reads(self) -> Sequence[Path | int]:
        """The files or descriptors that it reads, so that nothing is allowed to overwrite them."""
        return ()

    def writes(self) -> Sequence[Path | int]:
        return ()

    def parameters(self) -> dict[str, Any]:
        """What must match for a checkpoint to apply: by default, the constructor's arguments."""
        args, kwargs = self._arguments
        bound = inspect.signature(self.__init__).bind(*args, **kwargs)  # type: ignore[misc]
        bound.apply_defaults()
        return {
            name: value for name, value in bound.arguments.items() if name not in self.incidental
        }

    def state(self) -> dict[str, Any]:
        """What a checkpoint saves: by default, every attribute that holds data or an estimator."""
        ours = {"_arguments", "has_run", "kept_to", "stopping", "_device", *self.incidental}
        attributes = {
            name: value
            for name, value in vars(self).items()
            # A method is saved through its owner, which for one of our own would never end.
            if name not in ours and getattr(value, "__self__", None) is not self
        }
        args, kwargs = self._arguments
        return saving.capture(attributes, given=(*args, *kwargs.values()))

    def restore(self, state: dict[str, Any]) -> None:
        saving.apply(self, state)

    def __or__(self, after: Link) -> "Flowgraph":
        return _chain(self, after)

    def __ror__(self, before: Link) -> "Flowgraph":
        return _chain(before, self)

    def __iter__(self) -> Iterator[Chunk]:
        return iter(_chain(self))

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """See `Flowgraph.run`."""
        return _chain(self).run(*args, **kwargs)

    def __repr__(self) -> str:
        return type(self).__name__


class Source(Block):
    """A block with no input. Write `generate`, starting from `position`, and yield `emit(...)`."""

    is_source = True
    rate: float | None = None
    length: int | None = None  # of the whole stream, if known
    chunk_length: int | None = None
    position = 0

    def __init__(self, rate: float | None = None, chunk_length: int | None = None) -> None:
        self.rate = None if rate is None else require_positive("rate", rate)
        self.chunk_length = (
            None if chunk_length is None else require_count("chunk_length", chunk_length)
        )

    def length_for(self, channels: int) -> int:
        """How many samples of each channel to put in a chunk."""
        # Short rows are slow, so many channels get larger chunks.
        return self.chunk_length or max(
            CHUNK_SAMPLES // channels, min(4 * CHUNK_SAMPLES // channels, 1024), 64
        )

    def skip_to(self, index: int) -> None:
        """On resuming, output up to `index` was kept. What cannot replay must number from there."""

    def emit(self, samples: Samples, tags: Sequence[Tag] = ()) -> Chunk:
        """The next chunk of the stream."""
        chunk = Chunk(samples, self.rate, self.position, tuple(tags))
        self.position = chunk.stop
        return chunk


class Sink(Block):
    """A block that keeps what it is given. It passes each chunk on, so sinks can be chained."""

    def write(self, chunk: Chunk) -> None:
        raise WiringError(f"{self} must define write(chunk)")

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.length:
            self.write(chunk)
        yield chunk


def walk(block: Block) -> Iterator[Block]:
    """A block and all those inside it, sources first."""
    yield block
    for part in block.parts():
        yield from walk(part)


def _chain(*links: Link) -> "Flowgraph":
    from renyiflow.flowgraphs.graph import Flowgraph  # which is itself a block

    return Flowgraph(*links)
