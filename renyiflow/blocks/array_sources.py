"""Sources for samples that the program already has."""

import functools
import itertools
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import ArrayLike

from renyiflow.estimators.samples import as_samples
from renyiflow.flowgraphs import Chunk, Source, Tag, saving
from renyiflow.flowgraphs.chunk import tags_within

_NUMBERS_AT_ONCE = 1024


class ArraySource(Source):
    """Plays samples shaped (time,) or (channels, time), without copying them."""

    def __init__(
        self,
        samples: ArrayLike,
        rate: float | None = None,
        *,
        tags: Sequence[Tag] = (),
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(rate, chunk_length)
        self._samples = Chunk(as_samples(samples, may_stay_on_gpu=True)).samples
        self._tags = [Tag(*tag) for tag in tags]
        self.length = self._samples.shape[1]

    def generate(self) -> Iterator[Chunk]:
        count = self.length_for(len(self._samples))
        for start in range(self.position, self._samples.shape[1], count):
            samples = self._samples[:, start : start + count]
            yield self.emit(samples, tags_within(self._tags, start, start + samples.shape[1]))

    @functools.cached_property
    def _digest(self) -> str:
        return saving.describe(self._samples)

    def parameters(self) -> dict[str, Any]:
        return super().parameters() | {"samples": self._digest}

    def state(self) -> dict[str, Any]:
        return {"position": self.position}


class IterableSource(Source):
    """Plays an iterable of arrays, or of single numbers, which it gathers `chunk_length` at a time.

    On resuming it skips the samples already seen, so the iterable must start from its beginning.
    """

    def __init__(
        self,
        items: Iterable[ArrayLike],
        rate: float | None = None,
        *,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(rate, chunk_length)
        self._items = items

    def generate(self) -> Iterator[Chunk]:
        items, passed = iter(self._items), 0
        for item in items:
            if isinstance(item, numbers.Number):
                item = [item, *itertools.islice(items, (self.chunk_length or _NUMBERS_AT_ONCE) - 1)]
            samples = as_samples(item, may_stay_on_gpu=True)
            unseen = samples[..., self.position - passed :]
            passed += samples.shape[-1]
            if unseen.size:
                yield self.emit(unseen.copy())  # drivers often fill the same buffer again

    def parameters(self) -> dict[str, Any]:
        return {"rate": self.rate}

    def state(self) -> dict[str, Any]:
        return {"position": self.position}
