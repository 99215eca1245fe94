"""Sinks that hand the stream to the program."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from renyiflow.errors import MissingExtra
from renyiflow.events import Event
from renyiflow.flowgraphs import Chunk, Clock, Sink, Tag
from renyiflow.flowgraphs.clock import CLOCK_KEYS, CLOCK_WAS_SET
from renyiflow.numerics.samples import Samples

_LATEST = 9e9  # seconds since 1970, which NumPy's nanoseconds can still hold
_EVENT_COLUMNS = ["kind", "channel", "start", "stop"]


class Collect(Sink):
    """Keeps the whole stream, and its events, in memory.

    Afterwards it gives them as arrays and tables:

        (FileSource("logger.csv") | Entropy(every=100) | (result := Collect())).run()
        result.to_pandas().plot()
    """

    state_fields: ClassVar = {"chunks": "chunks", "events": "events"}

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.events: list[Event] = []
        self._blank = Chunk(np.empty(0))  # the layout, should no sample ever come

    @property
    def _first(self) -> Chunk:
        return self.chunks[0] if self.chunks else self._blank

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self.events += chunk.events
        self._blank = self._blank if self.chunks else chunk.ending()
        return super().work(chunk)

    def write(self, chunk: Chunk) -> None:
        self.chunks.append(chunk.replace(samples=chunk.on_host()))

    @property
    def samples(self) -> Samples:
        """A new array, shaped (channels, time)."""
        return np.concatenate(
            [chunk.samples for chunk in self.chunks] or [self._blank.samples], axis=1
        )

    @property
    def indices(self) -> Samples:
        """The source's sample at which each of them stands."""
        return np.concatenate(
            [chunk.source_indices() for chunk in self.chunks] or [np.empty(0, int)]
        )

    @property
    def tags(self) -> list[Tag]:
        return [tag for chunk in self.chunks for tag in chunk.tags]

    @property
    def names(self) -> tuple[str, ...] | None:
        """Each channel's, if they have names."""
        return self._first.stream.names

    @property
    def seconds(self) -> Samples:
        """When each sample happened, after the source's first, with filters' delays taken out.

        They are NaN where the rate is unknown.
        """
        return self._moments()[0]

    @property
    def times(self) -> Samples:
        """The same moments in UTC, as `datetime64`. They are NaT where that is unknown."""
        return self._moments()[1]

    def _moments(self) -> tuple[Samples, Samples]:
        clock, seconds, times = Clock(), [np.empty(0)], [np.empty(0, "M8[ns]")]
        for part in (part for chunk in self.chunks for part in chunk.split(CLOCK_KEYS)):
            clock.follow(part)
            indices = part.source_indices()
            since = clock.seconds(indices - part.delay, near=indices[0])
            seconds.append(np.full(part.length, np.nan) if since is None else since)
            began = clock.utc(indices[0], indices[0]) if since is not None else None
            times.append(np.full(part.length, np.datetime64("NaT", "ns")))
            if began and CLOCK_WAS_SET < began < _LATEST:
                # Apart, because a float of seconds since 1970 holds no more than microseconds.
                after = np.rint((since - clock.seconds(indices[0])) * 1e9).astype("m8[ns]")
                times[-1] = np.datetime64(round(began * 1e6), "us") + after
        return np.concatenate(seconds), np.concatenate(times)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Samples:
        return np.asarray(self.samples, dtype)

    def _coordinates(self) -> tuple[dict[str, Samples], dict[str, Any]]:
        """What is known of the samples and of the channels, with the most telling first."""
        seconds, times = self._moments()
        along = {"time": times, "seconds": seconds, "sample": self.indices}
        along = {name: each for name, each in along.items() if not np.isnan(each).any()}
        count = self._first.channels
        names = self.names or [""] * count
        across: dict[str, Any] = {"channel": [each or row for row, each in enumerate(names)]}
        if self.chunks:
            (clock := Clock()).follow(first := self.chunks[0].part(0, 1))
            hertz = [
                clock.hertz(first.stream, row, first.source_indices()[0]) for row in range(count)
            ]
            across |= {} if None in hertz else {"frequency": hertz}
        return along, across

    def to_pandas(self) -> Any:
        """A DataFrame with a column for each channel, indexed by UTC, else seconds, else sample."""
        pandas, (along, across) = _library("pandas"), self._coordinates()
        name, values = next(iter(along.items()))
        index = pandas.Index(values, name=name)
        columns = pandas.Index(across["channel"], name="channel")
        table = pandas.DataFrame(self.samples.T, index, columns)
        return table.tz_localize("UTC") if name == "time" else table

    def to_xarray(self) -> Any:
        """A DataArray over `channel` and that same index, with all else that is known."""
        along, across = self._coordinates()
        axis = next(iter(along))
        coordinates = {name: (axis, each) for name, each in along.items()}
        coordinates |= {name: ("channel", each) for name, each in across.items()}
        quantity = self._first.quantity
        return _library("xarray").DataArray(self.samples, coordinates, ("channel", axis), quantity)

    def event_table(self, onsets: bool = False) -> Any:
        """A DataFrame with a row for each event. An onset only announces one, so it is left out."""
        pandas = _library("pandas")
        events = [each for each in self.events if onsets or each["kind"] != "onset"]
        table = pandas.DataFrame(events or None, columns=None if events else _EVENT_COLUMNS)
        return table.assign(time=pandas.to_datetime(table["time"])) if "time" in table else table


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise MissingExtra(f"this needs {name}: pip install {name}") from None


class Callback(Sink):
    """Calls a function with each chunk that has samples."""

    state_fields: ClassVar = {"function": "_function"}  # it may be an estimator's method

    def __init__(self, function: Callable[[Chunk], object]) -> None:
        self._function = function

    def write(self, chunk: Chunk) -> None:
        self._function(chunk)

    def parameters(self) -> dict[str, Any]:
        return {}
