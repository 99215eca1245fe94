"""Divergence from a reference, and mutual information, after every sample."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import Device, is_on_gpu, namespace, to_host
from renyiflow.errors import ParameterError, require_count
from renyiflow.estimators.forgetting import divergence_kernels, guarded
from renyiflow.estimators.forgetting.group_loop import kernel_for
from renyiflow.estimators.forgetting.memory import Memory
from renyiflow.estimators.forgetting.reference import Reference
from renyiflow.estimators.forgetting.streaming import Streaming
from renyiflow.estimators.width import INFORMATION_SIGMAS
from renyiflow.numerics.divergence_rules import Dependence, Separation
from renyiflow.numerics.group_rules import Settings
from renyiflow.numerics.samples import ALL, Array, as_samples, axes_of, describe
from renyiflow.rules import DEFAULT_FORGETTING


class _SeparationMemory(Memory):
    sums: ClassVar[Any] = Separation


class _DependenceMemory(Memory):
    sums: ClassVar[Any] = Dependence


@dataclasses.dataclass(frozen=True)
class _DivergenceConfig(guarded.Config):
    memory: ClassVar = _SeparationMemory
    sums_for_each_lag: ClassVar = 2

    def kernel(self, axes: int, dimensions: int) -> Callable[..., None]:
        return kernel_for(divergence_kernels.divergence, axes, 1)

    def settings(self, shape: tuple[int, int, int], itemsize: int) -> Settings:
        # A stream far wider than the kernel may have no pair that meets. Half a pair stands in.
        return super().settings(shape, itemsize)._replace(floor=self.forgetting / self.window / 2)


@dataclasses.dataclass(frozen=True)
class _InformationConfig(guarded.Config):
    memory: ClassVar = _DependenceMemory
    sums_for_each_lag: ClassVar = 2
    has_pairs_on_gpu: ClassVar = True

    def kernel(self, axes: int, dimensions: int) -> Callable[..., None]:
        return kernel_for(divergence_kernels.information, axes, 2)

    def default_sigma(self, axes: int, dimensions: int) -> float:
        return INFORMATION_SIGMAS[axes]

    def default_gap(self, axes: int, dimensions: int) -> int:
        return super().default_gap(axes, 1)


class ForgettingDivergence(Streaming):
    """Cauchy–Schwarz divergence of the recent past from a reference, in nats, after every sample.

        D = log(V_pp · V_qq / V_pq²),  where V_pq is the mean of κ(x − r) over x and r

    Recent samples are weighted by (1 − λ)^age. D is zero when they are distributed as the reference
    is, and at most about 65. The kernel's width comes from the reference. Invalid samples repeat
    the reading before them, and the first 32 readings are NaN.

    Args:
        reference: Samples shaped (time,), for every channel, or (channels, time).
        forgetting, window, gap, device: As for `ForgettingEntropy`.
        sigma: The kernel's width, as a fraction of the reference's deviation. By default 0.25 for
            real samples and 0.6 for I/Q.
    """

    def __init__(
        self,
        reference: ArrayLike,
        forgetting: float = DEFAULT_FORGETTING,
        window: int = 32,
        sigma: float | None = None,
        *,
        gap: int | None = None,
        device: Device = "cpu",
    ) -> None:
        config = _DivergenceConfig.checked(forgetting, window, gap, sigma)
        self._reference = Reference(reference, config.sigma)
        super().__init__(dataclasses.replace(config, reference=self._reference), device)

    @property
    def sigma(self) -> Array:
        """The kernel's width in the samples' units, for each row of the reference."""
        return self._reference.widths.copy()

    def update(self, x: ArrayLike, *, keep: slice = ALL) -> Array:
        """Take samples shaped (time,) or (channels, time); return the divergence after each."""
        samples = as_samples(x, may_stay_on_gpu=self._device != "cpu")
        theirs = len(self._reference.points), self._reference.axes
        ours = len(samples) if samples.ndim > 1 else 1, axes_of(samples.dtype)
        if samples.size and (ours[1] != theirs[1] or theirs[0] not in (1, ours[0])):
            raise ParameterError(
                f"the reference has {describe(*theirs)}, and the stream has {describe(*ours)}"
            )
        return self._advance(samples, None, keep)


class ForgettingMutualInformation(Streaming):
    """Cauchy–Schwarz mutual information of two streams' recent past, in nats, after every sample.

    It is the divergence of their joint density from the product of its marginals: zero if they are
    independent, and above zero for any dependence, linear or not. Each stream has its own kernel,
    which follows its scale. A time at which either is invalid repeats the reading before it, and
    readings are NaN until both have varied.

    Args:
        forgetting, window, gap, device: As for `ForgettingEntropy`.
        sigma: Each kernel's width, as a fraction of that stream's tracked deviation. By default
            0.5 for real samples and 0.8 for I/Q.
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
        window = require_count("window", window, least=2)
        super().__init__(_InformationConfig.checked(forgetting, window, gap, sigma), device)

    def update(self, x: ArrayLike, y: ArrayLike, *, keep: slice = ALL) -> Array:
        """Take two streams' samples; return their mutual information after each.

        Each is shaped (time,) or (channels, time). One channel is paired with all of the other's.
        """
        pair = [as_samples(each, may_stay_on_gpu=self._device != "cpu") for each in (x, y)]
        if not all(map(is_on_gpu, pair)):
            pair = [to_host(each) for each in pair]
        rows = [each if each.ndim > 1 else each[None] for each in pair]
        channels = max(map(len, rows))
        if pair[0].shape[-1] != pair[1].shape[-1] or {*map(len, rows)} - {1, channels}:
            raise ParameterError(
                f"x and y must have the same shape, not {pair[0].shape} and {pair[1].shape}"
            )
        arrays, dtype = namespace(rows[0]), np.result_type(*(each.dtype for each in rows))
        shape = channels, 1, pair[0].shape[-1]
        rows = [each.astype(dtype, copy=False).reshape(len(each), 1, shape[2]) for each in rows]
        vectors = arrays.concatenate([arrays.broadcast_to(each, shape) for each in rows], axis=1)
        readings = self._advance(vectors, None, keep)
        return readings if max(each.ndim for each in pair) > 1 else readings[0]
