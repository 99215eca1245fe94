"""The exact recursion on vector samples.

No grid serves many axes, so every sample is kept, and each new one is summed over them all.
"""

import dataclasses
from typing import Any, Self

import numpy as np

from renyiflow.errors import ParameterError
from renyiflow.estimators.forgetting.literal.joint import sum_vector
from renyiflow.estimators.width import balanced_width, choose_sigma
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array, valid_mask
from renyiflow.numerics.simd import LANES
from renyiflow.rules import peak

MAX_VECTORS = 1 << 17
LEAST_PAIRS = 1e-3  # without self-terms, less than this says only that the kernel is too narrow


@dataclasses.dataclass
class JointChannel:
    axes: int  # of one dimension
    sigma: Array  # of each dimension; NaN until it has varied
    is_choosing: bool
    points: Array  # (all axes, room): the valid samples, then zeros
    count: int = 0
    pairs: float = 0.0  # i ≠ j, in units of κ(0)
    skipped: int = 0

    @classmethod
    def fresh(cls, axes: int, dimensions: int, sigma: float | None) -> Self:
        widths = np.full(dimensions, sigma or np.nan)
        return cls(axes, widths, sigma is None, np.zeros((axes * dimensions, 0)))

    @property
    def dimensions(self) -> int:
        return len(self.sigma)

    def require_room(self, count: int) -> None:
        if self.count + count > MAX_VECTORS:
            raise ParameterError(
                f"the exact entropy of vectors keeps every sample, and takes at most "
                f"{MAX_VECTORS:,}, not {self.count + count:,}: use ForgettingEntropy"
            )

    def update(self, points: Array, steps: Array | None, self_terms: bool, out: Array) -> None:
        valid, before = valid_mask(points), self.count
        steps = np.full((self.dimensions, len(valid)), np.nan) if steps is None else steps
        steps, stop = steps[:, valid], self._store(points[:, valid])
        readings = [np.array([self.reading(self_terms)])]
        while self.count < stop:
            # Widths are chosen afresh whenever the samples have doubled, wherever chunks are cut.
            start, doubled = self.count, 1 << self.count.bit_length()
            pairs = self._sum_up_to(min(doubled, stop))
            readings.append(self._entropies(np.arange(start, self.count) + 1.0, pairs, self_terms))
            if self.is_choosing and self.count == doubled:
                self._choose_widths(steps[:, doubled - before - 1])
                readings[-1][-1] = self.reading(self_terms)
        self.skipped += len(valid) - (stop - before)
        out[:] = np.concatenate(readings)[valid.cumsum()]

    def _store(self, points: Array) -> int:
        """Put points after those that are counted, and return where they end."""
        stop = self.count + len(points[0])
        if stop + LANES > self.points.shape[1]:
            self.points = np.pad(self.points, [(0, 0), (0, stop + LANES)])
        self.points[:, self.count : stop] = points
        return stop

    def _sum_up_to(self, stop: int) -> Array:
        """Count in the stored points up to `stop`, and return `pairs` after each."""
        pairs = np.zeros(stop - self.count)
        if not np.isnan(self.sigma).any():
            _add_pairs(self.points, self.count, self.pairs, 1 / self.sigma.repeat(self.axes), pairs)
        self.count, self.pairs = stop, float(pairs[-1])
        return pairs

    def _choose_widths(self, steps: Array) -> None:
        count = self.count
        # A width that suits one dimension alone leaves too few neighbours among them all.
        widening = balanced_width(len(self.points), count) / balanced_width(self.axes, count)
        for dimension, own in enumerate(np.split(self.points[:, :count], self.dimensions)):
            plain, floored = choose_sigma(own, 0.0), choose_sigma(own, float(steps[dimension]))
            self.sigma[dimension] = max(plain * widening, floored) if plain and floored else np.nan
        self.count, self.pairs = 0, 0.0
        self._sum_up_to(count)

    def _entropies(self, counts: Array, pairs: Array, self_terms: bool) -> Array:
        if np.isnan(self.sigma).any():
            return np.full(len(counts), np.nan)
        log_height = sum(np.log(peak(width**2, self.axes)) for width in self.sigma)
        has_estimate = counts > 0 if self_terms else pairs >= LEAST_PAIRS
        total, terms = (pairs + counts, counts**2) if self_terms else (pairs, counts**2 - counts)
        entropies = np.full(len(counts), np.nan)
        entropies[has_estimate] = np.log(terms[has_estimate] / total[has_estimate]) - log_height
        return entropies

    def reading(self, self_terms: bool) -> float:
        return float(self._entropies(np.array([self.count]), np.array([self.pairs]), self_terms)[0])

    def absorb(self, other: Self) -> None:
        self.skipped += other.skipped
        if other.count:
            self._sum_up_to(self._store(other.points[:, : other.count]))

    def state(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"points": self.points[:, : self.count].copy()}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        channel = cls.fresh(state["axes"], len(state["sigma"]), None)
        channel.count = channel._store(state["points"])
        channel.sigma[:], channel.is_choosing = state["sigma"], state["is_choosing"]
        channel.pairs, channel.skipped = state["pairs"], state["skipped"]
        return channel


@kernel
def _add_pairs(points: Array, start: int, pairs: float, inverse_widths: Array, out: Array) -> None:
    for at in range(start, start + len(out)):
        pairs += 2 * sum_vector(points, at, range(at), inverse_widths)
        out[at - start] = pairs
