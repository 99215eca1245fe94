"""The entropy blocks."""

from collections.abc import Iterator
from typing import Any

from renyiflow.blocks.processing.readings import Readings, Reduce
from renyiflow.errors import ParameterError
from renyiflow.estimators.exact.estimator import ExactEntropy
from renyiflow.estimators.forgetting.estimator import ForgettingEntropy
from renyiflow.flowgraphs import Chunk, Stream
from renyiflow.gpu.stage import Stage
from renyiflow.numerics.samples import Samples


class Entropy(Readings):
    """The quadratic Rényi entropy of each channel, in nats, in the units of what it is fed.

        Entropy()                            # safe defaults
        Entropy(every=1000, window=64)       # settings go to ForgettingEntropy
        Entropy(ExactEntropy(sigma=0.1))     # or bring either estimator

    Every sample is used. `every` gives one output for each stretch of so many: its last reading or,
    with `reduce`, its "mean", "min" or "max". The last two show a burst far shorter than a stretch.

    Takes real or I/Q samples, and gives real readings for each channel, one for every `every`
    samples.
    """

    _quantity = "entropy"

    def __init__(
        self,
        estimator: ForgettingEntropy | ExactEntropy | None = None,
        *,
        every: int = 1,
        reduce: Reduce = "last",
        **settings: Any,
    ) -> None:
        if estimator is not None and not isinstance(estimator, ForgettingEntropy | ExactEntropy):
            raise ParameterError(
                f"the first argument is an estimator, not {estimator!r}: name the setting"
            )
        if estimator and settings:
            raise ParameterError(f"give {', '.join(settings)} to the estimator, not beside it")
        super().__init__(estimator or ForgettingEntropy(**settings), every, reduce)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        samples, stream = self._arranged(chunk)
        yield self._output(
            chunk, self.estimator.update(samples, keep=self._decimation.kept(chunk)), stream
        )

    def _work_behind(self, scaler: Stage, chunk: Chunk) -> Chunk | None:
        """The output for this chunk once it is scaled, if one GPU kernel can do both."""
        if not isinstance(self.estimator, ForgettingEntropy):
            return None
        readings = self.estimator._update_behind(
            scaler, chunk.samples, self._decimation.kept(chunk)
        )
        return None if readings is None else self._output(chunk, readings, chunk.stream)

    def _arranged(self, chunk: Chunk) -> tuple[Samples, Stream]:
        """The samples as the estimator takes them, and the description of its readings."""
        return chunk.samples, chunk.stream

    def parameters(self) -> dict[str, Any]:
        return {"estimator": type(self.estimator).__name__} | super().parameters()


class JointEntropy(Entropy):
    """The entropy of all the channels taken together as one vector, as a single channel.

        Stack(antenna_a, antenna_b) | JointEntropy(every=1000)

    It falls when the channels come to depend on each other, even if none changes by itself.
    The arguments are those of `Entropy`.

    Takes several real or I/Q channels, and gives one channel of readings in nats.
    """

    def _arranged(self, chunk: Chunk) -> tuple[Samples, Stream]:
        return chunk.samples[None], chunk.stream.mixed(1)
