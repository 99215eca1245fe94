"""A few thousand samples that stand for a whole stream, from which to choose a kernel's width."""

from typing import Any, Self

import numpy as np

from renyiflow.numerics.groups import lattice_step
from renyiflow.numerics.samples import Array, valid_mask

_MOST = 4096  # points. Then half are dropped
_RECENT = 257  # samples in a row, in which to look for a quantiser's step
_MOST_WAITING = 4096  # samples
_REVIEW = 4096  # samples between reviews, held to between 32 and 256 new points


def _scrambled(numbers: Array) -> Array:
    """Bits that no period can stay in step with."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> np.uint64(16), np.int64)


class Reservoir:
    """Holds every sample at first, and later one from each `stride`, wherever the stream is cut.

    A silent start of any length is kept as the first point and a count.
    """

    def __init__(self, axes: int) -> None:
        self.points = np.empty((axes, 0))
        self.silence = 0  # further copies of the first point
        self._recent = self.points  # the last few samples in a row
        self._steps = np.empty(0)  # that those showed, for each point
        self.is_settled = False  # the width hardly matters, so reviews wait for a change
        self._waiting: list[Array] = []  # short pieces that are not yet looked at
        self._leeway = 0  # samples that may still wait
        self._stride = 1
        self._position = 0  # samples since the stride last changed

    @property
    def is_whole(self) -> bool:
        return self._stride == 1

    def step(self) -> float:
        """The quantiser's, for most of the stream, or NaN."""
        return float(np.median(self._steps)) or np.nan

    def weights(self, count: int) -> Array:
        """How many of `count` samples each point stands for."""
        others = self.points.shape[1] - 1
        return np.append(self.silence + 1, np.full(others, (count - self.silence - 1) / others))

    def with_silence(self, weights: Array) -> tuple[Array, Array]:
        """Points and weights, with enough copies of a silent point to count in a median."""
        copies = min(round(weights[0] / weights[-1]) or 1, len(weights) + 1)
        points = np.hstack([self.points[:, :1].repeat(copies, axis=1), self.points[:, 1:]])
        return points, np.append(np.full(copies, weights[0] / copies), weights[1:])

    def take(self, points: Array) -> tuple[int, bool]:
        """Look at points up to the next review. Returns how many, and whether it is due."""
        if (length := points.shape[1]) <= self._leeway:
            self._waiting.append(points.copy())
            self._leeway -= length
            return length, False
        self._catch_up()
        return self._look_at(points)

    def _catch_up(self) -> None:
        if waiting := self._waiting:
            self._waiting = []
            self._look_at(np.hstack(waiting))

    def _look_at(self, points: Array) -> tuple[int, bool]:
        if self.points.shape[1] == _MOST:
            pairs = np.arange(_MOST // 2)
            kept = 2 * pairs + _scrambled(pairs) % 2
            self.points, self._steps = self.points.take(kept, axis=1), self._steps[kept]
            self._stride, self._position = 2 * self._stride, 0
        points = points[:, : _MOST * self._stride]
        usable = self._candidates(points)
        held = self.points.shape[1]
        # After silence the width depends on how much has come since, so reviews are closer.
        every = 1 << max(held.bit_length() - (6 if self.silence else 1), 0)
        every = (
            every if self.is_whole or self.silence else min(max(_REVIEW // self._stride, 32), 256)
        )
        wanted = every - held % every
        self.points = np.ascontiguousarray(np.hstack([self.points, points[:, usable[:wanted]]]))
        is_due = len(usable) >= wanted
        count = int(usable[wanted - 1]) + 1 if is_due else points.shape[1]
        self._position += count
        # With less than a stride for each point that is still wanted, no review can fall due.
        self._leeway = min(max(wanted - len(usable) - 2, 0) * self._stride, _MOST_WAITING)
        latest = points[:, max(count - _RECENT, 0) : count]
        self._recent = np.hstack([self._recent, latest])[:, -_RECENT:]
        if is_due:  # consecutive samples show a lattice even behind a changing gain
            step = lattice_step(self._recent[:, valid_mask(self._recent)])
            self._steps = np.append(self._steps, np.full(held + wanted - len(self._steps), step))
        return count, is_due and not (self.is_settled and self._goes_on_alike(every))

    def _goes_on_alike(self, count: int) -> bool:
        """Whether the newest points are spread as all are, and the stream has not doubled."""
        moves = np.abs(np.diff(self.points))
        newest, usual = moves[:, -count:].mean(), moves.mean()
        return self.points.shape[1] < _MOST and bool(abs(newest - usual) < 3 * usual / count**0.5)

    def _candidates(self, points: Array) -> Array:
        """The indices of those to keep."""
        stride, start, length = self._stride, self._position, points.shape[1]
        strides = np.arange(start // stride, (start + length) // stride + 1)
        chosen = strides * stride + _scrambled(strides) % stride - start
        chosen = chosen[(chosen >= 0) & (chosen < length)]
        usable: Array = chosen[valid_mask(points[:, chosen])]
        if not self.points.size:
            self.points, usable = points[:, usable[:1]], usable[1:]
        if self.points.shape[1] == 1:
            varies = (points[:, usable] != self.points).any(axis=0)
            repeats = int(varies.argmax()) if varies.any() else len(usable)
            self.silence, usable = self.silence + repeats, usable[repeats:]
        return usable

    def state(self) -> dict[str, Any]:
        self._catch_up()
        place = {"silence": self.silence, "stride": self._stride, "position": self._position}
        place["is_settled"] = self.is_settled
        return {
            "points": self.points.copy(),
            "recent": self._recent.copy(),
            "steps": self._steps.copy(),
        } | place

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        new = cls(len(state["points"]))
        new.points, new.silence = np.array(state["points"], order="C"), state["silence"]
        new._stride, new._position = state["stride"], state["position"]
        new._recent, new._steps = np.array(state["recent"]), np.array(state["steps"])
        new.is_settled = state["is_settled"]
        return new
