"""What the blocks that give readings share: one output for each stretch of so many samples."""

from typing import Any, ClassVar, Literal

import numpy as np

from renyiflow.devices import to_host
from renyiflow.errors import ParameterError
from renyiflow.flowgraphs import Block, Chunk, Decimation, Stream
from renyiflow.numerics.samples import ALL, Array, Samples

Reduce = Literal["last", "mean", "min", "max"]

_FOLDS: dict[str, np.ufunc] = {"mean": np.add, "min": np.fmin, "max": np.fmax}


class Reduction(Decimation):
    """Takes every reading, and gives the mean, least or greatest of each stretch's valid ones."""

    state_fields: ClassVar = {"so far": "_so_far", "position": "_position"}

    def __init__(self, every: int, reduce: str) -> None:
        super().__init__(every)
        self.reduce = reduce
        self._so_far: list[Array] = []  # of the open stretch: its fold and, for a mean, its count
        self._position = 0

    def kept(self, chunk: Chunk) -> slice:
        return ALL

    def output(
        self, chunk: Chunk, samples: Samples, stream: Stream | None = None, **changes: Any
    ) -> Chunk:
        readings = to_host(samples)
        if chunk.length:
            readings = self._reduced(readings, chunk.start)
        return super().output(chunk, readings, stream, **changes)

    def _reduced(self, readings: Array, start: int) -> Array:
        fold, terms, stop = _FOLDS[self.reduce], [readings], start + readings.shape[1]
        if self.reduce == "mean":
            is_valid = ~np.isnan(readings)
            terms = [readings if is_valid.all() else np.where(is_valid, readings, 0), is_valid]
        firsts = np.arange(-(start % self.every), stop - start, self.every).clip(0)
        folds = [fold.reduceat(each, firsts, axis=1, dtype=float) for each in terms]
        if start % self.every and start // self.every == self._position // self.every:
            for each, earlier in zip(folds, self._so_far, strict=False):
                each[:, 0] = fold(each[:, 0], earlier)
        ended = stop // self.every - start // self.every
        self._so_far = [each[:, -1].copy() for each in folds] if stop % self.every else []
        self._position = stop
        with np.errstate(invalid="ignore"):
            reduced: Array = folds[0] / folds[1] if self.reduce == "mean" else folds[0]
        return reduced[:, :ended]


class Readings(Block):
    """A block whose estimator reads after every sample."""

    _only_reads = True
    state_fields: ClassVar = {"estimator": "estimator", "decimation": "_decimation"}
    _quantity: ClassVar[str]

    def __init__(self, estimator: Any, every: int, reduce: Reduce) -> None:
        if reduce not in ("last", *_FOLDS):
            raise ParameterError(f"reduce is last, mean, min or max, not {reduce!r}")
        self.estimator, self._reduce = estimator, reduce
        self.estimator.doubts_shape = False  # a chunk may be short
        self._decimation = Decimation(every) if reduce == "last" else Reduction(every, reduce)

    def _output(self, chunk: Chunk, readings: Samples, stream: Stream) -> Chunk:
        return self._decimation.output(
            chunk, readings, stream, quantity=self._quantity, floors=(), frames=None
        )

    def parameters(self) -> dict[str, Any]:
        reduce = {} if self._reduce == "last" else {"reduce": self._reduce}
        return {"every": self._decimation.every, **reduce, **self.estimator.parameters()}
