"""The sample rate that a column of times gives."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_KEPT = 8192  # times
_FEWEST_TICKS = 10  # of a clock that is coarser than the samples


class Clock:
    """Takes the times a block at a time, and judges them as a whole in bounded memory.

    Where they jump back, as at midnight or between an oscilloscope's segments, that step is not
    counted.
    """

    def __init__(self) -> None:
        self.first = self._last = math.nan
        self.restarts = self._rows = self._steps = 0
        self._untimed: int | None = None  # the first sample without a time
        self._tick, self._longest = math.inf, (0.0, 0)  # the least step, and the greatest and where
        self._elapsed = 0.0
        self._kept: NDArray[Any] = np.zeros(1)  # the time elapsed after every `_stride`th step
        self._stride = 1

    def add(self, times: NDArray[Any]) -> None:
        if self._untimed is not None or not len(times):
            return
        if not (is_timed := np.isfinite(times)).all():
            self._untimed = self._rows + int(is_timed.argmin())
            return
        self.first = self.first if self._rows else float(times[0])
        steps = np.diff(times, prepend=self._last if self._rows else math.inf)
        self._longest = max(self._longest, (float(steps.max()), self._rows + int(steps.argmax())))
        elapsed = self._elapsed + (steps := steps[steps >= 0]).cumsum()
        self._tick = float(steps.min(initial=self._tick, where=steps > 0))
        self._kept = np.append(
            self._kept, elapsed[(-self._steps - 1) % self._stride :: self._stride]
        )
        while len(self._kept) > _MOST_KEPT:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._rows, self._last = self._rows + len(times), float(times[-1])
        self._steps, self._elapsed = self._steps + len(steps), self._elapsed + float(steps.sum())
        self.restarts = self._rows - 1 - self._steps

    def rate(self, unit: float, stated: float | None = None) -> float:
        """The stated one or else the roundest that the times allow, given their unit in seconds.

        Raises ValueError, with the reason, if they allow none.
        """
        if self._untimed is not None:
            raise ValueError(f"sample {self._untimed:,} has no time")
        if self.restarts > self._steps:
            raise ValueError("the times run backwards, and the rows are read in the file's order")
        if self._elapsed < min(_FEWEST_TICKS, self._steps or 1) * self._tick * 0.99:
            raise ValueError("the times are too few, or too coarse, to give a rate")
        counts = self._stride * np.arange(len(self._kept))
        step, start = np.polyfit(counts, self._kept, 1)
        scatter, grain = abs(self._kept - start - step * counts).max(), max(step, self._tick)
        # Rounding and jitter move a time by part of a step; a lost row moves it by a whole one.
        if self._longest[0] >= 1.6 * grain:
            raise ValueError(
                f"the times are uneven: sample {self._longest[1]:,} comes {self._longest[0]:.6g} "
                f"after the one before, and the usual step is {step:.6g}"
            )
        # Over a long recording, two good clocks drift apart by some parts in a million.
        if scatter > max(3 * step, grain, 1e-5 * self._elapsed):
            raise ValueError(f"the times are uneven: they stray {scatter:.6g} from a steady rate")
        exact, doubt = 1 / (step * unit), 3 * (scatter + math.ulp(self._last)) / self._elapsed
        rates = stated or 0, *(float(f"{exact:.{digits}g}") for digits in range(1, 18))
        return next(each for each in rates if abs(each / exact - 1) <= np.clip(doubt, 1e-11, 0.01))
