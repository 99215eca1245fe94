"""An adaptive FIR filter that minimises the entropy of its error."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from renyiflow import rules
from renyiflow.errors import CheckpointError, ParameterError, require_count, require_positive
from renyiflow.estimators.adaptive import descent
from renyiflow.estimators.forgetting.lags import MAX_HISTORY
from renyiflow.estimators.width import require_sigma
from renyiflow.numerics.samples import (
    Array,
    as_parts,
    as_points,
    as_rows,
    as_samples,
    axes_of,
    check_same_stream,
    warn_if_transposed,
)
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import TILE_SAMPLES, run_by_rows

MAX_TAPS, MAX_WINDOW = 4096, 1024


class Filtered(NamedTuple):
    prediction: Array
    error: Array  # desired − prediction


class MinimumEntropyFilter:
    """Learns to predict one signal from another, undisturbed by impulses in either.

        prediction[k] = Σ w[t] · x[k − t] + offset;  w ← w + rate · G / P

    G is the gradient of the errors' information potential, carried by the recursion of
    `ForgettingEntropy`. Each of its terms is divided by P, the power of the inputs that made it.
    Entropy is blind to the errors' mean, so a steady one is tracked apart, as `offset`. No setting
    depends on the signals' scale.

    Nothing is learnt from NaN or infinite samples. The prediction is NaN while such an input is
    under the taps, and goes on where only the desired sample is missing.

    Args:
        taps: The filter's length.
        learning_rate: On white input, the weights settle in about 2 · taps / rate samples for each
            factor of e. A lower rate ends closer to the truth. Zero holds the weights.
        forgetting: λ. The gradient remembers about 1/λ samples.
        window: L, the earlier errors that each is compared with. Frequencies below about 1/4L are
            learnt more slowly. By default it is the number of taps, held between 16 and 128.
        sigma: The kernel's deviation, in the error's units. By default it follows the errors.
        weights: The (taps,) to start from. By default, zeros.
    """

    doubts_shape = True  # whether to warn of samples that look transposed

    def __init__(
        self,
        taps: int = 16,
        learning_rate: float = 0.05,
        *,
        forgetting: float = 0.1,
        window: int | None = None,
        sigma: float | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        taps = require_count("taps", taps, most=MAX_TAPS)
        window = min(max(taps, 16), 128) if window is None else window
        self._config = descent.Config(
            taps,
            require_count("window", window, most=MAX_WINDOW),
            0.0 if learning_rate == 0 else require_positive("learning_rate", learning_rate, most=1),
            require_positive("forgetting", forgetting, most=1),
            0.0 if sigma is None else require_sigma(sigma) ** 2,
        )
        self._first_weights = np.zeros(taps) if weights is None else as_samples(weights).copy()
        if self._first_weights.shape != (taps,) or not np.isfinite(self._first_weights).all():
            raise ParameterError(f"weights must be {taps} finite numbers, one for each tap")
        self._state: dict[str, Array] = {}

    @property
    def weights(self) -> Array:
        """(channels, taps), with the newest sample's first, as `scipy.signal.lfilter` has them."""
        return self._by_tap(self._present["weights"])

    @property
    def offset(self) -> Array:
        """The constant in each channel's prediction."""
        return _as_numbers(
            np.apply_along_axis(descent.offset_of, 2, self._present["centres"][:, 1])
        )

    @property
    def entropy(self) -> Array:
        """The quadratic entropy of each channel's recent errors, or NaN before there are any."""
        axes = self._present["weights"].shape[1]
        heights = [rules.peak(variance, axes) for variance in self._variances]
        potentials = self._present["totals"][:, descent.POTENTIAL] * heights
        return 0.0 - np.log(np.where(potentials > 0, potentials, np.nan))

    @property
    def gradient(self) -> Array:
        """∂entropy/∂weights. For complex weights, ∂/∂real + i·∂/∂imaginary."""
        scales = self._present["totals"][:, descent.POTENTIAL] * self._variances
        return -self._by_tap(self._present["gradient"]) / np.where(scales > 0, scales, 1.0)[:, None]

    @property
    def skipped(self) -> Array:
        """How many samples of each channel had an invalid input or desired value."""
        return self._present["skipped"].copy()

    def update(self, x: ArrayLike, desired: ArrayLike) -> Filtered:
        """Take two signals, both shaped (time,) or (channels, time). Each channel has a filter.

        A sample's prediction is made before its desired value is seen. Results are float64, or
        complex128 if either signal or the first weights are complex.
        """
        inputs, wanted = as_samples(x), as_samples(desired)
        if inputs.shape != wanted.shape:
            raise ParameterError(f"x is shaped {inputs.shape}, and desired {wanted.shape}")
        is_complex = "c" in (inputs.dtype.kind, wanted.dtype.kind, self._first_weights.dtype.kind)
        prediction = np.empty(inputs.shape, complex if is_complex else float)
        if prediction.size:
            self._advance(as_rows(inputs), as_rows(wanted), as_rows(prediction))
        with np.errstate(invalid="ignore"):
            return Filtered(prediction, wanted - prediction)

    def _advance(self, inputs: Array, desired: Array, out: Array) -> None:
        if self.doubts_shape and not self._state:
            warn_if_transposed(out)
        self._state = self._state or self._fresh_state(len(out), axes_of(out.dtype))
        check_same_stream(out, self._state["weights"].shape)

        axes, span = self._state["weights"].shape[1], self._state["history"].shape[2]
        state, numbers = tuple(self._state.values()), tuple(self._config)

        def work(rows: slice) -> None:
            longest = min(out.shape[1], TILE_SAMPLES)
            scratch = (
                np.zeros((2 * axes + 1, span + longest + LANES)),
                np.empty(longest, bool),
                np.empty((axes, self._config.window + LANES)),
                self._padded_first_weights(axes),
            )
            for start in range(0, out.shape[1], longest):
                tile = rows, slice(start, start + longest)
                parts = as_parts(inputs[tile], axes), as_parts(desired[tile], axes)
                predictions = out[tile][..., None].view(float)
                descent.adapt((*parts, predictions), rows.start, state, scratch, numbers)

        run_by_rows(work, *out.shape)

    def _padded_first_weights(self, axes: int) -> Array:
        taps, first = self._config.taps, as_points(self._first_weights[::-1])
        weights = np.zeros((axes, -(-taps // LANES) * LANES))
        weights[: len(first), :taps] = first
        return weights

    def _fresh_state(self, channels: int, axes: int) -> dict[str, Array]:
        taps, window = self._config.taps, self._config.window
        if channels * (5 * axes + 1) * (taps + window) > MAX_HISTORY:
            raise ParameterError(
                f"{channels:,} filters of {taps:,} taps pass the limit of {MAX_HISTORY:,} stored "
                "values; samples are read as (channels, time)"
            )
        weights = np.tile(self._padded_first_weights(axes), (channels, 1, 1))
        return {  # in the order in which the kernel takes them
            "history": np.zeros((channels, 2 * axes + 1, taps + window - 1)),
            "weights": weights,
            "lead": weights.copy(),
            "gradient": np.zeros_like(weights),
            "totals": np.zeros((channels, descent.TOTALS)),
            "centres": np.zeros((channels, 2, axes, descent.CENTRE_FIELDS)),
            "skipped": np.zeros(channels, np.int64),
        }

    @property
    def _present(self) -> dict[str, Array]:
        return self._state or self._fresh_state(1, axes_of(self._first_weights.dtype))

    @property
    def _variances(self) -> list[float]:
        axes, totals = self._present["weights"].shape[1], self._present["totals"]
        return [descent.kernel_variance(each, axes, self._config) for each in totals]

    def _by_tap(self, stored: Array) -> Array:
        return _as_numbers(stored[..., self._config.taps - 1 :: -1])

    def parameters(self) -> dict[str, Any]:
        """The settings that decide the output."""
        return self._config._asdict() | {"weights": self._first_weights.copy()}

    def state(self) -> dict[str, Any]:
        """A copy of all that is remembered, as plain arrays."""
        return {name: array.copy() for name, array in self._state.items()}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the `state()` of a filter with the same parameters."""
        fresh = {}
        if state:
            channels, axes, _ = state["weights"].shape
            fresh = self._fresh_state(channels, min(axes, 2))
        for name, array in fresh.items():
            if state[name].shape != array.shape:  # the kernel checks no bounds
                raise CheckpointError(f"the stored {name} is from a filter with other settings")
            array[...] = state[name]
        self._state = fresh


def _as_numbers(parts: Array) -> Array:
    """(channels, axes, ...) as real or complex (channels, ...)."""
    return np.array(parts[:, 0] + 1j * parts[:, 1] if parts.shape[1] == 2 else parts[:, 0])
