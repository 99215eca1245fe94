"""The sample rate that a column of times gives."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_KEPT = 8192  # times


class Clock:
    """Takes the times a block at a time, and judges them as a whole in bounded memory."""

    def __init__(self) -> None:
        self.first = self._last = math.nan
        self._rows = 0
        self._untimed: int | None = None  # the first sample without a time
        self._extremes: list[tuple[float, int]] = []  # the least and greatest step, and where
        self._kept: NDArray[Any] = np.empty(0)  # every `_stride`th time
        self._stride = 1

    def add(self, times: NDArray[Any]) -> None:
        if self._untimed is not None or not len(times):
            return
        if not (is_timed := np.isfinite(times)).all():
            self._untimed = self._rows + int(is_timed.argmin())
            return
        if not self._rows:
            self.first = float(times[0])
        steps = np.diff(times, prepend=self._last)
        if self._rows + len(times) > 1:
            ends = int(np.nanargmin(steps)), int(np.nanargmax(steps))
            found = self._extremes + [(float(steps[at]), self._rows + at) for at in ends]
            self._extremes = [min(found), max(found)]
        self._kept = np.append(self._kept, times[-self._rows % self._stride :: self._stride])
        while len(self._kept) > _MOST_KEPT:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._rows, self._last = self._rows + len(times), float(times[-1])

    @property
    def _step(self) -> float:
        return (self._last - self.first) / (self._rows - 1)

    @property
    def _scatter(self) -> float:
        steady = self._step * self._stride * np.arange(len(self._kept))
        return float(abs(self._kept - self.first - steady).max())

    def fault(self) -> str | None:
        """Why there is no rate."""
        if self._untimed is not None:
            return f"sample {self._untimed:,} has no time"
        if self._rows < 2:
            return None
        if self._step < 0:
            return "the times run backwards, and the rows are read in the order of the file"
        # Rounding and jitter move a time by part of a step; a lost row moves it by a whole one.
        worst, sample = max(self._extremes, key=lambda each: abs(each[0] - self._step))
        if abs(worst - self._step) >= 0.6 * self._step:
            return (
                f"the times are uneven: sample {sample:,} comes {worst:.6g} "
                f"after the one before, and the mean step is {self._step:.6g}"
            )
        # Over a long recording, two good clocks drift apart by some parts in a million.
        if self._scatter > self._step * max(4, 1e-5 * self._rows):
            return f"the times are uneven: they stray {self._scatter:.6g} from a steady rate"
        return None

    def rate(self, unit: float) -> float | None:
        """The roundest one that the times allow, given their unit in seconds."""
        if self.fault() or self._rows < 2:
            return None
        exact = 1 / (self._step * unit)
        rounded = (float(f"{exact:.{digits}g}") for digits in range(1, 13))
        doubt = 2 * (self._scatter + math.ulp(self._last)) / (self._last - self.first)
        tolerance = min(max(doubt, 1e-11), 0.01) * exact
        return next((each for each in rounded if abs(each - exact) <= tolerance), None)
