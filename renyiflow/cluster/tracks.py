"""One entropy track, cut in time and worked out in parallel.

The estimator forgets, so each piece can guess its starting state by running over the samples before
it. But silence and NaN hold a state for any length of time, so every guess is compared with the
state in which the piece before ended, and a piece that guessed wrong is done again.
"""

import collections
import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask.array
import numpy as np
from dask.delayed import delayed

from renyiflow.blocks import FileSource
from renyiflow.cluster.connecting import Scheduler, check_choice, connected
from renyiflow.errors import CheckpointError, ParameterError, require_count
from renyiflow.estimators.forgetting.estimator import ForgettingEntropy
from renyiflow.estimators.forgetting.guarded import Config, count_valid
from renyiflow.flowgraphs import Chunk, Source, Stream
from renyiflow.flowgraphs.chunk import tags_within
from renyiflow.flowgraphs.decimation import Decimation
from renyiflow.flowgraphs.ends import CHUNK_SAMPLES
from renyiflow.formats.raw import RawRecording
from renyiflow.formats.recording import Recording
from renyiflow.numerics.samples import Array, as_samples, check_shape, shape_of, warn_if_transposed
from renyiflow.numerics.threads import single_threaded

PIECE_SAMPLES = 1 << 23  # over all channels
_LEADS = 8  # in a piece at least, so that guessing is a small part of the work

State = dict[str, Any]
Delayed = Any  # Dask's, which is not typed enough to check
LazyArray = Any  # likewise, a dask.array


class _Piece(NamedTuple):
    start: int  # the index of its first sample
    length: int
    lead: Any  # each gives arrays, or is delayed and then does
    samples: Any
    is_integer: bool  # and so all valid


class _Outcome(NamedTuple):
    began: State
    readings: Array
    ended: State
    skipped: Array


class _Stretch:
    """Part of a recording, which a worker reads for itself."""

    def __init__(self, recording: Recording, first: int, stop: int) -> None:
        self._recording, self._first, self._count = recording, first, stop - first

    def __iter__(self) -> Iterator[Array]:
        left, most = self._count, max(CHUNK_SAMPLES // self._recording.channels, 64)
        with contextlib.closing(self._recording.read(self._first, min(most, left or 1))) as arrays:
            while left > 0 and (samples := next(arrays)) is not None:
                yield samples[:, :left]
                left -= samples.shape[1]


@dataclasses.dataclass
class _Job:
    every: int
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        require_count("every", self.every)
        given = ForgettingEntropy(**self.settings).parameters()
        self._config = Config(given["forgetting"], given["window"], given["gap"], given["sigma"])
        self.lead = self._config.lead

    def run(self, state: State, arrays: Iterable[Array], start: int) -> _Outcome:
        estimator, readings = ForgettingEntropy(**self.settings), []
        estimator.doubts_shape = False
        estimator.restore(state)
        before = estimator.skipped
        with single_threaded():
            for samples in arrays:
                keep = slice((-start - 1) % self.every, None, self.every)
                readings.append(estimator.update(samples, keep=keep))
                start += samples.shape[1]
        track = np.hstack(readings or [np.empty(0)])
        return _Outcome(state, track, estimator.state(), estimator.skipped - before)

    def guess(
        self, lead: Iterable[Array], samples: Iterable[Array], start: int, seen: Any
    ) -> _Outcome:
        """`seen` counts each channel's valid samples before the piece, which decides its groups."""
        state: State = {}
        if arrays := list(lead):
            rows = np.hstack(arrays)
            memory = self._config.fresh(*shape_of(rows))
            memory.seen += seen - _count_valid([rows])
            state = self.run(memory.state(), [rows], 0).ended
        return self.run(state, samples, start)

    def confirm(
        self, true: State, guess: _Outcome, samples: Iterable[Array], start: int
    ) -> _Outcome:
        ours, theirs = self._config.restored(true), self._config.restored(guess.began)
        is_right = ours.is_like(theirs, self._config.plan(ours.shape).slots)
        return guess if is_right else self.run(true, samples, start)

    def outcomes(
        self, pieces: Iterable[_Piece], hold: Callable[[Delayed], Delayed] = lambda task: task
    ) -> Iterator[tuple[_Piece, Delayed]]:
        state: Any = None
        seen: Any = 0
        for piece in pieces:
            outcome = delayed(self.guess)(piece.lead, piece.samples, piece.start, seen)
            seen = (
                seen + piece.length
                if piece.is_integer
                else hold(seen + delayed(_count_valid)(piece.samples))
            )
            if state is not None:
                outcome = delayed(self.confirm)(state, outcome, piece.samples, piece.start)
            outcome = hold(outcome)
            state = outcome[2]
            yield piece, outcome

    def count(self, piece: _Piece) -> int:
        return (piece.start + piece.length) // self.every - piece.start // self.every

    def cut_recording(self, source: FileSource) -> Iterator[_Piece]:
        recording = source.recording
        if recording.length is None:
            raise ParameterError(f"{recording.name} cannot seek, so it cannot be shared out")
        portable = source.portable_recording()
        length = max(PIECE_SAMPLES // recording.channels, _LEADS * self.lead)
        begin = recording.length - (source.length or 0)
        is_integer = isinstance(recording, RawRecording) and recording.datatype.part.kind != "f"
        cuts = {*range(begin, recording.length, length), recording.length}
        cuts |= {run.position for run in recording.runs if run.position > begin}
        for first, stop in itertools.pairwise(sorted(cuts)):
            lead = _Stretch(portable, max(first - self.lead, begin), first)
            yield _Piece(
                recording.index_of(first),
                stop - first,
                lead,
                _Stretch(portable, first, stop),
                is_integer,
            )

    def cut_array(self, rows: LazyArray) -> Iterator[_Piece]:
        start, lead = 0, list[Delayed]()
        blocks = rows.to_delayed(optimize_graph=False)[0]
        for length, block in zip(rows.chunks[1], blocks, strict=True):
            yield _Piece(start, length, lead, [block], rows.dtype.kind not in "fc")
            start, lead = start + length, [delayed(_tail)(block, self.lead)]


def _count_valid(arrays: Iterable[Array]) -> Any:
    return sum(np.array([count_valid(row[None]) for row in rows]) for rows in arrays)


def _tail(samples: Array, count: int) -> Array:
    return samples[:, -count:].copy()


def entropy_track(
    samples: LazyArray | FileSource | str | os.PathLike[str],
    *,
    every: int = 1,
    **settings: Any,
) -> LazyArray:
    """What `ForgettingEntropy(**settings)` reads after every so many samples, as a Dask array.

    `samples` is a recording, or a Dask array shaped (time,) or (channels, time). The result has
    the array's dimensions, or is (channels, time), and is within 1e-4 nats of a single pass.
    """
    job = _Job(every, settings)

    def track(pieces: Iterable[_Piece], channels: int) -> list[LazyArray]:
        return [
            dask.array.from_delayed(outcome[1], (channels, job.count(piece)), float)
            for piece, outcome in job.outcomes(pieces)
        ]

    if isinstance(samples, FileSource | str | os.PathLike):
        source = samples if isinstance(samples, FileSource) else FileSource(samples)
        return dask.array.block([track(job.cut_recording(source), source.recording.channels)])
    array = dask.array.asarray(as_samples(samples) if hasattr(samples, "columns") else samples)
    if not array.size > 0:
        raise ParameterError(f"the array's shape must be known, and not empty: it is {array.shape}")
    check_shape(array.shape)
    warn_if_transposed(rows := dask.array.atleast_2d(array))
    if min(rows.chunks[1][:-1], default=math.inf) < _LEADS * job.lead or 0 in rows.chunks[1]:
        length = _LEADS * job.lead
        rows = rows.rechunk((min(max(PIECE_SAMPLES // length, 1), rows.chunksize[0]), length))
    groups = (rows.blocks[number] for number in range(rows.numblocks[0]))
    tracks = dask.array.block([track(job.cut_array(group), len(group)) for group in groups])
    return tracks if array.ndim == 2 else tracks[0]


class ClusterEntropy(Source):
    """`source | Entropy(every=every, **settings)` as one source, worked out on a cluster.

    `workers` and `scheduler` are those of `scan`.
    """

    def __init__(
        self,
        source: FileSource,
        *,
        every: int = 1,
        workers: int | None = None,
        scheduler: Scheduler = None,
        **settings: Any,
    ) -> None:
        check_choice(workers, scheduler)
        self.source, self.length, self._job = source, source.length, _Job(every, settings)
        self._choice, self._resources = (workers, scheduler), contextlib.ExitStack()
        self.skipped = np.zeros(1, int)  # invalid samples, on each channel

    def generate(self) -> Iterator[Chunk]:
        pieces, decimation = list(self._job.cut_recording(self.source)), Decimation(self._job.every)
        client = self._resources.enter_context(connected(*self._choice, len(pieces)))
        tasks = self._job.outcomes(pieces, client.persist)
        # Only so many pieces are under way, so a slow sink does not fill the workers' memory.
        ahead = collections.deque(itertools.islice(tasks, 2 * sum(client.nthreads().values()) + 2))
        stream = Stream(names=self.source.channel_names)
        while ahead:
            piece, task = ahead.popleft()
            ahead += itertools.islice(tasks, 1)
            tags = tags_within(self.source.tags, piece.start, piece.start + piece.length)
            span = Chunk(
                np.broadcast_to(0, piece.length), self.source.rate, piece.start, tags, stream=stream
            )
            stream = span.stream.after(tags)
            outcome = client.compute(task).result()
            self.skipped = self.skipped + outcome.skipped
            yield decimation.output(span, outcome.readings, quantity="entropy")

    def close(self) -> None:
        self._resources.close()

    def reads(self) -> list[Path | int]:
        return self.source.recording.files

    def state(self) -> State:
        raise CheckpointError("a track that is shared out cannot be resumed: drop the checkpoint")
