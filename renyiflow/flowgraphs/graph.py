"""Blocks, and what `|` makes of blocks, lists and functions."""

import inspect
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NoReturn, Protocol, Self, TypeAlias, cast

from renyiflow.errors import CheckpointError, WiringError
from renyiflow.flowgraphs import display
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.contract import Node, walk
from renyiflow.flowgraphs.runner import Outcome, Run
from renyiflow.flowgraphs.wiring import FilterGuard, check_used_once
from renyiflow.numerics.samples import Samples

Link: TypeAlias = "Block | Callable[..., Any] | list[Link]"  # what can stand beside `|`


class Generating(Protocol):
    """A block whose `is_source` is true."""

    def generate(self) -> Iterator[Chunk | None]: ...


class Block(Node):
    """A step in a flowgraph.

    Write `update` if each sample gives one sample, and `work` otherwise. Keep state in attributes,
    never in a generator's frame: they are what a checkpoint saves.
    """

    __array_ufunc__ = None  # so that `array | block` comes to __ror__, which explains

    def __or__(self, after: Link) -> "Flowgraph":
        return Flowgraph(self, after)

    def __ror__(self, before: Link) -> "Flowgraph":
        return Flowgraph(before, self)

    def __iter__(self) -> Iterator[Chunk]:
        return iter(Flowgraph(self))

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """See `Flowgraph.run`."""
        return Flowgraph(self).run(*args, **kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(display.arguments_of(self))})"

    def _repr_svg_(self) -> str:
        """Jupyter draws this."""
        return display.as_svg(getattr(self, "_links", [self]))


class Flowgraph(Block):
    """What `|` makes. With a source at its head it runs, once; without one it is a larger block."""

    def __init__(self, *links: Link) -> None:
        parts = list(map(_as_block, links))
        self._written = [each for part in parts for each in getattr(part, "_links", [part])]
        self._blocks: list[Block] = []
        for block in (each for part in parts for each in _flattened(part)):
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

    def _inner_blocks(self) -> list[Block]:
        return self._blocks

    @property
    def finished(self) -> bool:  # type: ignore[override]
        is_satisfied = getattr(self._blocks[-1], "is_satisfied", False)
        return is_satisfied or any(block.finished for block in self._blocks)

    def _push(self, chunk: Chunk, first: int) -> Iterator[Chunk]:
        if first == len(self._blocks):
            yield chunk
            return
        block, following = self._blocks[first], self._blocks[first + 1 : first + 2]
        if following and (fused := block._work_with(following[0], chunk)):
            yield from self._push(fused, first + 2)
            return
        for output in block.work(chunk if block._only_reads else chunk.protected()):
            yield from self._push(output, first + 1)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        return self._push(chunk, 0)

    def generate(self) -> Iterator[Chunk | None]:
        """The output, with None at each point where every block is between chunks."""
        chunks = cast(Generating, self._blocks[0]).generate()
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

    def run(
        self,
        checkpoint: str | os.PathLike[str] | None = None,
        *,
        checkpoint_interval: float | None = None,
        started: Callable[[], None] | None = None,
        progress: Callable[[], None] | None = None,
    ) -> Outcome:
        """Run to the end of the stream, or until `stop`, Ctrl-C or SIGTERM.

        The first signal stops between chunks and leaves every file whole; a second aborts.

        Args:
            checkpoint: A file to resume from, if it exists, and to save to along the way.
            checkpoint_interval: Seconds between saves. By default it is 10, or longer if saving
                would take 2% of the time or write over a megabyte a second.
            started: Called once everything has opened.
            progress: Called after each of the source's chunks.
        """
        if self._is_entered:
            assert self._run
            if checkpoint is not None:
                raise WiringError("run(checkpoint=...) opens the flowgraph itself: drop the `with`")
            return self._run.finish(started, progress)
        self._run = self._prepared(checkpoint, checkpoint_interval)
        with self._run:
            return self._run.finish(started, progress)

    def _prepared(
        self, checkpoint: str | os.PathLike[str] | None = None, interval: float | None = None
    ) -> Run:
        if not self.is_source:
            raise WiringError(f"{self} has no source: begin with one, such as FileSource")
        for block in walk(self):
            if isinstance(block, GeneratorStep) and not block.is_source:
                raise WiringError(f"{block} cannot be fed by a branch: write a Block, or use Map")
        return Run(self, self.generate, checkpoint, interval)

    def stop(self) -> None:
        """End the run at the next chunk. Safe to call from any thread or block."""
        self.stopping.set()

    def __enter__(self) -> Self:
        """Open now and close on leaving, even if iteration is abandoned."""
        self._run = self._prepared().__enter__()
        self._is_entered = True
        return self

    def __exit__(self, *error: Any) -> None:
        assert self._run
        self._is_entered = False
        self._run.__exit__(*error)

    def __iter__(self) -> Iterator[Chunk]:
        return self._run.chunks if self._run and self._is_entered else _iterate(self._prepared())

    def __str__(self) -> str:
        return " | ".join(map(str, self._blocks))

    def __repr__(self) -> str:
        return super().__repr__() if self in self._links else " | ".join(map(repr, self._links))

    @property
    def _links(self) -> list[Block]:
        """The blocks as they were written, in which a named chain such as `Monitor` is one."""
        return self._written if type(self) is Flowgraph else [self]


def _iterate(run: Run) -> Iterator[Chunk]:
    with run:
        for chunk in run.chunks:  # noqa: UP028  `yield from` would close it before it is flushed
            yield chunk


def _flattened(block: Block) -> list[Block]:
    return block._blocks if isinstance(block, Flowgraph) else [block]


def _as_block(link: Link) -> Block:
    if isinstance(link, Block):
        return link
    if isinstance(link, list):
        return Tee(*link)
    if isinstance(link, type):
        raise WiringError(f"{link.__name__} is a class: write {link.__name__}()")
    if callable(link):
        return GeneratorStep(link) if inspect.isgeneratorfunction(link) else Map(link)
    if hasattr(link, "update") and hasattr(link, "restore"):
        raise WiringError(
            f"a {type(link).__name__} works on arrays, and is not a block: use its block from "
            "renyiflow.blocks, such as Entropy(estimator), or its method, as Map(estimator.update)"
        )
    raise WiringError(f"a {type(link).__name__} is not a block; ArraySource(x) makes samples one")


class Branched(Block):
    """A block that holds several chains."""

    _only_reads = True  # and each of them looks after itself

    def __init__(self, *branches: Link) -> None:
        if not branches:
            raise WiringError(f"{self} needs at least one branch")
        self._branches = [Flowgraph(branch) for branch in branches]

    def _inner_blocks(self) -> list[Flowgraph]:
        return self._branches

    def parameters(self) -> dict[str, Any]:
        return {}


class Tee(Branched):
    """Gives each chunk to every branch, then passes it on. `source | [a, b]` is short for it.

    Takes any samples, and gives the same samples.
    """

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


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class Map(Block):
    """Applies a function to each chunk's (channels, time) samples. It must keep their length.

    Takes any samples, and gives what the function returns.
    """

    state_fields: ClassVar = {"function": "_function"}  # it may be an estimator's method

    def __init__(self, function: Callable[[Samples], Samples]) -> None:
        self._function, self._guard = function, FilterGuard(function)

    def update(self, samples: Samples) -> Samples:
        if samples.size:
            self._guard.note_call(self)
        return self._function(samples)

    def __str__(self) -> str:
        return f"Map({_name(self._function)})"


class GeneratorStep(Block):
    """A generator function that takes the stream of chunks and yields chunks.

    It pulls its input, where blocks have theirs pushed, so it becomes the source of the rest of
    the chain, with all that came before it inside.
    """

    def __init__(
        self,
        function: Callable[[Iterator[Chunk]], Iterable[Chunk]],
        upstream: "Flowgraph | None" = None,
    ) -> None:
        self.function, self._upstream = function, upstream
        self.is_source = upstream is not None
        self._output, self._is_ending = self._run(), False

    def _inner_blocks(self) -> list[Block]:
        return [self._upstream] if self._upstream else []

    def _input(self) -> Iterator[Chunk]:
        assert self._upstream
        for chunk in self._upstream.generate():
            if chunk is not None:
                yield chunk.protected()
            elif self._is_ending or self.stopping.is_set():
                break
        yield from map(Chunk.protected, self._upstream.drain())

    def _run(self) -> Iterator[Chunk]:
        for chunk in self.function(_Chunks(self._input())):
            if not isinstance(chunk, Chunk):
                raise WiringError(
                    f"{self} yielded a {type(chunk).__name__}; yield chunk.with_samples(...)"
                )
            yield chunk

    def generate(self) -> Iterator[Chunk]:
        for chunk in self._output:  # noqa: UP028  `yield from` would close it before `drain`
            yield chunk

    def drain(self) -> Iterator[Chunk]:
        self._is_ending = True
        return self._output

    def state(self) -> NoReturn:
        raise CheckpointError(
            f"{self} keeps its state in a frame, which cannot be saved: write a Block"
        )

    def __str__(self) -> str:
        return f"the generator function {_name(self.function)}"


class _Chunks(Iterator[Chunk]):
    """Explains itself to a function that takes it for one chunk."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks = chunks

    def __next__(self) -> Chunk:
        return next(self._chunks)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a generator function is given the whole stream, which has no {name!r}: "
            "begin it with `for chunk in chunks:`"
        )
