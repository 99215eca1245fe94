"""The first samples of a stream, kept until they have settled a kernel's width."""

from typing import Any, Self

import numpy as np

from renyiflow.numerics.samples import Array, valid_mask

_LENGTH = 4096


class Opening:
    """Calls for a new width each time the samples have doubled, wherever the stream is cut.

    A silent start of any length is kept as one point and a count, and plays no part in the width.
    """

    def __init__(self, axes: int) -> None:
        self.points = np.empty((axes, 0))
        self._silence = 0  # further copies of the first point

    @property
    def is_over(self) -> bool:
        return self.points.shape[1] == _LENGTH

    def weights(self) -> Array:
        weights = np.ones(self.points.shape[1])
        weights[0] += self._silence
        return weights

    def take(self, points: Array) -> tuple[int, bool]:
        """Keep points up to the next choice of width. Returns how many, and whether it is due."""
        usable = np.flatnonzero(valid_mask(points))
        if not self.points.size:
            self.points, usable = points[:, usable[:1]], usable[1:]
        held = self.points.shape[1]
        if held == 1:
            varies = (points[:, usable] != self.points).any(axis=0)
            repeats = int(varies.argmax()) if varies.any() else len(usable)
            self._silence, usable = self._silence + repeats, usable[repeats:]
        wanted = (1 << held.bit_length()) - held
        self.points = np.ascontiguousarray(np.hstack([self.points, points[:, usable[:wanted]]]))
        if len(usable) < wanted:
            return points.shape[1], False
        return int(usable[wanted - 1]) + 1, True

    def state(self) -> dict[str, Any]:
        return {"points": self.points.copy(), "silence": self._silence}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        opening = cls(len(state["points"]))
        opening.points, opening._silence = np.array(state["points"], order="C"), state["silence"]
        return opening
