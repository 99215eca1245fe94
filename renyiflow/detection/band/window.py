"""Searches one window of a spectrogram: for steady lines, for bursts, and over the whole band."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from renyiflow.detection.band import cells, whole_band
from renyiflow.detection.band.boxes import BOX, box_of
from renyiflow.detection.band.causes import compare
from renyiflow.detection.band.detections import Detection
from renyiflow.detection.band.lines import find_lines
from renyiflow.detection.band.noise_floor import SILENCE, NoiseFloor
from renyiflow.detection.band.peeling import MOST_BOXES, peel
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.spectrogram import SLICES
from renyiflow.detection.band.thresholds import thresholds
from renyiflow.numerics.samples import Array

_RANGE = 1e-6  # of a frame's power, below which a bin holds rounding and the window's leakage
_RAIL_STEPS = 16  # of the quantiser. Many samples share any smaller value
_CLIPPED = 0.1  # of a signal's frames, from which the receiver counts as clipping
_BRIEF = 4  # frames, within which a burst's ends are taken from the samples' power
_NEAR = 3.0  # widths of a signal, within which what follows it is a sideband
_SHAPING = 0.03  # of the noise's power, from which a signal changes the samples' kurtosis
_MEAN_WIDTH = 256  # times the band: the most bins that the boxes of a window have in all

Found = tuple[np.void, Array]  # a box, and the energy in each of its bins


class Frames(NamedTuple):
    """A stretch of a spectrogram. Signals are reported in its core, and the rest is context."""

    powers: Array
    records: Array  # of `spectrogram.FRAME`
    core: range
    clock: int  # the number of the first


class Window:
    def __init__(self, plan: Plan, floor: NoiseFloor, frames: Frames, scratch: Array) -> None:
        self._plan, self._floor, self._cells = plan, floor, scratch[: len(frames.powers)]
        self._powers, self._frames, self._core, self._clock = frames
        self._centres = self._frames["centre"].tolist()
        self._levels = floor.levels(self._powers)
        # A fall in the noise is not followed, as a receiver's own spurs may not fall with it.
        least = floor.usual * (1 if floor.can_measure_levels else whole_band.WANDER)
        nearby = np.convolve(self._frames["power"], np.ones(3))[1:-1]
        self._scales = np.maximum(self._levels.clip(least), _RANGE * nearby)
        self._allowed, self._lines = floor.allowed(), np.zeros(plan.bins)
        is_clipped = self._frames["rail"] ** 2 > 2 * _RAIL_STEPS**2 * floor.quantiser
        self._clipped_before = [0, *np.cumsum(is_clipped).tolist()]

    def search(self) -> list[Detection]:
        lines = list(self._find_lines())
        bursts = self._attributed(self._find_bursts(), list(self._find_rises()))
        pulses = [] if self._floor.is_coarse else list(self._find_pulses(bursts))
        self._learn([*bursts, *pulses])
        self._floor.is_clear[:] = True
        for each in (*lines, *bursts):
            if each.length > len(self._core) // 2 and not each.is_whole_band:
                self._floor.is_clear[each.low : each.high] = False
        return [*lines, *bursts, *pulses]

    def _find_lines(self) -> Iterator[Detection]:
        """They then count as floor, so that bursts are seen to cross them."""
        shape, core = self._floor.shape, slice(self._core.start, self._core.stop)
        for bins, usual in find_lines(self._powers, self._scales, shape, self._allowed):
            self._lines[bins], noise = usual, shape[bins] * self._scales.mean()
            score = np.mean(usual / noise) * math.sqrt(len(self._core) * len(usual) / 2)
            box = box_of(range(len(self._powers)), bins.start, usual, score)
            # What is more than the usual is left to the search for bursts.
            power = np.minimum(self._powers[core, bins].mean(axis=0) - noise, usual)
            if found := self._detection(box, power * len(self._core)):
                found.is_line = True
                yield found

    def _find_bursts(self) -> list[Found]:
        plan, parts = self._plan, (self._floor.shape, self._allowed, self._scales, self._lines)
        floor = cells.Floor(*(each.astype(np.float32) for each in parts))
        cells.normalise(self._powers, floor, self._cells)
        learned = 1 << int(math.log2(max(np.median(self._floor.counts), 1)))
        limits = thresholds(plan.false_alarms, plan.bins, learned)
        boxes, energies = np.empty(MOST_BOXES, BOX), np.empty(_MEAN_WIDTH * plan.bins, np.float32)
        count = peel(
            self._cells, limits, floor, (self._core.start, self._core.stop), boxes, energies
        )
        return [
            (box, energies[box["stored"] :][: box["high"] - box["low"]]) for box in boxes[:count]
        ]

    def _find_rises(self) -> Iterator[Found]:
        floor = self._floor
        for frames, score in whole_band.find_rises(self._levels / floor.usual, floor, self._plan):
            if inside := self._in_core(frames):
                rows = slice(inside.start, inside.stop)
                most = self._scales[rows].max()
                weights = self._scales[rows] / most
                sums, counts = cells.sum_unblanked(self._cells[rows], weights)
                # Cells in boxes belong to other signals, and stand at the frame's level here.
                energy = (sums - counts + weights.sum()) * most - floor.usual * len(inside)
                energy *= floor.smooth
                box = box_of(frames, 0, energy / len(inside), score)
                # The window smears it into frames whose own hop it fills in part, or not at all.
                powers = self._frames["power"][frames]
                unfilled = 1 - np.minimum(powers / max(np.median(powers), SILENCE), 1)
                box["begins"] += unfilled[: min(2, len(frames) // 2)].sum()
                box["ends"] -= unfilled[::-1][: min(2, len(frames) // 2)].sum()
                yield box, energy

    def _attributed(self, bursts: list[Found], rises: list[Found]) -> list[Detection]:
        """With the sidebands of each signal made a part of it."""
        found = bursts + rises
        boxes = np.array([box for box, _ in found], BOX)
        compare(self._powers, boxes)
        detections: dict[int, Detection] = {}
        for number in np.argsort(-boxes["power"], kind="stable").tolist():
            if not (this := self._detection(boxes[number], found[number][1])):
                continue
            cause = detections.get(boxes[number]["cause"])
            if number >= len(bursts):
                this.is_whole_band, this.noise = True, self._floor.usual
                this.is_aftermath |= bool(cause)
            elif cause and not cause.is_whole_band:
                gap = max(this.low - cause.high, cause.low - this.high)
                if gap <= _NEAR * cause.width * (not cause.is_clipped):
                    cause.absorb(this)
                    cause.widen(this)
                    continue
            detections[number] = this
        return list(detections.values())

    def _find_pulses(self, others: list[Detection]) -> Iterator[Detection]:
        kurtosis, powers = self._frames["kurtosis"].astype(float), self._frames["power"]
        for found in others:
            if found.power > _SHAPING * self._floor.total:
                kurtosis[self._rows_of(found)] = 2
        for frames, score in whole_band.find_pulses(kurtosis, self._floor, self._plan):
            excess, mean = float(kurtosis[frames].mean()) - 2, powers[frames].mean()
            # What the pulses add cannot be told from a wandering level, but is no less than this.
            spectrum = max(mean - np.median(powers), mean * excess / 100) * self._floor.smooth
            spectrum /= self._floor.smooth.mean()
            box = box_of(frames, 0, spectrum, score)
            if pulses := self._detection(box, spectrum * len(self._in_core(frames))):
                pulses.is_whole_band, pulses.trigger, pulses.change = True, "shape", excess
                yield pulses

    def _in_core(self, frames: range) -> range:
        return range(max(frames.start, self._core.start), min(frames.stop, self._core.stop))

    def _rows_of(self, found: Detection, after: int = 0) -> slice:
        """With the two frames on either side into which the window may smear it."""
        return slice(max(found.first - self._clock - 2, 0), found.last - self._clock + 3 + after)

    def _detection(self, box: np.void, energy: Array) -> Detection | None:
        """The part of a box that lies in the core, if any does."""
        first, stop, low, high, begins, ends, centre, width, power, _, score, *said = box.item()
        inside, (cause, is_keyed, is_aftermath, is_peak, _) = (
            self._in_core(range(first, stop)),
            said,
        )
        if not inside or not power > 0:
            return None
        centres, hop, energy = self._centres, self._plan.hop, energy.astype(float)
        # A signal that is on in the outermost frame of all is on to that frame's end.
        start = centres[first] + hop * (begins - first if first else -1)
        end = centres[stop - 1] + hop * (ends - stop + 1 if stop < len(centres) else 1)
        if stop - first <= _BRIEF and (brief := self._brief(first, stop, power)):
            start, end, whole = brief
            energy *= whole / (power * (stop - first))
        start = round(start if first == inside.start else centres[inside.start] - hop / 2)
        end = round(end if stop == inside.stop else centres[inside.stop - 1] + hop / 2)
        # A strong signal raises the floor around it, which is no part of the receiver's noise.
        before = max(self._floor.usual, self._levels[max(first - 2, 0)])
        if self._floor.level <= SILENCE:  # all the noise that there is comes with a signal
            before = math.inf
        noise = float(min(self._levels[first:stop].sum() / (stop - first), before))
        clipped, total = (
            self._clipped_before[stop] - self._clipped_before[first],
            float(energy.sum()),
        )
        return Detection(
            self._clock + inside.start, self._clock + inside.stop - 1, start, max(end, start + 1),
            low, (low, high), energy, total, centre, width, power,
            noise=max(noise, self._floor.usual * self._floor.is_coarse),
            score=score,
            is_clipped=clipped > _CLIPPED * (stop - first),
            is_aftermath=bool(is_aftermath),
            following=total * (cause >= 0),
            keyed=total * is_keyed,
            peaked=total * is_peak,
        )  # fmt: skip

    def _brief(self, first: int, stop: int, power: float) -> tuple[float, float, float] | None:
        """A brief burst's ends and energy, if it is what stands out in the samples' power."""
        expected, first = power * (stop - first), max(first - 1, 0)
        slices = self._frames["powers"][first : stop + 1].ravel()
        rest = float(np.sort(slices)[len(slices) // 5])
        (high,) = np.nonzero(slices - rest > max((slices.max() - rest) / 4, rest))
        if not len(high):
            return None
        energy = float(np.sum(slices[max(high[0] - 1, 0) : high[-1] + 2] - rest))
        energy *= self._plan.bins / SLICES
        origin, length = self._centres[first] - self._plan.hop / 2, self._plan.hop / SLICES
        is_it = 0.5 < energy / expected < 2
        return (
            (origin + high[0] * length, origin + (high[-1] + 1) * length, energy) if is_it else None
        )

    def _learn(self, found: list[Detection]) -> None:
        floor, is_idle = self._floor, np.zeros(len(self._frames), bool)
        is_idle[self._core.start : self._core.stop] = True
        is_idle &= (self._frames["power"] > 0) | (floor.level <= SILENCE)
        for each in found:
            if each.is_whole_band:
                is_idle[self._rows_of(each)] = False
            elif each.power > floor.total:  # it moves the gain, which takes a while to return
                is_idle[self._rows_of(each, after=math.ceil(self._plan.pause))] = False
        # Frames are learned from over their own level, which the cells are only where it is high.
        is_counted = is_idle & (self._levels > 0.5 * self._scales)
        if is_counted.any() and not floor.is_coarse:
            sums, counts = cells.sum_unblanked(self._cells, is_counted.astype(float))
            sums *= self._allowed * self._scales[is_counted].sum() / self._levels[is_counted].sum()
            floor.learn_shape(sums, np.where(self._lines > 0, 0, counts))
        floor.learn_level(self._levels[is_idle], self._frames["kurtosis"][is_idle])
