"""The latest samples of each channel, and the indices that they had in the stream."""

import bisect
import math

import numpy as np

from renyiflow.detection.changes.features import FRAME
from renyiflow.numerics.samples import Array, fits_float32
from renyiflow.rules import LARGEST_SAMPLE
from renyiflow.state import State, require_names


class RecentSamples:
    """Positions count the samples that have been held. A gap of any length takes one frame."""

    def __init__(self, channels: int, position: int) -> None:
        self.samples = np.empty((channels, 0), np.float32)
        self.origin = self.position = position  # of column 0, and of the next sample
        self._marks: list[tuple[int, int]] = []  # a position and its index, after each gap

    @property
    def has_begun(self) -> bool:
        return bool(self._marks)

    def index(self, position: int) -> int:
        place, index = self._marks[self._mark_before(position)]
        return int(index + position - place)

    def stop_index(self, position: int) -> int:
        """For a stretch that ends here, and so does not cross a gap that begins here."""
        return self.index(position - 1) + 1

    def _mark_before(self, position: int) -> int:
        return max(bisect.bisect(self._marks, (position, math.inf)) - 1, 0)

    def append(self, samples: Array, start: int, needed: int) -> None:
        """Take samples from this index on. `needed` says how many of the earlier ones to keep."""
        if not self._marks or self.index(self.position) != start:
            self.pad(FRAME * self.has_begun, needed)  # so that none is compared across the gap
            self._marks = [*self._marks[self._mark_before(self.origin) :], (self.position, start)]
        self._hold(samples, needed)

    def pad(self, count: int, needed: int) -> None:
        self._hold(np.full((len(self.samples), count), np.nan, np.float32), needed)

    def _hold(self, samples: Array, needed: int) -> None:
        real = np.promote_types(self.samples.dtype, "f4" if fits_float32(samples.dtype) else "f8")
        held, count = self.position - self.origin, samples.shape[1]
        if held + count > self.samples.shape[1] or real != self.samples.dtype:
            kept = self._latest(needed)
            held, self.origin = kept.shape[1], self.position - kept.shape[1]
            # With room to spare, short calls seldom have to move what is kept.
            if 2 * held + count > self.samples.shape[1] or real != self.samples.dtype:
                self.samples = np.empty((len(samples), 2 * max(held, count) + count), real)
            self.samples[:, :held] = kept
        self.samples[:, held : held + count] = samples
        self.position += count

    def _latest(self, count: int) -> Array:
        held = self.position - self.origin
        return self.samples[:, max(held - count, 0) : held]

    def between(self, channels: int | slice | Array, first: int, stop: int) -> Array:
        """With NaN for those that are invalid, or from before the stream."""
        some = self.samples[channels, max(first - self.origin, 0) : stop - self.origin]
        some = np.where(np.abs(some) < np.float64(LARGEST_SAMPLE), some, np.nan)
        missing = stop - first - some.shape[-1]
        widths = [(0, 0)] * (some.ndim - 1) + [(missing, 0)]
        return np.pad(some, widths, constant_values=np.nan) if missing else some

    def state(self, needed: int) -> State:
        samples = self._latest(needed).copy()
        return {"samples": samples, "position": self.position, "marks": [*self._marks]}

    def restore(self, state: State) -> None:
        require_names("the recent samples", state, self.state(0))
        self.samples, self.position = np.array(state["samples"], order="C"), state["position"]
        self.origin, self._marks = self.position - self.samples.shape[1], [*state["marks"]]
