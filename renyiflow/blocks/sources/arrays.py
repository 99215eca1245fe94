"""Sources for samples that the program already has."""

import functools
import itertools
import numbers
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import ArrayLike

from renyiflow.devices import is_on_gpu
from renyiflow.errors import ParameterError
from renyiflow.flowgraphs import Chunk, Source, Tag
from renyiflow.flowgraphs.chunk import in_order, tags_within
from renyiflow.flowgraphs.parameters import describe
from renyiflow.numerics.samples import as_samples, warn_if_transposed

_NUMBERS_AT_ONCE = 1024
_PATIENCE = 0.1  # seconds, after which a live iterable is not waited on to fill a chunk
_LONGER_ON_GPU = 16  # times, because a card gets through a usual chunk sooner than Python does


class ArraySource(Source):
    """Plays samples shaped (time,) or (channels, time), without copying them.

    A DataFrame gives a named channel for each of its columns.
    """

    def __init__(
        self,
        samples: ArrayLike,
        rate: float | None = None,
        *,
        tags: Sequence[Tag] = (),
        names: Sequence[str] | None = None,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(rate, chunk_length)
        self._samples = Chunk(as_samples(samples, may_stay_on_gpu=True)).samples
        self._tags = in_order([Tag(*tag) for tag in tags])
        self.length = self._samples.shape[1]
        warn_if_transposed(self._samples)
        names = getattr(samples, "columns", None) if names is None else names
        self.channel_names = None if names is None else tuple(map(str, names))
        if names is not None and len(names) != len(self._samples):
            raise ParameterError(f"{len(names)} names do not fit {len(self._samples)} channels")

    def generate(self) -> Iterator[Chunk]:
        count = self.length_for(len(self._samples))
        if is_on_gpu(self._samples) and not self.chunk_length:
            count *= _LONGER_ON_GPU
        for start in range(self.position, self._samples.shape[1], count):
            samples = self._samples[:, start : start + count]
            yield self.emit(samples, tags_within(self._tags, start, start + samples.shape[1]))

    @functools.cached_property
    def _digest(self) -> str:
        return describe(self._samples)

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | {"samples": self._digest}


class IterableSource(Source):
    """Plays an iterable of arrays, or of single numbers.

    It gathers `chunk_length` numbers at a time, by default 1,024, or what comes in 0.1 s if `live`.
    On resuming it skips the samples already seen, so the iterable must start from its beginning.
    A `live` one, such as a device's, is not skipped, and sinks keep what earlier runs wrote of it.
    """

    def __init__(
        self,
        items: Iterable[ArrayLike],
        rate: float | None = None,
        *,
        live: bool = False,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(rate, chunk_length)
        self._items, self.is_live = items, live

    def generate(self) -> Iterator[Chunk]:
        items, passed = iter(self._items), self.position if self.is_live else 0
        due = time.monotonic() + _PATIENCE
        for item in items:
            if isinstance(item, numbers.Number):
                item = self._gathered(item, items, due)
            samples = as_samples(item, may_stay_on_gpu=True)
            unseen = samples[..., self.position - passed :]
            passed += samples.shape[-1]
            if unseen.size:
                yield self.emit(unseen.copy())  # drivers often fill the same buffer again
            due = time.monotonic() + _PATIENCE

    def _gathered(self, first: Any, items: Iterator[Any], due: float) -> list[Any]:
        most = self.chunk_length or _NUMBERS_AT_ONCE
        coming = itertools.islice(itertools.chain([first], items), most)
        if not self.is_live:
            return list(coming)
        gathered = []
        for number in coming:
            gathered.append(number)
            if time.monotonic() >= due:
                break
        return [1.0 * each for each in gathered]  # or a short chunk might happen to be integers

    def parameters(self) -> dict[str, Any]:
        return {"rate": self.rate}
