"""What flows between blocks."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from renyiflow.devices import to_host
from renyiflow.errors import ParameterError

Samples = Any  # a NumPy or CuPy array
Event = dict[str, Any]  # ready for JSON, with at least `kind`, `channel`, `start` and `stop`


class Tag(NamedTuple):
    """A fact that holds from the sample at `index`, counted from the start of the stream.

    The keys in use are "time" (seconds since 1970), "frequency" and "rate" (Hz), and "gap"
    (how many of the source's samples were lost just before this one, or None if that is unknown).
    The monitor's blocks add "floor" and "frames", for its detector.
    """

    index: int  # type: ignore[assignment]
    key: str
    value: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Chunk:
    """A stretch of a stream. Its samples are read-only, so branches can share them.

    Attributes:
        samples: Shaped (channels, time). One dimension is taken as one channel.
        rate: Samples a second, if known.
        start: The index of the first sample in this stream.
        tags: Those that fall within the chunk.
        decimation: How many of the source's samples each of these stands for.
        quantity: What the samples are, as sinks should label them.
        step: The quantiser's step at each sample, where a block has hidden it by scaling.
        delay: By how many of the source's samples filters have held the signal back.
        centres: Each channel's frequency in cycles a source sample, if a channeliser made it.
        events: Those that have just been found to be over. The chunk may have no samples.
    """

    samples: Samples
    rate: float | None = None
    start: int = 0
    tags: tuple[Tag, ...] = ()
    decimation: int = 1
    quantity: str = "signal"
    step: Samples | None = None
    delay: float = 0.0
    centres: Samples | None = None
    events: tuple[Event, ...] = ()

    def __post_init__(self) -> None:
        samples = self.samples
        if getattr(samples, "ndim", None) not in (1, 2):
            found = getattr(samples, "shape", type(samples).__name__)
            raise ParameterError(f"a chunk holds an array shaped (channels, time), not {found}")
        samples = samples[None] if samples.ndim == 1 else samples.view()
        if isinstance(samples, np.ndarray):
            samples.setflags(write=False)
        vars(self)["samples"] = samples

    @property
    def channels(self) -> int:
        return len(self.samples)

    @property
    def length(self) -> int:
        return int(self.samples.shape[1])

    @property
    def stop(self) -> int:
        return self.start + self.length

    def source_indices(self) -> Samples:
        """For each sample, the last of the source's samples that it stands for."""
        return np.arange(self.start + 1, self.stop + 1) * self.decimation - 1

    def on_host(self) -> Samples:
        """The samples as a NumPy array, fetched from the GPU if they are there."""
        return to_host(self.samples)

    def with_samples(self, samples: Samples, **changes: Any) -> "Chunk":
        """Other samples in the same place in the stream."""
        changes.setdefault("step", None)
        if self.centres is not None and getattr(samples, "shape", ())[:-1] != (self.channels,):
            changes.setdefault("centres", None)
        if not changes.keys() <= vars(self).keys():
            raise TypeError(f"a chunk has no {min(changes.keys() - vars(self).keys())}")
        # Several times quicker than dataclasses.replace, which every block would pay for.
        chunk = object.__new__(type(self))
        vars(chunk).update(vars(self), samples=samples, **changes)
        chunk.__post_init__()
        return chunk

    def part(self, first: int, stop: int | None = None) -> "Chunk":
        """The samples at [first:stop], counted within the chunk, with their tags."""
        first, stop, _ = slice(first, stop).indices(self.length)
        return self.with_samples(
            self.samples[:, first:stop],
            start=self.start + first,
            tags=tags_within(self.tags, self.start + first, self.start + stop),
            step=None if self.step is None else self.step[:, first:stop],
            events=() if first else self.events,
        )


def tags_within(tags: Sequence[Tag], start: int, stop: int) -> tuple[Tag, ...]:
    return tuple(tag for tag in tags if start <= tag.index < stop)


def join(chunks: Sequence[Chunk]) -> Chunk:
    """Consecutive chunks as one, on the host."""
    samples = np.concatenate([chunk.on_host() for chunk in chunks], axis=1)
    return chunks[0].with_samples(
        samples,
        tags=tuple(tag for chunk in chunks for tag in chunk.tags),
        events=tuple(event for chunk in chunks for event in chunk.events),
    )
