"""Plain functions standing as blocks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from renyiflow.errors import CheckpointError, WiringError
from renyiflow.flowgraphs.block import Block
from renyiflow.flowgraphs.chunk import Chunk, Samples


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class Map(Block):
    """Applies a function to each chunk's (channels, time) samples. It must keep their length."""

    def __init__(self, function: Callable[[Samples], Samples]) -> None:
        self._function = function

    def update(self, samples: Samples) -> Samples:
        return self._function(samples)

    def __repr__(self) -> str:
        return f"Map({_name(self._function)})"


class GeneratorStep(Block):
    """A generator function that takes the stream of chunks and yields chunks.

    It pulls its input, where blocks have theirs pushed, so it becomes the source of the rest of
    the chain, with all that came before it inside.
    """

    def __init__(
        self, function: Callable[[Iterator[Chunk]], Iterable[Chunk]], upstream: Block | None = None
    ) -> None:
        self.function, self._upstream = function, upstream
        self.is_source = upstream is not None
        self._output, self._is_ending = self._run(), False

    def parts(self) -> list[Block]:
        return [self._upstream] if self._upstream else []

    def _input(self) -> Iterator[Chunk]:
        assert self._upstream
        for chunk in self._upstream.generate():
            if chunk is not None:
                yield chunk
            elif self._is_ending or self.stopping.is_set():
                break
        yield from self._upstream.drain()

    def _run(self) -> Iterator[Chunk]:
        for chunk in self.function(_Stream(self._input())):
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

    def __repr__(self) -> str:
        return f"the generator function {_name(self.function)}"


class _Stream(Iterator[Chunk]):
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
