"""Searches one window of a spectrogram: for steady lines, for bursts, and over the whole band."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from renyiflow.detection.band import boxes
from renyiflow.detection.band.noise_floor import NoiseFloor
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.spectrogram import SLICES
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array

WANDER = 1.7  # the factor, of 2.3 dB, by which noise may rise without being a signal
_RANGE = 1e-6  # of a frame's power, below which a bin holds rounding and the window's leakage
_SEGMENT = 16  # frames. A line is steady if it stands out in every such stretch
_STEADY = 2.0  # times the floor, which the least of several segments of noise never reaches
_COARSE = 2.5  # times the quantiser's floor, below which a frame is a few flickers
_KURTOSIS_DRIFT = 0.25  # what a wandering level adds to the kurtosis
_DIP = 1 / 8  # of its usual power, to which a line never falls for four frames
_RAIL_STEPS = 16  # of the quantiser. Many samples share any smaller value
_BRIEF = 4  # frames, within which a burst's ends are taken from the samples' power
_NEAR = 3.0  # widths of a signal, within which what follows it is a sideband

Found = tuple[np.void, Array]  # a box, and the energy in each of its bins


@dataclasses.dataclass
class Detection:
    """What one window shows of a signal, or of a piece of one."""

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

    @property
    def high(self) -> int:
        return self.low + len(self.energy)

    @property
    def length(self) -> int:
        return self.last - self.first + 1

    def widen(self, other: "Detection") -> None:
        """A click at its edge says nothing of where a signal lies."""
        if other.length > 2 * boxes.SLACK or other.power > self.power / 2:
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


class Window:
    """Frames with a core, in which signals are reported, and margins that give it context."""

    def __init__(
        self,
        plan: Plan,
        floor: NoiseFloor,
        powers: Array,
        frames: Array,
        core: range,
        clock: int,
        quantiser: float,
        cells: Array,
    ) -> None:
        """`clock` is the number of the first frame, and `cells` is scratch for as many."""
        self._plan, self._floor, self._powers, self._frames = plan, floor, powers, frames
        self._core, self._clock, self._cells = core, clock, cells
        self._centres = frames["centre"].tolist()
        self._levels = floor.levels(powers)
        self._usual = max(floor.level, quantiser)
        self._is_coarse = floor.level < _COARSE * quantiser
        # A fall in the noise is not followed, as a receiver's own spurs may not fall with it.
        least = self._usual * (1 if floor.can_measure_levels else WANDER)
        self._scales = np.maximum(
            self._levels.clip(least),
            _RANGE * np.convolve(frames["power"], np.ones(3), "same")[: len(frames)],
        )
        self._shape, self._lines = floor.expected(), np.zeros(plan.bins)
        self._clipped = np.append(
            0, np.cumsum(frames["rail"] ** 2 > 2 * _RAIL_STEPS**2 * quantiser)
        )

    def search(self) -> list[Detection]:
        lines = self._find_lines()
        bursts = self._attributed(self._find_bursts(), list(self._find_rises()))
        pulses = list(self._find_pulses(bursts))
        self._learn([*bursts, *pulses])
        self._floor.is_clear[:] = True
        for each in (*lines, *bursts):
            if each.last - each.first > len(self._core) // 2 and not each.is_whole_band:
                self._floor.is_clear[each.low : each.high] = False
        return [*lines, *bursts, *pulses]

    def _find_lines(self) -> list[Detection]:
        """What is on throughout. It then counts as floor, so that bursts are seen to cross it."""
        from scipy import ndimage

        count, size = len(self._powers) // _SEGMENT, (-1, _SEGMENT, self._plan.bins)
        if count < 4:
            return []
        segments = np.einsum("sfb->sb", self._powers[: count * _SEGMENT].reshape(size)) / _SEGMENT
        scales = self._scales[: count * _SEGMENT].reshape(size[:2]).mean(axis=1)
        is_line = (segments / scales[:, None].astype("f4")).min(axis=0) > _STEADY * self._shape
        if not is_line.any():
            return []
        lines = []
        for (run,) in ndimage.find_objects(ndimage.label(ndimage.binary_dilation(is_line))[0]):
            profile = np.convolve(self._powers[:, run].sum(axis=1), np.ones(4), "valid")
            noise = np.outer(scales, self._floor.shape[run])
            usual = np.median((segments[:, run] - noise).sum(axis=1))
            if profile.min() / 4 - noise.min(axis=0).sum() < _DIP * usual:
                continue
            self._lines[run] = excess = np.median(segments[:, run] - noise, axis=0).clip(0)
            box = _box(0, len(self._powers), run.start, excess)
            box["score"] = np.sum(excess / noise.mean(axis=0)) * math.sqrt(
                len(self._core) / 2 / len(excess)
            )
            energy = np.mean(
                self._powers[self._core.start : self._core.stop, run], axis=0
            ) - noise.mean(axis=0)
            # What is more than the usual is left for the search for bursts.
            lines += self._detections(box, np.minimum(energy, excess) * len(self._core))
        for line in lines:
            line.is_line = True
        return lines

    def _find_bursts(self) -> list[Found]:
        plan, parts = self._plan, (self._floor.shape, self._shape, self._scales, self._lines)
        floor = boxes.Floor(*(each.astype(np.float32) for each in parts))
        boxes.normalise(self._powers, floor, self._cells)
        learned = 1 << int(math.log2(max(np.median(self._floor.counts), 1)))
        limits = boxes.thresholds(plan.false_alarms, plan.bins, learned)
        found, energies = np.empty(boxes.MOST_BOXES, boxes.BOX), np.empty(256 * plan.bins, "f4")
        core = self._core.start, self._core.stop
        count = boxes.peel(self._cells, limits, floor, core, found, energies)
        return [
            (box, energies[box["stored"] :][: box["high"] - box["low"]]) for box in found[:count]
        ]

    def _find_rises(self) -> Iterator[Found]:
        """Where the level of the whole band is above what noise wanders to."""
        ratios = self._levels / (WANDER * self._usual)
        spread = 1.6 / math.sqrt(np.sum(self._floor.is_clear) + 1)
        for first, stop in self._runs(ratios, spread, (1, 8, 32)):
            core = slice(max(first, self._core.start), min(stop, self._core.stop))
            if core.start >= core.stop:
                continue
            # Cells in boxes belong to other signals, and stand at the frame's level here.
            weights, (sums, counts) = (
                self._scales[core] / self._usual,
                np.zeros((2, self._plan.bins), "f4"),
            )
            weights /= (most := weights.max())
            boxes.sum_unblanked(self._cells[core], weights, sums, counts)
            energy = (
                ((sums - counts + weights.sum()) * most - len(weights))
                * self._usual
                * self._floor.smooth
            )
            box = _box(first, stop, 0, energy / len(weights))
            box["score"] = (
                (ratios[first:stop].mean() * WANDER - 1) * math.sqrt(stop - first) / spread
            )
            yield box, energy

    def _attributed(self, bursts: list[Found], rises: list[Found]) -> list[Detection]:
        """With the sidebands of each signal made a part of it."""
        found = bursts + rises
        every = np.array([box for box, _ in found], boxes.BOX)
        boxes.compare(self._powers, every)
        detections: dict[int, Detection] = {}
        for number in np.argsort(-every["power"], kind="stable").tolist():
            box, energy = every[number], found[number][1]
            for this in self._detections(box, energy):
                cause = detections.get(box["cause"])
                this.is_aftermath = bool(box["is_aftermath"])
                if number >= len(bursts):
                    this.is_whole_band, this.noise = True, self._usual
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
        """Sparse pulses add little power and no colour, but raise the samples' kurtosis."""
        if self._is_coarse:
            return
        kurtosis, shape = self._frames["kurtosis"].astype(float), self._floor.shape
        # Coloured noise has fewer independent samples.
        spread = 2 * math.sqrt(np.mean(shape**2) / np.mean(shape) ** 2 / self._plan.hop)
        # Noise that is impulsive at all is far more so at times.
        usual = 2 + _KURTOSIS_DRIFT + 4 * max(self._floor.kurtosis - 2, 0)
        # One frame's is skewed, and high at any step in level, so no frame may count for much.
        ratios = np.minimum(kurtosis, usual + 4 * spread) / usual
        for found in others:
            if found.power > 0.03 * self._usual * shape.sum():
                ratios[max(found.first - self._clock - 2, 0) : found.last - self._clock + 3] = 0.9
        for first, stop in self._runs(ratios, 1.3 * spread / usual, (8, 32)):
            frames = self._frames["power"][first:stop]
            excess = float(kurtosis[first:stop].mean()) - 2
            # What the pulses add cannot be told from a wandering level, but is no less than this.
            power = max(
                frames.mean() - np.median(self._frames["power"]), frames.mean() * excess / 100
            )
            box = _box(first, stop, 0, spectrum := power * shape / shape.mean())
            box["score"] = excess * math.sqrt(stop - first) / spread
            inside = min(stop, self._core.stop) - max(first, self._core.start)
            for found in self._detections(box, spectrum * inside):
                found.is_whole_band, found.trigger, found.change = True, "shape", excess
                yield found

    def _runs(
        self, ratios: Array, spread: float, lengths: tuple[int, ...]
    ) -> Iterator[tuple[int, int]]:
        """The runs above 1 of a frame's statistic, that noise of this spread would not give."""
        from scipy import ndimage, special

        if ratios.max() <= 1:
            return
        is_sure = np.zeros(len(ratios), bool)
        for length in lengths:
            deviations = -special.ndtri(
                min(self._plan.false_alarms * self._plan.hop * length / 16, 0.01)
            )
            means = np.convolve(ratios, np.full(length, 1 / length), "same")[: len(ratios)]
            is_sure |= means > math.exp(deviations * spread / math.sqrt(length))
        if is_sure.any():
            # A frame or two below 1 do not end a run.
            is_high = ratios > 1
            is_high[1:-1] |= ndimage.binary_closing(is_high, np.ones(3, bool))[1:-1]
            for (run,) in ndimage.find_objects(ndimage.label(is_high)[0]):
                if is_sure[run].any() and run.stop - run.start >= lengths[0] / 2:
                    yield run.start, run.stop

    def _detections(self, box: np.void, energy: Array) -> list[Detection]:
        """The part of a box that lies in the core, if any does."""
        first, stop, low, _, begins, ends, centre, width, power, _, score, cause, is_keyed, *_ = (
            box.item()
        )
        inside = range(max(first, self._core.start), min(stop, self._core.stop))
        if not inside or not power > 0:
            return []
        centres, hop, energy = self._centres, self._plan.hop, energy.astype(float)
        # A signal that is on in the outermost frame of all is on to that frame's end.
        begins, ends = begins if first else -1, ends if stop < len(centres) else stop
        start, end = (
            centres[first] + hop * (begins - first),
            centres[stop - 1] + hop * (ends - stop + 1),
        )
        if stop - first <= _BRIEF and (brief := self._brief(first, stop, power)):
            start, end, whole = brief
            energy *= whole / (power * (stop - first))
        total = float(energy.sum())
        start = start if first == inside.start else centres[inside.start] - hop / 2
        end = end if stop == inside.stop else centres[inside.stop - 1] + hop / 2
        # A strong signal raises the floor around it, which is no part of the receiver's noise.
        before = max(self._usual, self._levels[max(first - 2, 0)])
        noise = min(float(self._levels[first:stop].sum()) / (stop - first), before)
        is_clipped = int(self._clipped[stop] - self._clipped[first]) > 0.1 * (stop - first)
        times = (
            self._clock + inside.start,
            self._clock + inside.stop - 1,
            round(start),
            max(round(end), round(start) + 1),
        )
        return [
            Detection(
                *times,
                low,
                (low, low + len(energy)),
                energy,
                total,
                centre,
                width,
                power,
                max(noise, self._usual * self._is_coarse),
                score,
                is_clipped=is_clipped,
                following=(cause >= 0) * total,
                keyed=is_keyed * total,
            )
        ]

    def _brief(self, first: int, stop: int, power: float) -> tuple[float, float, float] | None:
        """A brief burst's ends and energy, if it is what stands out in the samples' power."""
        first, stop, bins = max(first - 1, 0), min(stop + 1, len(self._frames)), self._plan.bins
        slices = self._frames["powers"][first:stop].ravel()
        rest = float(np.sort(slices)[len(slices) // 5])
        (high,) = np.nonzero(slices - rest > max((slices.max() - rest) / 4, rest))
        if not len(high):
            return None
        energy = float(np.sum(slices[max(high[0] - 1, 0) : high[-1] + 2] - rest)) / SLICES * bins
        if not 0.5 < energy / (power * max(stop - first - 2, 1)) < 2:
            return None
        origin, length = self._frames["centre"][first] - self._plan.hop / 2, self._plan.hop / SLICES
        return origin + high[0] * length, origin + (high[-1] + 1) * length, energy

    def _learn(self, found: list[Detection]) -> None:
        is_idle = np.zeros(len(self._frames), bool)
        is_idle[self._core.start : self._core.stop] = True
        for each in found:
            # A signal as strong as all the noise moves the gain, and it takes a while to return.
            if each.is_whole_band or each.power > self._usual * self._floor.shape.sum():
                first, last = each.first - self._clock, each.last - self._clock
                is_idle[
                    max(first - 2, 0) : last
                    + 2
                    + (not each.is_whole_band) * math.ceil(self._plan.pause)
                ] = False
        if is_idle.any():
            self._floor.learn_level(
                self._levels[is_idle], float(np.median(self._frames["kurtosis"][is_idle]))
            )
        # Frames are learned from over their own level, which the cells are only where it is high.
        is_counted = is_idle & (self._levels > 0.5 * self._scales)
        if is_counted.any() and not self._is_coarse:
            sums, counts = np.zeros((2, self._plan.bins), np.float32)
            boxes.sum_unblanked(self._cells, is_counted.astype(float), sums, counts)
            correction = np.mean(self._scales[is_counted]) / np.mean(self._levels[is_counted])
            counts[self._lines > 0] = 0
            self._floor.learn_shape(sums * self._shape * correction, counts)


def _box(first: int, stop: int, low: int, spectrum: Array) -> np.void:
    box = np.zeros(1, boxes.BOX)
    box[["first", "stop", "low", "high", "begins", "ends"]] = (
        first,
        stop,
        low,
        low + len(spectrum),
        first - 0.5,
        stop - 0.5,
    )
    box["cause"] = -1
    _describe(spectrum.astype(np.float32), box)
    return box[0]  # type: ignore[no-any-return]


@kernel
def _describe(spectrum: Array, box: Array) -> None:
    boxes.describe(spectrum, box[0])
