"""What flows between blocks."""

import bisect
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from renyiflow.devices import is_on_gpu, to_host
from renyiflow.errors import ParameterError, WiringError
from renyiflow.events import Event
from renyiflow.flowgraphs.stream import Rows, Stream, Tag
from renyiflow.flowgraphs.tracing import traced
from renyiflow.numerics.samples import Samples

_PLAIN = Stream()
_SHORT = 1 << 14  # samples
_PLACE = "start", "tags", "events"


def _as_rows(samples: Samples) -> Samples:
    if getattr(samples, "ndim", None) not in (1, 2):
        found = getattr(samples, "shape", type(samples).__name__)
        raise ParameterError(f"a chunk holds an array shaped (channels, time), not {found}")
    rows = samples[None] if samples.ndim == 1 else samples.view()
    if isinstance(rows, np.ndarray):
        rows.setflags(write=False)
    return rows


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Chunk:
    """A stretch of a stream. Its samples are read-only, so branches can share them.

    Attributes:
        samples: Shaped (channels, time). One dimension is taken as one channel.
        start: The index of the first sample in this stream.
        tags: Those that fall within the chunk.
        events: Those that have just been found to be over. The chunk may have no samples.
        stream: What the samples are. Any of its fields may be given as a keyword.
    """

    samples: Samples
    start: int
    tags: tuple[Tag, ...]
    events: tuple[Event, ...]
    stream: Stream

    def __init__(
        self,
        samples: Samples,
        rate: float | None = None,
        start: int = 0,
        tags: tuple[Tag, ...] = (),
        *,
        events: tuple[Event, ...] = (),
        stream: Stream = _PLAIN,
        **described: Any,
    ) -> None:
        if rate is not None or described:
            stream = stream.replace(rate=stream.rate if rate is None else rate, **described)
        place = {"start": int(start), "tags": tags, "events": events}
        vars(self).update(place, samples=_as_rows(samples), stream=stream)

    @property
    def channels(self) -> int:
        return len(self.samples)

    @property
    def length(self) -> int:
        return int(self.samples.shape[1])

    @property
    def stop(self) -> int:
        return self.start + self.length

    @property
    def rate(self) -> float | None:
        return self.stream.rate

    @property
    def decimation(self) -> int:
        return self.stream.decimation

    @property
    def delay(self) -> float:
        return self.stream.delay

    @property
    def quantity(self) -> str:
        return self.stream.quantity

    @property
    def centres(self) -> Rows | None:
        return self.stream.centres

    def source_indices(self) -> Samples:
        """For each sample, the last of the source's samples that it stands for."""
        return np.arange(self.start + 1, self.stop + 1) * self.decimation - 1

    def on_host(self) -> Samples:
        """The samples as a NumPy array, fetched from the GPU if they are there."""
        return to_host(self.samples)

    def protected(self) -> "Chunk":
        """For code that might write to the samples: a copy, as CuPy has no read-only arrays."""
        return self.replace(samples=self.samples.copy()) if is_on_gpu(self.samples) else self

    def replace(self, **fields: Any) -> "Chunk":
        """With these fields and no other change. The caller answers for the description."""
        if "samples" in fields:
            fields["samples"] = _as_rows(fields["samples"])
        chunk = object.__new__(type(self))
        vars(chunk).update(vars(self), **fields)
        return chunk

    def with_samples(self, samples: Samples, **changes: Any) -> "Chunk":
        """Other samples in the same place in the stream.

        Picked rows and a gain are recognised, and the description follows them. Any other samples
        with as many rows are taken to be the same channels. `changes` are fields of the chunk or
        of its `stream`.
        """
        rows = self.samples if samples is self.samples else _as_rows(samples)
        place = {name: changes.pop(name) for name in _PLACE if name in changes}
        if "start" in place:
            place["start"] = int(place["start"])
        if "stream" in changes:
            stream = changes.pop("stream")
        elif rows.shape[1] == self.length:
            stream = traced(self.stream, self.samples, rows)
        else:
            stream = self._of_another_length(rows, "start" in place, changes)
            if self.rate and changes.get("rate") and "tags" not in place:
                start, ratio = place.get("start", self.start), changes["rate"] / self.rate
                last = max(start + rows.shape[1] - 1, start)
                place["tags"] = tuple(
                    Tag(min(max(int(index * ratio), start), last), *rest)
                    for index, *rest in self.tags
                )
        return self.replace(samples=rows, stream=stream.replace(**changes), **place)

    def _of_another_length(self, rows: Samples, is_placed: bool, changes: dict[str, Any]) -> Stream:
        length = rows.shape[1]
        is_beginning = length < self.length and (not length or _is_same(rows, self.samples))
        if not (is_placed or is_beginning):
            raise WiringError(
                f"with_samples was given {length:,} samples in place of {self.length:,}, so their "
                "rate and indices are unknown: use Decimation or chunk.part, or give start and rate"
            )
        stream = self.stream if len(rows) == self.channels else self.stream.mixed(len(rows))
        if self.rate and changes.get("rate") and "decimation" not in changes:
            ratio = self.decimation * self.rate / changes["rate"]
            # Any other ratio cannot be counted in the source's samples, so it starts a new count.
            is_whole = ratio >= 1 and abs(ratio - round(ratio)) < 1e-9
            if is_whole:
                stream = stream.replace(decimation=round(ratio))
            else:
                stream = stream if stream.centres is None else stream.mixed(len(rows))
                stream = stream.replace(decimation=1, delay=0.0, time=None)
        return stream if is_beginning or not stream.floors else stream.replace(floors=None)

    def part(self, first: int, stop: int | None = None) -> "Chunk":
        """The samples at [first:stop], counted within the chunk, with their tags."""
        first, stop, _ = slice(first, stop).indices(self.length)
        start = self.start + first
        return self.replace(
            samples=self.samples[:, first:stop],
            start=start,
            tags=tuple(tag for tag in self.tags if start <= tag.index < self.start + stop),
            events=() if first else self.events,
            stream=self.stream.after(tag for tag in self.tags if tag.index < start),
        )

    def split(self, keys: Collection[str], also: Collection[int] = ()) -> Iterator["Chunk"]:
        """In parts, so that each tag with one of these keys, and each index `also`, begins one."""
        wanted = (*also, *(tag.index for tag in self.tags if tag.key in keys))
        if not (cuts := {index for index in wanted if self.start < index < self.stop}):
            yield self
            return
        tags, stream, events = in_order(self.tags), self.stream, self.events
        for start, stop in itertools.pairwise(sorted({self.start, self.stop, *cuts})):
            samples = self.samples[:, start - self.start : stop - self.start]
            within = tags_within(tags, start, stop)
            yield Chunk(samples, None, start, within, events=events, stream=stream)
            stream, events = stream.after(within), ()

    def ending(self) -> "Chunk":
        """With no samples, tags or events, at the place where the next chunk is expected."""
        blank = np.empty((self.channels, 0), self.samples.dtype)
        return Chunk(blank, start=self.stop, stream=self.stream.after(self.tags))


def _is_same(beginning: Samples, samples: Samples) -> bool:
    return np.array_equal(to_host(beginning), to_host(samples[:, : beginning.shape[1]]), True)


def in_order(tags: Sequence[Tag]) -> list[Tag]:
    return sorted(tags, key=attrgetter("index"))


def tags_within(tags: Sequence[Tag], start: int, stop: int) -> tuple[Tag, ...]:
    """Of tags that are in order."""
    first, last = (bisect.bisect_left(tags, at, key=attrgetter("index")) for at in (start, stop))
    return tuple(tags[first:last])


def join(chunks: Sequence[Chunk]) -> Chunk:
    """Consecutive chunks as one, on the host."""
    return chunks[0].replace(
        samples=np.concatenate([chunk.on_host() for chunk in chunks], axis=1),
        tags=tuple(tag for chunk in chunks for tag in chunk.tags),
        events=tuple(event for chunk in chunks for event in chunk.events),
    )


def hold(chunks: list[Chunk], chunk: Chunk) -> None:
    """Append a chunk, joined to the last if that is short, so that few are held."""
    last = chunks[-1] if chunks else None
    if last and last.length < _SHORT and (last.stop, last.rate) == (chunk.start, chunk.rate):
        chunk = join([chunks.pop(), chunk])
    chunks.append(chunk)
