"""What a forgetting estimator computes and what it remembers, whichever device runs it."""

import dataclasses
import enum
import functools
import math
from typing import Protocol, Self

import numpy as np

from renyiflow.errors import CheckpointError
from renyiflow.numerics.samples import Array
from renyiflow.rules import UNKNOWN, Settings, Tracker, peak, suits_float32

DEFAULT_FORGETTING = 0.002
_SIGMAS = {1: 0.1, 2: 0.25}  # by the number of axes, as fractions of the tracked deviation
_FIRST_WINDOW = 32  # samples that the window must hold before the first estimate


def default_sigma(axes: int) -> float:
    """The kernel's width, as a fraction of the tracked deviation.

    Neighbours grow rare as axes are added. Past two, this is the width at which the kernel of a
    pair of Gaussian samples has a deviation of about 8 times its mean, so readings stay as steady.
    """
    ratio = 64 ** (-2 / axes) / 2  # σ² / (2 + σ²)
    return _SIGMAS.get(axes) or math.sqrt(2 * ratio / (1 - ratio))


class Scale(enum.IntEnum):
    """Where the kernel's width comes from."""

    FIXED = 0
    LITERAL = 1  # eq. 9 as printed
    GUARDED = 2


@dataclasses.dataclass(frozen=True)
class Config:
    scale: Scale
    forgetting: float
    window: int = 0
    gap: int = 0
    sigma: float | None = None

    @functools.cached_property
    def fixed_variance(self) -> float:
        """σ² of a kernel that never changes, or zero."""
        return self.settings(1).sigma_squared if self.scale is Scale.FIXED else 0.0

    def settings(self, axes: int, dimensions: int = 1) -> Settings:
        """For samples of so many dimensions, each of one axis or two."""
        all_axes = axes * dimensions
        sigma_squared = (self.sigma or default_sigma(all_axes)) ** 2
        gaussian = (sigma_squared / (2 + sigma_squared)) ** (all_axes / 2)
        ball = (2 / math.e) ** (max(all_axes - 2, 0) / 2)
        guarded = self.scale is Scale.GUARDED
        return Settings(
            forgetting=self.forgetting,
            sigma_squared=sigma_squared,
            per_axis=1 / axes,
            patience=max(1 / self.forgetting, 64.0),
            warm_up=float(self.gap + min(self.window, _FIRST_WINDOW)),
            # No distribution of a given variance has even 10% less potential than the Gaussian.
            # With more axes a uniform ball does, by up to √(2/e) for each.
            floor=ball * gaussian / 2 if guarded else 0.0,
            ceiling=1.0 if guarded else UNKNOWN,
        )

    def fresh_trackers(self, channels: int) -> Array:
        """Rows of `Tracker` fields. Eq. 9 keeps only a variance, which starts at 1."""
        fields = {Scale.FIXED: (), Scale.LITERAL: (1.0,), Scale.GUARDED: Tracker()}[self.scale]
        return np.tile(np.array(fields, np.float64), (channels, 1))


@dataclasses.dataclass
class State:
    """Everything that an estimator remembers, with a row for each channel.

    For vectors, the history has the axes of every dimension, trackers are shaped
    (channels, dimensions, fields), and potentials are logarithms.
    """

    history: Array  # (channels, axes, gap + window) of the last valid samples, oldest first
    trackers: Array
    potentials: Array
    seen: Array  # valid samples
    skipped: Array

    @property
    def shape(self) -> tuple[int, int, int]:
        """The stream's channels, the axes of each dimension, and its dimensions."""
        dimensions = self.trackers.shape[1] if self.trackers.ndim == 3 else 1
        return len(self.history), self.history.shape[1] // dimensions, dimensions

    @classmethod
    def fresh(cls, config: Config, channels: int, axes: int, dimensions: int = 1) -> Self:
        variance = config.settings(axes).sigma_squared
        is_narrow = config.scale is not Scale.FIXED or suits_float32(variance)
        trackers = config.fresh_trackers(channels)
        potential = 1.0 if config.scale is Scale.GUARDED else peak(variance, axes)
        if dimensions > 1:
            trackers = trackers[:, None].repeat(dimensions, axis=1)
            is_narrow, potential = False, dimensions * math.log(potential)
        shape = (channels, axes * dimensions, config.gap + config.window)
        return cls(
            history=np.full(shape, np.inf, np.float32 if is_narrow else np.float64),
            trackers=trackers,
            potentials=np.full(channels, potential),
            seen=np.zeros(channels, np.int64),
            skipped=np.zeros(channels, np.int64),
        )

    @classmethod
    def checked(cls, config: Config, arrays: dict[str, Array]) -> Self:
        """A copy of stored arrays. Kernels check no bounds, so every shape must be as expected."""
        channels, axes, dimensions = cls(**arrays).shape
        fresh = cls.fresh(config, channels, min(axes, 2), dimensions)
        if arrays["history"].dtype == np.float64:
            fresh.history = fresh.history.astype(np.float64)
        for name, array in vars(fresh).items():
            if arrays[name].shape != array.shape:
                raise CheckpointError(f"the stored {name} is from an estimator with other settings")
            array[...] = arrays[name]
        return fresh


def are_alike(one: dict[str, Array], other: dict[str, Array], old_age: float) -> bool:
    """Whether two guarded estimators' states lead to the same readings, to about 1e-6 nats.

    Past `old_age` samples, it must no longer matter how many each has seen.
    """
    if not (one and other and np.array_equal(one["history"], other["history"])):
        return not (one or other)
    ours, theirs = (Tracker(*state["trackers"].T) for state in (one, other))
    deviation = np.sqrt(ours.variance)
    slack = {"mean_x": deviation, "mean_y": deviation, "variance": ours.variance}
    ours, theirs = (each._replace(age=np.minimum(each.age, old_age)) for each in (ours, theirs))
    return np.allclose(one["potentials"], other["potentials"], 1e-6, 0) and all(
        np.all(np.abs(mine - yours) <= 1e-6 * slack.get(name, 0))
        for name, mine, yours in zip(Tracker._fields, ours, theirs, strict=True)
    )


class Engine(Protocol):
    """One way to run a config. It is made from a `State`, and gives one back."""

    @property
    def skipped(self) -> Array: ...

    def export(self) -> State: ...

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        """Take `as_rows` samples, and return the entropies at the times in `keep`."""
