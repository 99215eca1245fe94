"""The description of a stream that every chunk carries."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]  # a value for each row of the samples


class Tag(NamedTuple):
    """Marks a moment: the sample at `index`, counted from the start of the stream.

    The keys in use are "time" (seconds since 1970), "frequency" and "rate" (Hz), and "gap"
    (how many of the source's samples were lost just before this one, or None if that is unknown).
    """

    index: int  # type: ignore[assignment]
    key: str
    value: Any


class Mark(NamedTuple):
    """A value that holds from one of the source's samples on. None says that it is unknown."""

    index: int  # type: ignore[assignment]
    value: float | None


class Floors(NamedTuple):
    """The power of the quantiser's noise in each row, from one of the source's samples on."""

    index: int  # type: ignore[assignment]
    powers: Rows


class Frames(NamedTuple):
    """What rows of frame statistics were taken from."""

    length: int  # in samples of a channel
    is_iq: bool
    statistics: Rows  # which one each row holds


@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    """What a chunk's samples are. A block that cannot keep a part of it true drops that part.

    Attributes:
        rate: Samples a second, if known.
        decimation: How many of the source's samples each of these stands for.
        delay: The filters' delay, in the source's samples.
        quantity: What the samples are, as sinks should label them.
        is_live: Whether the source cannot play them again.
        tuning: The frequency at the stream's centre in Hz, as it stood before the chunk's tags.
        time: The time of one sample in seconds since 1970, likewise.
        shift: How far the signal has been moved up, in Hz. A known tuning allows for it already.
        names: Each row's name.
        tunings: Each row's own tuning, where they differ. It is NaN where it is unknown.
        centres: Behind a channeliser, each row's offset from the tuning in cycles a source sample.
        spacing: The distance between that bank's adjacent channels, likewise.
        is_from_real: Whether that bank was fed real samples.
        floors: The floors in force, and any that begin within the chunk. None if they were dropped.
        frames: Set if the rows are frame statistics.
        is_searched: Whether a search has reported the signals in these samples.
    """

    rate: float | None = None
    decimation: int = 1
    delay: float = 0.0
    quantity: str = "signal"
    is_live: bool = False
    tuning: Mark | None = None
    time: Mark | None = None
    shift: float = 0.0
    names: tuple[str, ...] | None = None
    tunings: Rows | None = None
    centres: Rows | None = None
    spacing: float | None = None
    is_from_real: bool = False
    floors: tuple[Floors, ...] | None = ()
    frames: Frames | None = None
    is_searched: bool = False

    def replace(self, **changes: Any) -> Self:
        """Several times quicker than `dataclasses.replace`, which every block would pay for."""
        if not changes.keys() <= vars(self).keys():
            raise TypeError(f"a stream has no {min(changes.keys() - vars(self).keys())}")
        stream = object.__new__(type(self))
        vars(stream).update(vars(self), **changes)
        return stream

    @property
    def source_rate(self) -> float | None:
        return self.rate and self.rate * self.decimation

    @property
    def tells_rows_apart(self) -> bool:
        parts = self.names, self.tunings, self.centres, self.frames
        return any(part is not None for part in parts)

    @property
    def bank_width(self) -> int:
        """The rows come in runs of this many adjacent channels."""
        if self.centres is None or not self.spacing:
            return 1
        ends = np.flatnonzero(np.abs(np.diff(self.centres) / self.spacing - 1) > 1e-6)
        return math.gcd(len(self.centres), *(ends + 1).tolist())

    def seconds_at(self, indices: Any) -> Any:
        """Since the source's first sample, at today's rate and with no allowance for the delay."""
        return ((indices + 1) * self.decimation - 1) / (self.source_rate or 1)

    def counts_in(self, other: "Stream") -> float:
        """How many of our source's samples there are in one of the other's."""
        ours, theirs = self.source_rate, other.source_rate
        return ours / theirs if ours and theirs and not math.isclose(ours, theirs) else 1.0

    def edges_in(self, other: "Stream", indices: Any) -> Any:
        """Where each of these samples begins, as the first of the other's that it covers."""
        edges = self._middle + (indices - 0.5) * self.decimation
        places = (edges * other.counts_in(self) - other._middle) / other.decimation
        return np.ceil(places - 1e-6).astype(np.int64)

    @property
    def _middle(self) -> float:
        """Where sample 0 lies among the source's. A reading speaks for all of its stretch."""
        return (self.decimation - 1) / (1 if self.quantity == "signal" else 2) - self.delay

    def recounted(self, rate: float) -> Self:
        """For samples from the same first moment, whose rate makes them a source of their own."""
        by = rate / (self.source_rate or rate)
        tuning, time, floors = self.tuning, self.time, self.floors
        if time:
            index = math.floor(time.index * by)
            time = Mark(index, time.value and time.value + (index - time.index * by) / rate)
        return self.replace(
            rate=rate,
            decimation=1,
            delay=(self.delay + 1 - self.decimation) * by,
            tuning=tuning and tuning._replace(index=math.floor(tuning.index * by)),
            time=time,
            centres=None if self.centres is None else self.centres / by,
            spacing=self.spacing and self.spacing / by,
            floors=floors and tuple(Floors(math.floor(at * by), each) for at, each in floors),
        )

    def after(self, tags: Iterable[Tag]) -> Self:
        """The description once these tags have gone by."""
        tuning, time = self.tuning, self.time
        for index, key, value in tags:
            first = index * self.decimation
            if key == "frequency":
                tuning = Mark(first, float(value))
            elif key == "time":  # a decimated sample stands at the last of its group
                early = (self.decimation - 1) / (self.source_rate or math.inf)
                time = Mark(first, float(value) - early)
            elif key == "gap" and value is None and time and time.index < first:
                time = Mark(first, None)
        is_same = tuning is self.tuning and time is self.time
        return self if is_same else self.replace(tuning=tuning, time=time)

    def select(self, rows: Rows) -> Self:
        """For samples whose rows are made from these rows of ours, one each."""
        frames, floors = self.frames, self.floors
        return self.replace(
            names=self.names and tuple(self.names[row] for row in rows),
            tunings=None if self.tunings is None else self.tunings[rows],
            centres=None if self.centres is None else self.centres[rows],
            floors=floors and tuple(Floors(index, powers[rows]) for index, powers in floors),
            frames=frames and frames._replace(statistics=frames.statistics[rows]),
        )

    def mixed(self, count: int) -> Self:
        """For so many rows that are not each made from one of ours."""
        is_one_band = self.centres is None and self.tunings is None
        return self.replace(
            names=None,
            tunings=None if is_one_band else np.full(count, np.nan),
            centres=None,
            spacing=None,
            floors=None if self.floors else self.floors,
            frames=None,
        )

    def amplified(self, power_gain: float | Rows) -> Self:
        """For samples whose noise has been multiplied in power by so much."""
        if not self.floors:
            return self
        floors = (Floors(index, powers * power_gain) for index, powers in self.floors)
        return self.replace(floors=tuple(floors))

    def tuning_of_rows(self, count: int) -> Rows:
        """In Hz. With no known tuning it is counted from the source's centre, or is NaN."""
        if self.tunings is not None:
            return self.tunings
        hertz = self.tuning and self.tuning.value
        return np.full(count, (-self.shift or np.nan) if hertz is None else hertz)


def stacked(streams: Sequence[Stream], counts: Sequence[int]) -> Stream:
    """The description of several streams' rows, one below another."""
    first, pairs = streams[0], list(zip(streams, counts, strict=True))
    changes: dict[str, Any] = {"names": None, "frames": None}
    changes["is_searched"] = all(stream.is_searched for stream in streams)
    if any(stream.names for stream in streams):
        names = (stream.names or [""] * count for stream, count in pairs)
        changes["names"] = tuple(name for some in names for name in some)
    tunings = np.concatenate([stream.tuning_of_rows(count) for stream, count in pairs])
    if not np.array_equal(tunings, first.tuning_of_rows(1)[:1].repeat(len(tunings)), True) or any(
        stream.tunings is not None for stream in streams
    ):
        changes["tunings"] = tunings
    if banks := [stream for stream in streams if stream.centres is not None]:
        centres = [np.zeros(n) if each.centres is None else each.centres for each, n in pairs]
        changes |= {"centres": np.concatenate(centres), "spacing": banks[0].spacing}
        changes["is_from_real"] = banks[0].is_from_real
    frames = [stream.frames for stream in streams if stream.frames]
    if len(frames) == len(streams) and len({each[:2] for each in frames}) == 1:
        statistics = np.concatenate([each.statistics for each in frames])
        changes["frames"] = frames[0]._replace(statistics=statistics)
    return first.replace(floors=_stacked_floors(streams, counts), **changes)


def _stacked_floors(streams: Sequence[Stream], counts: Sequence[int]) -> tuple[Floors, ...] | None:
    def in_force(stream: Stream, count: int, index: int) -> Rows:
        begun = [each.powers for each in stream.floors or () if each.index <= index]
        return begun[-1] if begun else np.zeros(count)

    if any(stream.floors is None for stream in streams):
        return None
    indices = sorted({each.index for stream in streams for each in stream.floors or ()})
    return tuple(
        Floors(index, np.concatenate(list(map(in_force, streams, counts, [index] * len(counts)))))
        for index in indices
    )
