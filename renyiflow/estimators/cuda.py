"""Runs the forgetting recursion on a GPU. It is imported only when one is wanted."""

from typing import Any

from renyiflow.estimators.recipe import Recipe, Scale, State
from renyiflow.estimators.samples import Array, fits_float32
from renyiflow.gpu.launching import Forgetting


class CudaEngine:
    def __init__(self, recipe: Recipe, state: State) -> None:
        self._sequence = Forgetting(
            recipe.settings(state.history.shape[1]),
            vars(state),
            recipe.gap,
            is_tracked=recipe.scale is not Scale.FIXED,
            is_guarded=recipe.scale is Scale.GUARDED,
        )

    @property
    def skipped(self) -> Any:
        return self._sequence.state["skipped"].get()

    def export(self) -> State:
        return State(**{name: array.get() for name, array in self._sequence.state.items()})

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Any:
        times = range(samples.shape[1])[keep]
        return self._sequence.advance(samples, not fits_float32(samples.dtype), steps, times)
