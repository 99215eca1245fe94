"""The sample rate that a column of times gives."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Clock:
    """Takes the times a block at a time. The first sets the rate, and the rest must keep to it."""

    def __init__(self) -> None:
        self.fault: str | None = None  # why there is no rate
        self.first = math.nan
        self._last: NDArray[Any] = np.empty(0)
        self._rows = 0
        self._step = self._doubt = math.nan

    def add(self, times: NDArray[Any]) -> None:
        if self.fault or not len(times):
            return
        before = self._rows - len(self._last)
        self._rows += len(times)
        times = np.concatenate([self._last, times])
        self._last = times[-1:]
        if not np.isfinite(times).all():
            self.fault = f"sample {before + np.isfinite(times).argmin():,} has no time"
            return
        if len(times) < 2:
            return
        steps = np.diff(times)
        if math.isnan(self._step):
            self._measure(times)
        # Rounding and jitter move a time by part of a step; a lost row moves it by a whole one.
        is_uneven = ~(abs(steps - self._step) < 0.6 * self._step)
        if self._step < 0:
            self.fault = "the times run backwards, and the rows are read in the order of the file"
        elif is_uneven.any():
            worst = int(abs(steps - self._step).argmax())
            self.fault = (
                f"the times are uneven: sample {before + worst + 1:,} comes {steps[worst]:.6g} "
                f"after the one before, and the mean step is {self._step:.6g}"
            )

    def _measure(self, times: NDArray[Any]) -> None:
        self.first, span = float(times[0]), float(times[-1] - times[0])
        self._step = span / (len(times) - 1)
        scatter = float(abs(times - np.linspace(times[0], times[-1], len(times))).max())
        if scatter > 4 * self._step > 0:
            self.fault = f"the times are uneven: they stray {scatter:.6g} from a steady rate"
        self._doubt = min(2 * (scatter + math.ulp(times[-1])) / span, 0.01) if span else math.nan

    def rate(self, unit: float) -> float | None:
        """The roundest one that the times allow, given their unit in seconds."""
        if self.fault or not self._step > 0:
            return None
        exact = 1 / (self._step * unit)
        rounded = (float(f"{exact:.{digits}g}") for digits in range(1, 13))
        tolerance = max(self._doubt, 1e-11) * exact
        return next((each for each in rounded if abs(each - exact) <= tolerance), None)
