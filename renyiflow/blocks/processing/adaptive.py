"""The adaptive filter block."""

from typing import Any, ClassVar, Literal

from renyiflow.errors import ParameterError, WiringError
from renyiflow.estimators.adaptive.estimator import Filtered, MinimumEntropyFilter
from renyiflow.flowgraphs import Block
from renyiflow.numerics.samples import Samples


class AdaptiveFilter(Block):
    """Predicts one signal from another with a FIR filter that minimises its error's entropy.

        Stack(reference, antenna) | AdaptiveFilter(32)                       # cancels interference
        Stack(received, training) | AdaptiveFilter(16, output="prediction")  # equalises

    The first half of the channels are the inputs, and the second half the desired signals.
    Settings go to `MinimumEntropyFilter`, which is kept as `estimator`.

    Takes real or I/Q channels in pairs, and gives one channel for each pair, at the same rate.
    """

    state_fields: ClassVar = {"estimator": "estimator"}

    def __init__(
        self, taps: int = 16, *, output: Literal["error", "prediction"] = "error", **settings: Any
    ) -> None:
        if output not in Filtered._fields:
            raise ParameterError(f"output is error or prediction, not {output!r}")
        self.estimator = MinimumEntropyFilter(taps, **settings)
        self.estimator.doubts_shape = False  # a chunk may be short
        self._output = output

    def update(self, samples: Samples) -> Samples:
        filters, odd = divmod(len(samples), 2)
        if odd:
            raise WiringError(
                f"{self} needs a desired channel for each input, so not {len(samples)} in all: "
                "feed it Stack(inputs, desired)"
            )
        return getattr(self.estimator.update(samples[:filters], samples[filters:]), self._output)

    def parameters(self) -> dict[str, Any]:
        return {"output": self._output} | self.estimator.parameters()
