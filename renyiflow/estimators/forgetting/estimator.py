"""The forgetting recursion: entropy that follows a changing signal."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import Device, is_on_gpu, require_device, to_host
from renyiflow.errors import ParameterError, require_count, require_positive
from renyiflow.estimators.forgetting.config import DEFAULT_FORGETTING, Config, Engine, Scale, State
from renyiflow.estimators.forgetting.cpu import DirectEngine
from renyiflow.estimators.forgetting.joint import JointEngine
from renyiflow.estimators.forgetting.long_window import LONGEST_DIRECT, LongWindowEngine
from renyiflow.estimators.width import require_sigma
from renyiflow.gpu.placement import takes_gpu
from renyiflow.numerics.samples import (
    ALL,
    Array,
    as_rows,
    as_samples,
    as_steps,
    check_keep,
    check_same_stream,
    readings_shape,
    shape_of,
)

MAX_WINDOW = 1 << 20
MAX_HISTORY = 1 << 28  # values, over all channels


class ForgettingEntropy:
    """Quadratic Rényi entropy of the recent past, in nats, after every sample.

        V ← (1 − λ) V + λ · mean of κ(x − xᵢ) over a window of L earlier samples;  H = −log V

    The kernel κ follows the signal's scale, and guards keep it right through DC offsets,
    oversampling, coarse quantisation, dropouts and outliers. NaN and infinite samples are skipped:
    they repeat the reading before them. Until a channel has varied for 64 samples there is no
    estimate, and it reads exactly 0.0.

    Args:
        forgetting: λ. The estimate remembers about 1/λ samples.
        window: L. A longer one gives a steadier estimate.
        sigma: The kernel's width, as a fraction of the tracked deviation. By default 0.1 for real
            samples and 0.25 for I/Q. For vectors it grows with the axes, to 0.37 at four.
        gap: Samples left out between a sample and its window, because neighbours are alike.
        device: "cpu", "cuda", or "auto" for a GPU if one works and the first call is large.
    """

    def __init__(
        self,
        forgetting: float = DEFAULT_FORGETTING,
        window: int = 32,
        sigma: float | None = None,
        *,
        gap: int = 32,
        device: Device = "cpu",
    ) -> None:
        self._config = Config(
            Scale.GUARDED,
            require_positive("forgetting", forgetting, most=0.5),
            require_count("window", window, most=MAX_WINDOW),
            require_count("gap", gap, least=0, most=MAX_WINDOW),
            None if sigma is None else require_positive("sigma", sigma, 1e-4, 1e2),
        )
        self._device = require_device(device)
        self._engine: Engine | None = None  # chosen when samples first come
        self._restored: State | None = None
        self._is_on_gpu = False
        self._shape = (0, 0, 0)  # the stream's channels, axes and dimensions

    @classmethod
    def paper(
        cls,
        forgetting: float,
        window: int,
        sigma: float,
        track_scale: bool = False,
        *,
        device: Device = "cpu",
    ) -> Self:
        """The equations as Erdogmus et al. print them, starting from V = κ(0).

        `sigma` is in the signal's units or, with `track_scale`, multiplies the deviation of eq. 9.
        Invalid samples are skipped; there is no other guard.
        """
        estimator = cls(window=window, device=device)
        estimator._config = Config(
            Scale.LITERAL if track_scale else Scale.FIXED,
            require_positive("forgetting", forgetting, most=1),
            estimator.window,
            sigma=require_sigma(sigma),
        )
        return estimator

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

    def update(self, x: ArrayLike, *, step: ArrayLike | None = None, keep: slice = ALL) -> Array:
        """Take samples shaped (time,) or (channels, time); return the entropy after each.

        Vectors, shaped (channels, dimensions, time), give (channels, time) joint entropies. Each
        dimension has its own scale, and all must have varied. They are computed on the CPU.

        The result is float64. On a GPU, CuPy and other DLPack arrays give a float32 CuPy array.

        Args:
            step: The quantiser's step, one number or one a sample, for samples that no longer
                show it. Zero says that they are not quantised. By default, or where it is NaN,
                it is found from them.
            keep: The times to return, such as `slice(99, None, 100)`.
        """
        samples = as_samples(x, may_stay_on_gpu=self._device != "cpu", may_be_vectors=True)
        if not samples.size:
            return np.empty(readings_shape(samples))
        check_keep(keep)
        rows = as_rows(samples)
        engine = self._engine or self._start(rows)
        check_same_stream(rows, self._shape, dimensions=self._shape[2])
        if not self._is_on_gpu:
            rows, step = to_host(rows), to_host(step)
        entropies = engine.advance(rows, None if step is None else as_steps(step, rows), keep)
        return entropies if samples.ndim > 1 else entropies[0]

    def _fresh_state(self, channels: int, axes: int, dimensions: int) -> State:
        if channels * axes * dimensions * (self._config.gap + self.window) > MAX_HISTORY:
            raise ParameterError(
                f"{channels:,} channels with a window of {self.window:,} pass the limit of "
                f"{MAX_HISTORY:,} stored values; samples are read as (channels, time)"
            )
        return State.fresh(self._config, channels, axes, dimensions)

    def _start(self, rows: Array) -> Engine:
        state = self._restored or self._fresh_state(*shape_of(rows))
        self._engine = self._choose_engine(state, rows)
        self._shape, self._restored = state.shape, None
        return self._engine

    def _choose_engine(self, state: State, rows: Array) -> Engine:
        _, axes, dimensions = state.shape
        if dimensions > 1:
            if self._device == "cuda":
                raise ParameterError("vector samples run on the CPU: use device cpu or auto")
            self._is_on_gpu = False
            return JointEngine(self._config, state)
        is_long = self.window > LONGEST_DIRECT[axes]
        # A GPU has only direct sums, which a long window makes slower than the CPU's grid.
        device = (
            "cpu" if is_long and self._device == "auto" and not is_on_gpu(rows) else self._device
        )
        self._is_on_gpu = takes_gpu(device, rows, is_serial=self._config.scale is not Scale.FIXED)
        if self._is_on_gpu:
            from renyiflow.estimators.forgetting.cuda import CudaEngine

            return CudaEngine(self._config, state)
        return (LongWindowEngine if is_long else DirectEngine)(self._config, state)

    def parameters(self) -> dict[str, Any]:
        """The settings that decide the output."""
        return dataclasses.asdict(self._config) | {"scale": self._config.scale.name.lower()}

    def state(self) -> dict[str, Any]:
        """A copy of all that is remembered, as plain arrays."""
        state = self._engine.export() if self._engine else self._restored
        return dataclasses.asdict(state) if state else {}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the `state()` of an estimator with the same parameters."""
        self._engine, self._restored = None, State.checked(self._config, state) if state else None
