"""The forgetting recursion: entropy that follows a changing signal."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import Device, require_device, to_host
from renyiflow.errors import ParameterError, require_count, require_positive
from renyiflow.estimators.forgetting import cuda, guarded, lags
from renyiflow.estimators.forgetting.literal import config as literal
from renyiflow.estimators.forgetting.literal.cpu import DirectEngine
from renyiflow.estimators.forgetting.literal.joint import JointEngine
from renyiflow.estimators.forgetting.literal.long_window import LONGEST_DIRECT, LongWindowEngine
from renyiflow.estimators.forgetting.memory import Memory
from renyiflow.estimators.width import require_sigma
from renyiflow.gpu.placement import Work, takes_gpu
from renyiflow.gpu.stage import Stage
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
    warn_if_transposed,
)
from renyiflow.rules import DEFAULT_FORGETTING
from renyiflow.state import State

MAX_WINDOW = 1 << 20
_PER_LAG, _GUARDS = 0.075, 2.3  # nanoseconds of a CPU core, for each sample

AnyMemory = Memory | literal.Memory


class Engine(Protocol):
    """One way to run the estimator. It is made from a memory, and gives one back."""

    @property
    def skipped(self) -> Array: ...

    def export(self) -> AnyMemory: ...

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        """Take `as_rows` samples, and return the entropies at the times in `keep`."""


class ForgettingEntropy:
    """Quadratic Rényi entropy of the recent past, in nats, after every sample.

        V = Σ wᵢ wⱼ κ(xᵢ − xⱼ) / Σ wᵢ wⱼ over pairs i ≠ j, with w = (1 − λ)^age;  H = −log V

    Each sample is compared with L earlier ones, at lags that are spread over the memory and change
    every 32 samples. The kernel κ follows the signal's scale, and guards keep it right through DC
    offsets, oversampling, coarse quantisation, dropouts and outliers. NaN and infinite samples are
    skipped: they repeat the reading before them. There is no estimate, and the reading is NaN,
    until the end of the first 32 samples in which a channel varies.

    Args:
        forgetting: λ. The estimate remembers about 1/λ samples.
        window: L. More give a steadier estimate, up to 512.
        sigma: The kernel's width, as a fraction of the tracked deviation. By default 0.1 for real
            samples and 0.25 for I/Q. For vectors it grows with the axes, to 0.37 at four.
        gap: The nearest samples that are never compared, because oversampling makes them alike.
            By default 3, and fewer for a short memory or for vectors.
        device: "cpu", "cuda", or "auto" for a GPU if one works and the first call is large.
    """

    doubts_shape = True  # whether to warn of samples that look transposed

    def __init__(
        self,
        forgetting: float = DEFAULT_FORGETTING,
        window: int = 32,
        sigma: float | None = None,
        *,
        gap: int | None = None,
        device: Device = "cpu",
    ) -> None:
        self._config: guarded.Config | literal.Config = guarded.Config(
            require_positive("forgetting", forgetting, most=0.5),
            require_count("window", window, most=MAX_WINDOW),
            None if gap is None else require_count("gap", gap, least=0, most=MAX_WINDOW),
            None if sigma is None else require_positive("sigma", sigma, 1e-4, 1e2),
        )
        self._device = require_device(device)
        self._engine: Engine | None = None  # chosen when samples first come
        self._restored: AnyMemory | None = None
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
        estimator._config = literal.Config(
            require_positive("forgetting", forgetting, most=1),
            estimator.window,
            require_sigma(sigma),
            bool(track_scale),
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

    def update(self, x: ArrayLike, *, step: ArrayLike | None = None, keep: slice = ALL) -> Array:
        """Take samples shaped (time,) or (channels, time); return the entropy after each.

        Vectors, shaped (channels, dimensions, time), give (channels, time) joint entropies. Each
        dimension has its own scale, and all must have varied. They are computed on the CPU.

        The result is float64. On a GPU, CuPy and other DLPack arrays give a float32 CuPy array.

        Args:
            step: The quantiser's step, for samples that do not show it: one number, or one a
                sample, of which every 32nd is used. Zero says that they are not quantised. By
                default, or where it is NaN, it is found from them.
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

    def _start(self, rows: Array) -> Engine:
        if self.doubts_shape and not self._restored:
            warn_if_transposed(rows)
        memory = self._restored or self._config.fresh(*shape_of(rows))
        self._engine = self._choose_engine(memory, rows)
        self._shape, self._restored = memory.shape, None
        return self._engine

    def _choose_engine(self, memory: Any, rows: Array) -> Engine:
        config, (_, axes, dimensions) = self._config, memory.shape
        if dimensions > 1 and self._device == "cuda":
            raise ParameterError("vector samples run on the CPU: use device cpu or auto")
        is_long = isinstance(config, literal.Config) and self.window > LONGEST_DIRECT[axes]
        self._is_on_gpu = dimensions == 1 and takes_gpu(
            self._device, rows, self._work(memory.shape)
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
                _GUARDS + _PER_LAG * min(self.window, lags.MAX_LAGS),
                self._config.lead_on_gpu(shape),
            )
        direct = min(
            self.window, LONGEST_DIRECT[shape[1]]
        )  # past which the CPU's grid costs no more
        return Work(_PER_LAG * (direct + 8), self._config.lead, excess=self.window / direct)

    def _update_behind(self, scaler: Stage, rows: Array, keep: slice) -> Array | None:
        """`update` of what a scaler on the GPU makes of these rows, if one kernel can do both."""
        engine = self._engine or self._start(rows)
        check_same_stream(rows, self._shape, dimensions=self._shape[2])
        if isinstance(engine, cuda.CudaEngine) and engine.stage.can_follow(scaler):
            return engine.advance(rows, None, keep, scaler)  # type: ignore[no-any-return]
        return None

    def parameters(self) -> dict[str, Any]:
        """The settings that decide the output."""
        return self._config.parameters()

    def state(self) -> State:
        """A copy of all that is remembered, as plain arrays."""
        return memory.state() if (memory := self._memory()) else {}

    def restore(self, state: State) -> None:
        """Carry on from the `state()` of an estimator with the same parameters."""
        self._engine, self._restored = None, self._config.restored(state) if state else None
