"""What one window shows of a signal."""

import dataclasses

import numpy as np

from renyiflow.detection.band.boxes import SLACK
from renyiflow.numerics.samples import Array


@dataclasses.dataclass
class Detection:
    """A signal, or a piece of one."""

    first: int  # frames, on a clock that counts only the usable ones
    last: int
    start: int  # samples
    stop: int
    low: int  # the first bin of `energy`
    edges: tuple[int, int]  # the bins that it fills for more than a moment
    energy: Array  # over the floor in each bin, summed over frames
    total: float  # and over bins
    centre: float  # of its main band, in bins
    width: float
    power: float  # summed over bins
    noise: float  # the floor's level
    score: float
    trigger: str = "level"
    change: float = 0.0  # in the statistic, if that is not the level
    is_clipped: bool = False  # whether the receiver was
    is_whole_band: bool = False
    is_line: bool = False  # on throughout a window
    is_aftermath: bool = False  # it began as a far stronger signal in its band began or ended
    following: float = 0.0  # its energy that rose and fell with a stronger signal
    keyed: float = 0.0  # and that did so again and again
    peaked: float = 0.0  # its energy that stood well above the bins on both sides

    @property
    def high(self) -> int:
        return self.low + len(self.energy)

    @property
    def length(self) -> int:
        return self.last - self.first + 1

    @property
    def is_peak(self) -> bool:
        """Of its own, as no skirt, wing or sideband is."""
        return self.peaked > self.total / 2 > self.following

    def energy_in(self, low: int, high: int) -> float:
        return float(self.energy[max(low - self.low, 0) : max(high - self.low, 0)].sum())

    def backdate(self, first: int, start: int) -> None:
        """It has been on, as it is now, since this frame and sample."""
        longer = (self.last - first + 1) / self.length
        self.first, self.start = first, start
        self.energy, self.total = self.energy * longer, self.total * longer

    def widen(self, other: "Detection") -> None:
        """A click at its edge says nothing of where a signal lies."""
        if other.length > 2 * SLACK or other.power > self.power / 2:
            self.edges = min(self.edges[0], other.edges[0]), max(self.edges[1], other.edges[1])

    def absorb(self, other: "Detection") -> None:
        """Take its energy, and nothing of its times."""
        low, high = min(self.low, other.low), max(self.high, other.high)
        if high - low > len(self.energy):
            energy = np.zeros(high - low)
            energy[self.low - low : self.high - low] = self.energy
            self.low, self.energy = low, energy
        self.energy[other.low - low : other.high - low] += other.energy
        self.total += other.total
