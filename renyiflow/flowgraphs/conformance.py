"""The check that every block must pass, ours and yours."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from renyiflow.flowgraphs.chunk import Chunk, join, tags_within
from renyiflow.flowgraphs.contract import walk
from renyiflow.flowgraphs.ends import Source
from renyiflow.flowgraphs.graph import Block, Flowgraph, Link
from renyiflow.flowgraphs.stream import Tag
from renyiflow.numerics.samples import Samples

_TAGS = (Tag(0, "frequency", 433.92e6), Tag(101, "frequency", 868e6))
_RATE = 1e6


class _Feed(Source):
    rate = _RATE

    def __init__(self, samples: Samples, lengths: list[int]) -> None:
        self._samples, self._lengths = samples, lengths
        self.channel_names = tuple(f"input {row}" for row in range(len(np.atleast_2d(samples))))

    def generate(self) -> Iterator[Chunk]:
        for length in itertools.cycle(self._lengths):
            start, stop = self.position, min(self.position + length, self._samples.shape[-1])
            if start == self._samples.shape[-1]:
                return
            yield self.emit(self._samples[..., start:stop], tags_within(_TAGS, start, stop))

    def parameters(self) -> dict[str, Any]:
        return {}


class _Record(Block):
    state_fields: ClassVar = {"chunks": "chunks"}

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self.chunks += [chunk] * bool(chunk.length or chunk.events)
        yield chunk


def check_block(
    make: Callable[[], Link],
    samples: Samples | None = None,
    *,
    tolerance: float = 1e-6,
    result: Callable[[Any], object] | None = None,
) -> None:
    """Raise AssertionError, naming the rule, if a block breaks the contract.

    The output, tags, events and files must be the same whether the input comes whole, a sample at
    a time, in uneven or empty chunks, or across a checkpoint; and the input must be left as it was.
    The output's description must be true: its rate and indices fit its samples, and a row that
    has an input's name comes from that input. A source, which must be finite, is checked
    across a checkpoint only.

    Args:
        make: Makes a new block each time that it is called.
        samples: The input. By default, two channels of real noise.
        tolerance: The largest difference allowed in a sample.
        result: Takes a block that has run, and returns anything else to compare.
    """
    if samples is None:
        samples = np.random.default_rng(0).normal(size=(2, 700)).astype(np.float32)
    samples, original = np.array(samples), np.array(samples)
    whole, uneven = [samples.shape[-1]], [97, 1, 16, 33, 5]

    def run(lengths: list[int], checkpoint: Path | None = None, chunks: int = -1) -> dict[str, Any]:
        block, record, countdown = make(), _Record(), itertools.count(chunks - 1, -1)
        graph = Flowgraph(block, record)
        is_fed = not graph.is_source
        graph = _Feed(samples, lengths) | graph if is_fed else graph
        graph.run(checkpoint, progress=lambda: None if next(countdown) else graph.stop())
        if not np.array_equal(samples, original, equal_nan=True):
            raise AssertionError("the block changed its input")
        files = [file for each in walk(graph) for file in each.writes() if isinstance(file, Path)]
        _check_description(record.chunks, is_fed)
        return _summary(record.chunks) | {
            "files": [file.read_bytes() for file in files],
            "result": result and result(block),
        }

    def resumed() -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            run(uneven, Path(folder, "checkpoint"), chunks=3)
            return run(uneven, Path(folder, "checkpoint"))

    expected = _attempt("as one chunk", lambda: run(whole))
    trials: dict[str, Callable[[], dict[str, Any]]] = {
        "a sample at a time": lambda: run([1]),
        "in uneven chunks": lambda: run(uneven),
        "with empty chunks": lambda: run([0, 150, 0, 0, 7]),
        "across a checkpoint": resumed,
    }
    for how, trial in trials.items():
        for what, found in _attempt(how, trial).items():
            if not _is_same(found, expected.get(what), tolerance):
                raise AssertionError(f"run {how}, the block gave different {what}")
    _check_names(make, samples, tolerance)


def _check_description(chunks: list[Chunk], is_fed: bool) -> None:
    for chunk in chunks:
        stream = chunk.stream
        floors = [each.powers for each in stream.floors or ()]
        for part in stream.names, stream.tunings, stream.centres, *floors:
            if part is not None and len(part) != chunk.channels:
                raise AssertionError(f"{chunk.channels} rows have the description of {len(part)}")
        if any(not chunk.start <= tag.index < chunk.stop for tag in chunk.tags):
            raise AssertionError("a tag lies outside its chunk")
        if is_fed and chunk.decimation > 1 and not np.isclose(stream.source_rate or _RATE, _RATE):
            raise AssertionError("its rate and its decimation disagree")


def _check_names(make: Callable[[], Link], samples: Samples, tolerance: float) -> None:
    """Change the first input alone. If any named row follows, it must be one with its name."""

    def output(fed: Samples) -> Chunk | None:
        graph, chunks = Flowgraph(make()), list[Chunk]()
        # Trials on other samples must not leave their files behind.
        if not (graph.is_source or any(each.writes() for each in walk(graph))):
            chunks += (chunk for chunk in _Feed(fed, [fed.shape[-1]]) | graph if chunk.length)
        return join(chunks) if chunks else None

    if samples.ndim < 2 or len(samples) < 2:
        return
    changed = np.concatenate([samples[:1, ::-1], samples[1:]])
    was, now = output(samples), output(changed)
    if was and now and now.stream.names and was.samples.shape == now.samples.shape:
        rows = zip(now.stream.names, was.samples, now.samples, strict=True)
        moved = {name for name, *both in rows if not _is_same(both[0], both[1], tolerance)}
        if moved - {""} and not any("input 0" in name for name in moved):
            raise AssertionError(
                f"a row that comes from input 0 is described as {min(moved - {''})}: "
                "pass stream=chunk.stream.select(rows) to with_samples"
            )


def _attempt(how: str, trial: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return trial()
    except Exception as error:
        reason = "it writes to its input" if "read-only" in str(error) else error
        raise AssertionError(f"run {how}, the block failed: {reason}") from error


def _summary(chunks: list[Chunk]) -> dict[str, Any]:
    if not chunks:
        return {"samples": None}
    output = join(chunks)
    return {
        "samples": output.samples,
        "indices": np.concatenate([chunk.source_indices() for chunk in chunks]),
        "tags": output.tags,
        "events": sorted(map(repr, output.events)),
        "descriptions": {
            (chunk.rate, chunk.decimation, chunk.delay, chunk.quantity) for chunk in chunks
        },
    }


def _is_same(found: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(found, np.ndarray) or isinstance(expected, np.ndarray):
        same_shape = np.shape(found) == np.shape(expected)
        return same_shape and np.allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True)
    return bool(found == expected)
