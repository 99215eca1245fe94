"""The entropy blocks."""

from collections.abc import Iterator
from typing import Any, ClassVar

from renyiflow.errors import ParameterError
from renyiflow.estimators.exact.estimator import ExactEntropy
from renyiflow.estimators.forgetting.estimator import ForgettingEntropy
from renyiflow.flowgraphs import Block, Chunk, Stream
from renyiflow.flowgraphs.decimation import Decimation
from renyiflow.gpu.stage import Stage
from renyiflow.numerics.samples import Samples


class Entropy(Block):
    """The quadratic Rényi entropy of each channel, in nats, in the units of what it is fed.

        Entropy()                            # safe defaults
        Entropy(every=1000, window=64)       # settings go to ForgettingEntropy
        Entropy(ExactEntropy(sigma=0.1))     # or bring either estimator

    Every sample is used. `every` gives out only the reading after each group of so many.
    """

    _only_reads = True
    state_fields: ClassVar = {"estimator": "estimator", "decimation": "_decimation"}

    def __init__(
        self,
        estimator: ForgettingEntropy | ExactEntropy | None = None,
        *,
        every: int = 1,
        **settings: Any,
    ) -> None:
        if estimator is not None and not isinstance(estimator, ForgettingEntropy | ExactEntropy):
            raise ParameterError(
                f"the first argument is an estimator, not {estimator!r}: name the setting"
            )
        if estimator and settings:
            raise ParameterError(f"give {', '.join(settings)} to the estimator, not beside it")
        self.estimator = estimator or ForgettingEntropy(**settings)
        self.estimator.doubts_shape = False  # a chunk may be short
        self._decimation = Decimation(every)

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

    def _output(self, chunk: Chunk, readings: Samples, stream: Stream) -> Chunk:
        return self._decimation.output(
            chunk, readings, stream, quantity="entropy", floors=(), frames=None
        )

    def _arranged(self, chunk: Chunk) -> tuple[Samples, Stream]:
        """The samples as the estimator takes them, and the description of its readings."""
        return chunk.samples, chunk.stream

    def parameters(self) -> dict[str, Any]:
        kind = type(self.estimator).__name__
        return {"estimator": kind, "every": self._decimation.every} | self.estimator.parameters()


class JointEntropy(Entropy):
    """The entropy of all the channels taken together as one vector, as a single channel.

        Stack(antenna_a, antenna_b) | JointEntropy(every=1000)

    It falls when the channels come to depend on each other, even if none changes by itself.
    The arguments are those of `Entropy`.
    """

    def _arranged(self, chunk: Chunk) -> tuple[Samples, Stream]:
        return chunk.samples[None], chunk.stream.mixed(1)
