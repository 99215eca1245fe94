"""Links the detections that follow each other in one band into a track."""

import dataclasses
import math
from typing import Self

from renyiflow.detection.band.boxes import SLACK
from renyiflow.detection.band.detections import Detection
from renyiflow.detection.band.plan import Plan

NARROW = 3.0  # bins: the main band of a tone, as the window smears it
MAIN = 0.1  # of a signal's power, from which a part of it also decides its times
_SAME_CENTRE = 0.1  # of the width, between packets of one emitter
_DRIFT = 8.0  # bins, by which a cheap transmitter's narrow signal may move between them
_SAME_WIDTH, _SAME_POWER = 1.5, 4.0  # their ratios
_SHORT = 12  # frames. So few double those tolerances: they say little, and a short pulse is wide
_CROSSING = 8.0  # a ratio of widths, from which two signals that overlap are not one that moves
_PIECE = 8.0  # the ratio of powers between pieces of one signal
_DROWNING = 50.0  # times a carrier's power
_SYMBOLS = 4000  # the longest pause within a wide signal, in periods of its bandwidth
_FADE = 10  # times the longest pause, for which a steady signal may fade or be drowned
_MOST_PAUSES = 64  # that are remembered. Earlier pauses are forgotten


@dataclasses.dataclass
class Track(Detection):
    """One signal so far. Its centre, width and power are those of its latest main detection."""

    reach: tuple[float, float] = (0, 0)  # the bins of that detection
    latest: int = 0  # and its frames
    span: tuple[float, float] = (0, 0)  # the reach of all its main detections
    peak: float = 0.0  # their greatest power
    on: list[list[int]] = dataclasses.field(default_factory=list)  # each first and last frame
    frames: int = 0  # in which it was on
    opens_the_stream: bool = False  # so that its start says nothing
    is_overshadowed: bool = False  # a far stronger burst has been on at the same time
    drowned: int = -1  # the last frame of such a burst, if this is a steady line
    key: tuple[int, int] | None = None  # once it has been announced

    @classmethod
    def of(cls, found: Detection, opens_the_stream: bool) -> Self:
        return cls(
            **vars(found), reach=_reach(found), span=_reach(found), latest=found.length,
            peak=found.power, on=[[found.first, found.last]], frames=found.length,
            opens_the_stream=opens_the_stream,
        )  # fmt: skip

    @property
    def strength(self) -> float:
        """Its mean power while it is on."""
        return max(self.total / self.frames, self.peak * 1e-3)

    @property
    def breadth(self) -> float:
        return self.span[1] - self.span[0]

    @property
    def pauses(self) -> int:
        return len(self.on) - 1

    def frames_on_during(self, first: int, last: int) -> int:
        return sum(max(min(last, stop) - max(first, start) + 1, 0) for start, stop in self.on)

    def longest_pause(self, plan: Plan) -> float:
        if plan.is_pause_given or self.trigger == "shape":
            return plan.pause
        if self.is_line or self.drowned >= 0:
            return _FADE * plan.pause
        return min(plan.pause, 2 * _SYMBOLS / max(self.width, 1))

    def note_stronger(self, detections: list[Detection], plan: Plan) -> None:
        """A strong signal hides a carrier, by its splatter or through the receiver's gain."""
        is_steady = self.width <= 2 * NARROW and (self.is_line or self.opens_the_stream)
        for found in detections:
            if found.power > _DROWNING * self.power and not found.is_line:
                self.is_overshadowed |= (
                    found.first <= self.last + SLACK and self.first <= found.last + plan.pause
                )
                if is_steady and found.first <= max(self.last, self.drowned) + plan.pause:
                    self.drowned = max(self.drowned, found.last)

    def is_over(self, now: int, plan: Plan) -> bool:
        return now - max(self.last, self.drowned) > self.longest_pause(plan) + 1

    def mismatch(self, found: Detection, plan: Plan) -> float:
        """How unlike this signal a detection is. It is infinite if that cannot carry it on."""
        pause = found.first - self.last - 1
        if self.drowned >= self.last - SLACK and not self.is_over(found.first, plan):
            is_back = found.width < 3 * NARROW and found.power < _SAME_POWER**2 * self.peak
            if is_back and abs(found.centre - self.centre) < NARROW:
                return abs(found.centre - self.centre) / NARROW
        # Frames that could not be used are no part of a pause, and samples time it more finely.
        if min(pause + 2, (found.start - self.stop) / plan.hop) > self.longest_pause(plan):
            return math.inf
        powers, ease = ratio(found.power, self.power), 1 + _SHORT / min(found.length, self.latest)
        widths = max(found.width, NARROW), max(self.width, NARROW)
        apart = abs(found.centre - self.centre)
        apart /= max(max(widths) * _SAME_CENTRE, min(max(widths) / 2, _DRIFT))
        is_same_band = apart <= min(ease, 2) and ratio(*widths) <= _SAME_WIDTH * ease
        (low, high), (our_low, our_high) = _reach(found), self.reach
        overlap = (min(high, our_high) - max(low, our_low)) / min(high - low, our_high - our_low)
        has_moved = overlap > (0.3 if pause < -SLACK else -0.1) and powers <= _SAME_POWER
        is_turn = pause >= -SLACK and min(found.length, self.length) > SLACK
        has_moved &= is_turn or ratio(*widths) < _CROSSING
        has_moved &= found.is_aftermath <= self.is_aftermath
        if pause > SLACK:  # another packet
            fits = is_same_band and powers <= _SAME_POWER * ease
        elif self.is_aftermath or self.is_line > found.is_line:  # a burst on top is another signal
            fits = has_moved or (is_same_band and found.power < self.power)
        else:
            is_edge = pause < -SLACK or powers <= _SAME_POWER**2 * ease**3
            fits = has_moved or (is_same_band and is_edge)
        return min(apart, 3) + math.log(powers) if fits else math.inf

    def is_neighbour(self, other: Detection, share: float) -> bool:
        """Whether something with this share of our power is a peak of its own, beside our band."""
        is_beside = share < MAIN and not self.span[0] < other.centre < self.span[1]
        return other.is_peak and (is_beside or self.is_whole_band)

    def encloses(self, found: Detection) -> bool:
        """Whether a detection is a flicker of this signal: during it, beside it, and weaker."""
        (low, high), reach = self.reach, self.reach[1] - self.reach[0]
        touches = found.low <= high and low <= found.high and not self.is_whole_band
        if not (touches and low - reach <= found.low and found.high <= high + reach):
            return False
        is_during = self.frames_on_during(found.first, found.last) >= found.length - 2 * SLACK
        most = _SAME_POWER * self.power * (min(found.width / self.width, 1) if found.is_peak else 1)
        return is_during and found.first <= self.last and found.power < most

    def owns(self, found: Detection) -> bool:
        """A signal that has gone on for long may take any shape within its band, as FM does."""
        (low, high), margin = self.span, self.breadth / 2 + NARROW
        is_inside = (
            low - margin <= found.centre - found.width / 2
            and found.centre + found.width / 2 <= high + margin
        )
        touches = found.low <= self.edges[1] and self.edges[0] <= found.high
        is_on = found.first <= self.last + SLACK and not self.is_whole_band
        return bool(
            self.key
            and is_on
            and is_inside
            and touches
            and found.power < _SAME_POWER * self.strength
        )

    def is_one_with(self, other: "Track") -> bool:
        """Whether the two are pieces of one signal."""
        if self.first > other.last + SLACK or other.first > self.last + SLACK:
            return False
        if (self.key and other.key) or self.is_aftermath or other.is_aftermath:
            return False
        is_joined = self._shares_a_band(other) or self._takes_turns(other)
        return is_joined and ratio(self.strength, other.strength) <= _PIECE

    def _takes_turns(self, other: "Track") -> bool:
        """As the tones of slow FSK do: one of the two is always on, and seldom both."""
        if not (self.pauses and other.pauses):
            return False
        shorter = min(self, other, key=lambda each: each.length)
        ours, theirs = (
            each.frames_on_during(shorter.first, shorter.last) for each in (self, other)
        )
        shared = sum(other.frames_on_during(first, last) for first, last in self.on)
        return ours + theirs - shared > 0.95 * shorter.length and shared < 0.6 * min(ours, theirs)

    def _shares_a_band(self, other: "Track") -> bool:
        shared = min(self.span[1], other.span[1]) - max(self.span[0], other.span[0])
        if shared < -NARROW * (self.is_line and other.is_line):
            return False
        narrow, wide = sorted((self, other), key=lambda each: each.breadth)
        # A carrier that goes on through a wide burst is no piece of it, nor is a tone on a skirt.
        is_through = narrow.frames_on_during(wide.first, wide.last) > 0.9 * wide.length
        is_crossed = wide.breadth > _CROSSING / 2 * narrow.breadth
        is_crossed &= is_through or narrow.is_peak > wide.is_peak
        return self.is_whole_band == other.is_whole_band and not is_crossed

    def extend(self, other: Detection) -> None:
        is_later = other.last > self.last and other.power * _SAME_POWER > self.power
        if (is_later or other.power >= self.power) and other.is_aftermath <= self.is_aftermath:
            self.centre, self.width, self.power = other.centre, other.width, other.power
            self.reach, self.latest = _reach(other), other.length
        if other.power > self.peak:
            self.is_aftermath &= other.is_aftermath
            self.peak, self.trigger, self.change = other.power, other.trigger, other.change
            self.is_whole_band = other.is_whole_band
        for first, last in other.on if isinstance(other, Track) else [[other.first, other.last]]:
            self._switch_on(first, last, other.noise)
        span = other.span if isinstance(other, Track) else _reach(other)
        self.widen(other)
        # What the window smears into the next frame says less of the ends than the signal does.
        is_main = other.power * _PIECE > self.peak
        if is_main:
            self.span = min(self.span[0], span[0]), max(self.span[1], span[1])
        is_main |= other.width < 2 * NARROW
        if is_main or other.first < self.first - 1:
            self.start = min(self.start, other.start)
        if is_main or other.last > self.last + 1:
            self.stop = max(self.stop, other.stop)
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.is_clipped |= other.is_clipped
        self.is_line |= other.is_line
        self.following, self.keyed = self.following + other.following, self.keyed + other.keyed
        self.peaked += other.peaked
        self.score = math.hypot(self.score, other.score)
        self.absorb(other)

    def _switch_on(self, first: int, last: int, noise: float) -> None:
        added = last - first + 1 - self.frames_on_during(first, last)
        self.frames += added
        self.noise += (noise - self.noise) * added / self.frames
        apart = [each for each in self.on if each[1] < first - 1 or each[0] > last + 1]
        ends = [first, last, *(end for each in self.on if each not in apart for end in each)]
        self.on = sorted([*apart, [min(ends), max(ends)]])
        if len(self.on) > _MOST_PAUSES:
            self.on[:2] = [[self.on[0][0], self.on[1][1]]]


def _reach(found: Detection) -> tuple[float, float]:
    """The bins that hold nearly all of it."""
    half = 0.65 * found.width + NARROW / 2
    return max(found.centre - half, found.low - 0.5), min(found.centre + half, found.high - 0.5)


def ratio(one: float, other: float) -> float:
    return max(one / other, other / one)
