"""What the literal recursion computes and what it remembers, whichever device runs it."""

import dataclasses
import math
from typing import Any

import numpy as np

from renyiflow.errors import ParameterError
from renyiflow.estimators.forgetting.lags import MAX_HISTORY
from renyiflow.numerics.groups import MEMORIES_ON_GPU, lead_for
from renyiflow.numerics.samples import Array
from renyiflow.rules import Settings, peak, suits_float32
from renyiflow.state import State, fill_by_name


@dataclasses.dataclass
class Memory:
    """Each array has a row for each channel. For vectors, potentials are logarithms."""

    history: Array  # (channels, dimensions · axes, window) of the last valid samples, oldest first
    variances: Array  # (channels, dimensions), by eq. 9. They stay at 1 unless they are tracked
    potentials: Array
    seen: Array  # valid samples
    skipped: Array

    @property
    def shape(self) -> tuple[int, int, int]:
        """The stream's channels, the axes of each dimension, and its dimensions."""
        channels, dimensions = self.variances.shape
        return channels, self.history.shape[1] // dimensions, dimensions

    def state(self) -> State:
        return dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True)
class Config:
    forgetting: float
    window: int
    sigma: float
    is_tracked: bool

    @property
    def fixed_variance(self) -> float:
        """σ² of a kernel that never changes, or zero."""
        return 0.0 if self.is_tracked else self.sigma**2

    @property
    def lead(self) -> int:
        return lead_for(self.forgetting, MEMORIES_ON_GPU) + self.window

    def parameters(self) -> dict[str, Any]:
        scale = "literal" if self.is_tracked else "fixed"
        return {
            "scale": scale,
            "forgetting": self.forgetting,
            "window": self.window,
            "sigma": self.sigma,
        }

    def settings(self, axes: int) -> Settings:
        return Settings(self.forgetting, self.sigma**2, 1 / axes)

    def fresh(self, channels: int, axes: int, dimensions: int) -> Memory:
        if channels * axes * dimensions * self.window > MAX_HISTORY:
            raise ParameterError(
                f"{channels:,} channels with a window of {self.window:,} pass the limit of "
                f"{MAX_HISTORY:,} stored values; samples are read as (channels, time)"
            )
        is_narrow = dimensions == 1 and (self.is_tracked or suits_float32(self.sigma**2))
        height, shape = peak(self.sigma**2, axes), (channels, axes * dimensions, self.window)
        return Memory(
            history=np.full(shape, np.inf, np.float32 if is_narrow else np.float64),
            variances=np.ones((channels, dimensions)),
            potentials=np.full(
                channels, dimensions * math.log(height) if dimensions > 1 else height
            ),
            seen=np.zeros(channels, np.int64),
            skipped=np.zeros(channels, np.int64),
        )

    def restored(self, state: State) -> Memory:
        (channels, rows, _), dimensions = state["history"].shape, state["variances"].shape[1]
        memory = self.fresh(channels, min(rows // dimensions, 2), dimensions)
        if state["history"].dtype == np.float64:
            memory.history = memory.history.astype(np.float64)
        fill_by_name("forgetting estimator", vars(memory), state)
        return memory
