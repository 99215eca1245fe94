"""The forgetting recursion: entropy that follows a changing signal."""

from typing import Self

from numpy.typing import ArrayLike

from renyiflow.devices import Device
from renyiflow.errors import require_positive
from renyiflow.estimators.forgetting import cuda, guarded
from renyiflow.estimators.forgetting.literal import config as literal
from renyiflow.estimators.forgetting.streaming import Streaming
from renyiflow.estimators.width import require_sigma
from renyiflow.gpu.stage import Stage
from renyiflow.numerics.samples import (
    ALL,
    Array,
    as_samples,
    check_same_stream,
)
from renyiflow.rules import DEFAULT_FORGETTING


class ForgettingEntropy(Streaming):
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

    def __init__(
        self,
        forgetting: float = DEFAULT_FORGETTING,
        window: int = 32,
        sigma: float | None = None,
        *,
        gap: int | None = None,
        device: Device = "cpu",
    ) -> None:
        super().__init__(guarded.Config.checked(forgetting, window, gap, sigma), device)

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
        return self._advance(samples, step, keep)

    def _update_behind(self, scaler: Stage, rows: Array, keep: slice) -> Array | None:
        """`update` of what a scaler on the GPU makes of these rows, if one kernel can do both."""
        engine = self._engine or self._start(rows)
        check_same_stream(rows, self._shape, dimensions=self._shape[2])
        if isinstance(engine, cuda.CudaEngine) and engine.stage.can_follow(scaler):
            return engine.advance(rows, None, keep, scaler)  # type: ignore[no-any-return]
        return None
