"""What the forgetting estimators share: the choice of an engine, and its state."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import Device, require_device, to_host
from renyiflow.errors import ParameterError
from renyiflow.estimators.forgetting import cuda, guarded, lags
from renyiflow.estimators.forgetting.literal import config as literal
from renyiflow.estimators.forgetting.literal.cpu import DirectEngine
from renyiflow.estimators.forgetting.literal.joint import JointEngine
from renyiflow.estimators.forgetting.literal.long_window import LONGEST_DIRECT, LongWindowEngine
from renyiflow.estimators.forgetting.memory import Memory
from renyiflow.gpu.placement import Work, takes_gpu
from renyiflow.numerics.samples import (
    Array,
    as_rows,
    as_steps,
    check_keep,
    check_same_stream,
    readings_shape,
    shape_of,
    warn_if_transposed,
)
from renyiflow.state import State

_PER_LAG, _GUARDS = 0.075, 2.3  # nanoseconds of a CPU core, for each sample

AnyMemory = Memory | literal.Memory


class Engine(Protocol):
    """One way to run the estimator. It is made from a memory, and gives one back."""

    @property
    def skipped(self) -> Array: ...

    def export(self) -> AnyMemory: ...

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        """Take `as_rows` samples, and return the readings at the times in `keep`."""


class Streaming:
    doubts_shape = True  # whether to warn of samples that look transposed

    def __init__(self, config: guarded.Config | literal.Config, device: Device) -> None:
        self._config = config
        self._device = require_device(device)
        self._engine: Engine | None = None  # chosen when samples first come
        self._restored: AnyMemory | None = None
        self._is_on_gpu = False
        self._shape = (0, 0, 0)  # the stream's channels, axes and dimensions

    @property
    def forgetting(self) -> float:
        return self._config.forgetting

    @property
    def window(self) -> int:
        return self._config.window

    @property
    def skipped(self) -> Array:
        """How many invalid samples each channel has had."""
        holder = self._engine or self._restored
        return holder.skipped.copy() if holder else np.zeros(1, np.int64)

    @property
    def sigma(self) -> Array:
        """The kernel's width in the samples' units, on each channel and dimension, or NaN."""
        memory = self._memory()
        if isinstance(memory, literal.Memory):
            widths = (self._config.sigma or 0) * np.sqrt(memory.variances)
        else:
            widths = (
                np.where(memory.widths, memory.widths, np.nan)
                if memory
                else np.full((1, 1), np.nan)
            )
        return np.array(widths if widths.shape[1] > 1 else widths[:, 0])

    def _memory(self) -> AnyMemory | None:
        return self._engine.export() if self._engine else self._restored

    def _advance(self, samples: Array, step: ArrayLike | None, keep: slice) -> Array:
        if not samples.size:
            return np.empty(readings_shape(samples))
        check_keep(keep)
        rows = as_rows(samples)
        engine = self._engine or self._start(rows)
        check_same_stream(rows, self._shape, dimensions=self._shape[2])
        if not self._is_on_gpu:
            rows, step = to_host(rows), to_host(step)
        readings = engine.advance(rows, None if step is None else as_steps(step, rows), keep)
        return readings if samples.ndim > 1 else readings[0]

    def _start(self, rows: Array) -> Engine:
        if self.doubts_shape and not self._restored:
            warn_if_transposed(rows)
        memory = self._restored or self._config.fresh(*shape_of(rows))
        self._engine = self._choose_engine(memory, rows)
        self._shape, self._restored = memory.shape, None
        return self._engine

    def _choose_engine(self, memory: Any, rows: Array) -> Engine:
        config, (_, axes, dimensions) = self._config, memory.shape
        suits_gpu = dimensions == 1 or (
            isinstance(config, guarded.Config) and config.has_pairs_on_gpu
        )
        if not suits_gpu and self._device == "cuda":
            raise ParameterError("vector samples run on the CPU: use device cpu or auto")
        is_long = isinstance(config, literal.Config) and self.window > LONGEST_DIRECT[axes]
        self._is_on_gpu = suits_gpu and takes_gpu(
            self._device, rows if dimensions == 1 else rows[:, 0], self._work(memory.shape)
        )
        if self._is_on_gpu:
            if isinstance(config, guarded.Config):
                return cuda.GuardedEngine(config, memory)
            return cuda.LiteralEngine(config, memory)
        if isinstance(config, guarded.Config):
            return guarded.CpuEngine(config, memory)
        if dimensions > 1:
            return JointEngine(config, memory)
        return (LongWindowEngine if is_long else DirectEngine)(config, memory)

    def _work(self, shape: tuple[int, int, int]) -> Work:
        if isinstance(self._config, guarded.Config):
            return Work(
                (_GUARDS + _PER_LAG * min(self.window, lags.MAX_LAGS))
                * self._config.sums_for_each_lag,
                self._config.lead_on_gpu(shape),
            )
        direct = min(
            self.window, LONGEST_DIRECT[shape[1]]
        )  # past which the CPU's grid costs no more
        return Work(_PER_LAG * (direct + 8), self._config.lead, excess=self.window / direct)

    def parameters(self) -> dict[str, Any]:
        """The settings that decide the output."""
        return self._config.parameters()

    def state(self) -> State:
        """A copy of all that is remembered, as plain arrays."""
        return memory.state() if (memory := self._memory()) else {}

    def restore(self, state: State) -> None:
        """Carry on from the `state()` of an estimator with the same parameters."""
        self._engine, self._restored = None, self._config.restored(state) if state else None
