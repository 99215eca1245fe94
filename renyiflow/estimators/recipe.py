"""What a forgetting estimator computes and what it remembers, whichever device runs it."""

import dataclasses
import enum
import functools
from typing import Protocol, Self

import numpy as np

from renyiflow.errors import CheckpointError
from renyiflow.estimators.samples import Array
from renyiflow.rules import UNKNOWN, Settings, Tracker, peak, suits_float32

DEFAULT_FORGETTING = 0.002
_SIGMAS = {1: 0.1, 2: 0.25}  # by the number of axes, as fractions of the tracked deviation
_FIRST_WINDOW = 32  # samples that the window must hold before the first estimate


class Scale(enum.IntEnum):
    """Where the kernel's width comes from."""

    FIXED = 0
    LITERAL = 1  # eq. 9 as printed
    GUARDED = 2


@dataclasses.dataclass(frozen=True)
class Recipe:
    scale: Scale
    forgetting: float
    window: int = 0
    gap: int = 0
    sigma: float | None = None

    @functools.cached_property
    def fixed_variance(self) -> float:
        """σ² of a kernel that never changes, or zero."""
        return self.settings(1).sigma_squared if self.scale is Scale.FIXED else 0.0

    def settings(self, axes: int) -> Settings:
        sigma_squared = (self.sigma or _SIGMAS[axes]) ** 2
        gaussian = (sigma_squared / (2 + sigma_squared)) ** (axes / 2)
        guarded = self.scale is Scale.GUARDED
        return Settings(
            forgetting=self.forgetting,
            sigma_squared=sigma_squared,
            per_axis=1 / axes,
            patience=max(1 / self.forgetting, 64.0),
            warm_up=float(self.gap + min(self.window, _FIRST_WINDOW)),
            # No distribution of a given variance has even 10% less potential than the Gaussian.
            floor=gaussian / 2 if guarded else 0.0,
            ceiling=1.0 if guarded else UNKNOWN,
        )

    def fresh_trackers(self, channels: int) -> Array:
        """Rows of `Tracker` fields. Eq. 9 keeps only a variance, which starts at 1."""
        fields = {Scale.FIXED: (), Scale.LITERAL: (1.0,), Scale.GUARDED: Tracker()}[self.scale]
        return np.tile(np.array(fields, np.float64), (channels, 1))


@dataclasses.dataclass
class State:
    """Everything that an estimator remembers, with a row for each channel."""

    history: Array  # (channels, axes, gap + window) of the last valid samples, oldest first
    trackers: Array
    potentials: Array
    seen: Array  # valid samples
    skipped: Array

    @classmethod
    def fresh(cls, recipe: Recipe, channels: int, axes: int) -> Self:
        variance = recipe.settings(axes).sigma_squared
        is_narrow = recipe.scale is not Scale.FIXED or suits_float32(variance)
        shape = (channels, axes, recipe.gap + recipe.window)
        return cls(
            history=np.full(shape, np.inf, np.float32 if is_narrow else np.float64),
            trackers=recipe.fresh_trackers(channels),
            potentials=np.full(
                channels, 1.0 if recipe.scale is Scale.GUARDED else peak(variance, axes)
            ),
            seen=np.zeros(channels, np.int64),
            skipped=np.zeros(channels, np.int64),
        )

    @classmethod
    def checked(cls, recipe: Recipe, arrays: dict[str, Array]) -> Self:
        """A copy of stored arrays. Kernels check no bounds, so every shape must be as expected."""
        channels, axes, _ = arrays["history"].shape
        fresh = cls.fresh(recipe, channels, min(axes, 2))
        if arrays["history"].dtype == np.float64:
            fresh.history = fresh.history.astype(np.float64)
        for name, array in vars(fresh).items():
            if arrays[name].shape != array.shape:
                raise CheckpointError(f"the stored {name} is from an estimator with other settings")
            array[...] = arrays[name]
        return fresh


class Engine(Protocol):
    """One way to run a recipe. It is made from a `State`, and gives one back."""

    @property
    def skipped(self) -> Array: ...

    def export(self) -> State: ...

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        """Take (channels, time) samples, and return the entropies at the times in `keep`."""
