"""Runs the forgetting recursion on a GPU. It is imported only when one is wanted."""

from typing import Any

from renyiflow.estimators.forgetting.config import Config, Scale, State
from renyiflow.gpu.launching import Forgetting
from renyiflow.numerics.samples import Array, fits_float32


class CudaEngine:
    def __init__(self, config: Config, state: State) -> None:
        self._sequence = Forgetting(
            config.settings(state.history.shape[1]),
            vars(state),
            config.gap,
            is_tracked=config.scale is not Scale.FIXED,
            is_guarded=config.scale is Scale.GUARDED,
        )

    @property
    def skipped(self) -> Any:
        return self._sequence.state["skipped"].get()

    def export(self) -> State:
        return State(**{name: array.get() for name, array in self._sequence.state.items()})

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Any:
        times = range(samples.shape[1])[keep]
        return self._sequence.advance(samples, not fits_float32(samples.dtype), steps, times)
