"""Runs the forgetting recursion on a GPU. It is imported only when one is wanted."""

from typing import Any

import numpy as np

from renyiflow.estimators.forgetting import guarded, lags
from renyiflow.estimators.forgetting.literal import config as literal
from renyiflow.gpu import launching
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import Array, fits_float32


class CudaEngine:
    def __init__(self, config: guarded.Config | literal.Config, memory: Any) -> None:
        self._kind, self._sequence = type(memory), _sequence(config, memory)
        self._config, self._shape = config, memory.shape

    @property
    def skipped(self) -> Any:
        return self._sequence.state["skipped"].get()

    def export(self) -> Any:
        return self._kind(**self._sequence.export())

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Any:
        config, sequence = self._config, self._sequence
        is_wide = not fits_float32(samples.dtype) or sequence.state["history"].itemsize == 8
        if isinstance(config, guarded.Config) and isinstance(sequence, launching.Guarded):
            sequence.set(config.settings(self._shape, 8 if is_wide else 4))
        return sequence.advance(samples, is_wide, steps, range(samples.shape[1])[keep])


def _sequence(config: guarded.Config | literal.Config, memory: Any) -> launching.Estimating:
    if isinstance(config, literal.Config):
        return launching.Literal(vars(memory), config.settings(memory.shape[1]), config.is_tracked)
    plan = config.plan(memory.shape)
    memory.make_room(plan.slots * GROUP, plan.slots, np.dtype(np.float32))
    return launching.Guarded(vars(memory), *plan, lags.CYCLE)
