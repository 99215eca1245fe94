"""Makes one signal of all the tracks that one emitter causes.

A track that is on only while a stronger one is may be a part of that, such as a sidelobe or a tone
of FSK, or an artefact of the receiver, such as an image or a harmonic. Its place and its times say
which.
"""

import enum
import math

from renyiflow.detection.band.boxes import SLACK
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.tracks import NARROW, Track, ratio
from renyiflow.detection.band.window import Detection

_TOUCHING = 2  # bins
_STEP = 16  # bins: the farthest that a packet lies from the one before
_NEAR = 3.0  # widths, within which lobes and the tones of FSK lie
_MOST = 30.0  # times the power of a signal, past which another is no part of it
_MAIN = 0.1  # of a signal's power, from which a part of it also decides its times
_SIDEBAND, _EQUAL = (
    0.7,
    1.3,
)  # its share of its carrier, and its ratio to its twin
_DURING = 0.8  # of a track's frames
_MARGINAL = 15.0  # deviations, below which only pieces of a signal may be seen
_IMAGE, _HARMONIC, _SPUR = 0.03, 0.2, 1e-3  # the most that each has of the power of its cause
# A limiter on I and on Q turns a tone at f into −3f, 5f and so on. With an offset it gives them all.
_ORDERS = [order for order in range(-9, 10) if order != 1]


class Relation(enum.Enum):
    NONE, PART, ARTEFACT = range(3)


class Grouping:
    def __init__(self, plan: Plan, centre: int) -> None:
        """`centre` is the bin of the receiver's own centre."""
        self._plan, self._centre = plan, centre
        self.open: list[Track] = []
        self.recent: list[Track] = []  # closed, but they may yet explain an open one
        self.now = 0  # the last frame that has been searched

    def add(self, detections: list[Detection], beginning: int, now: int) -> None:
        """Those of one window. `beginning` is the first frame since the latest break."""
        self.now = now
        for found in sorted(detections, key=lambda each: (each.first // SLACK, -each.power)):
            low, high = found.low - _STEP, found.high + _STEP
            near = [each for each in self.open if each.edges[0] < high and low < each.edges[1]]
            mismatches = [track.mismatch(found, self._plan) for track in near]
            if (least := min(mismatches, default=math.inf)) < math.inf:
                near[mismatches.index(least)].extend(found)
            elif track := next((each for each in near if each.owns(found)), None):
                track.extend(found)
            elif track := next((each for each in near if each.encloses(found)), None):
                track.absorb(found)
            else:
                self.open.append(Track.of(found, found.first <= beginning + SLACK))
        self._join_pieces()

    def _join_pieces(self) -> None:
        waiting, self.open = sorted(self.open, key=lambda each: (bool(each.key), -each.first)), []
        while waiting:
            track = waiting.pop()
            while piece := next((each for each in reversed(waiting) if track.overlaps(each)), None):
                track.extend(piece)
                waiting = [each for each in waiting if each is not piece]
            self.open.append(track)

    def close(self, is_all: bool = False) -> list[Track]:
        """The signals that have been silent for too long, in order of their ends."""
        plan = self._plan
        ended = [
            each
            for each in self.open
            if is_all or self.now - each.last > each.longest_pause(plan) + 1
        ]
        # The weakest go first, so that each finds whatever it belongs to still open.
        signals = [
            each for each in sorted(ended, key=lambda each: each.strength) if self.remove(each)
        ]
        horizon = self.now - plan.pause - plan.window
        self.recent = [each for each in self.recent if each.last >= horizon and not is_all]
        return sorted(signals, key=lambda each: (each.stop, each.low))

    def remove(self, track: Track) -> bool:
        """Take a track from the open ones. Returns whether it is a signal of its own."""
        self.open = [each for each in self.open if each is not track]
        relation, other = self.explanation(track)
        if relation is Relation.NONE:
            self.recent.append(track)
        elif relation is Relation.PART and other:
            (other.extend if track.strength > _MAIN * other.strength else other.absorb)(track)
        return relation is Relation.NONE

    def explanation(self, track: Track) -> tuple[Relation, Track | None]:
        """How the strongest other track that accounts for this one does so, and which it is."""
        if track.is_aftermath and track.stop - track.start < self._plan.onset:
            return Relation.ARTEFACT, None
        most = SLACK + self._plan.pause
        first, last = track.first + most, track.last - most
        others = [] if track.key else [*self.open, *self.recent]
        others = [
            each
            for each in others
            if each.first <= first and last <= each.last and each.peak * _MOST > track.peak
        ]
        for other in sorted(others, key=lambda each: -each.peak):
            slack = SLACK + int(min(other.length / (8 if other.pauses else 50), self._plan.pause))
            is_within = other.first - slack <= track.first and track.last <= other.last + slack
            if not is_within or other is track or other.is_aftermath:
                continue
            if (relation := self._relation(track, other, slack)) is not Relation.NONE:
                return relation, other
        return Relation.NONE, None

    def _relation(self, track: Track, other: Track, slack: int) -> Relation:
        """Of a track to another that began no later and ended no sooner."""
        share, energy = track.strength / other.strength, track.energy.sum()
        is_together = track.first <= other.first + slack and track.last >= other.last - slack
        if share > (1 / _MAIN if is_together and other.key else 1):
            return Relation.NONE
        shared = sum(other.frames_on_during(first, last) for first, last in track.on)
        is_during = shared + 2 * len(track.on) >= _DURING * track.frames
        # Nothing can be told from the times of a signal that has always been on.
        is_timed = not other.opens_the_stream or other.pauses or other.last < self.now
        is_click = track.frames <= SLACK * len(track.on) and track.width > 2 * NARROW
        is_marginal = track.score < _MARGINAL * math.sqrt(len(track.on))
        follows = (
            is_together or track.following > energy / 2 or (is_during and (is_click or is_marginal))
        )

        gap, span = self._gap(track, other), 2 * (other.span[1] - other.span[0])
        is_keyed = track.keyed > energy / 2 or (other.pauses > 1 and is_together)
        is_keyed |= (
            is_during and other.frames < _DURING * other.length and (track.pauses > 1 or gap <= 0)
        )
        follows |= is_keyed
        if is_during and share < _SPUR and gap < span / 4:  # a wing of a signal that swings
            return Relation.PART
        if is_together and share < _SIDEBAND and self._has_twin(track, other):
            return Relation.PART
        if gap <= _TOUCHING and (follows or (track.width < span and (is_during or share > _MAIN))):
            return Relation.PART
        if is_together and is_timed and share > _SPUR:
            takes_turns = min(track.pauses, other.pauses) and shared < _DURING * track.frames
            if takes_turns or gap <= _NEAR * max(other.width, track.width, NARROW):
                return Relation.PART
        if (follows or other.is_clipped) and self._is_image_or_harmonic(track, other, share):
            return Relation.ARTEFACT
        if (is_timed and share < _HARMONIC) or (other.is_clipped and share < _IMAGE / 3):
            # A limiter mixes everything in the band, so nothing weak under it can be trusted.
            if other.is_clipped or (follows and (is_keyed or is_click or share < _SPUR)):
                return Relation.ARTEFACT
        return Relation.NONE

    def _has_twin(self, track: Track, carrier: Track) -> bool:
        """Sidebands come in equal pairs. The twin may already have been made part of the carrier."""
        mirror, reach = 2 * carrier.centre - track.centre, max(track.width, NARROW)
        bins = range(round(mirror - reach), round(mirror + reach) + 1)
        twin = sum(
            each.energy[max(bins.start - each.low, 0) : max(bins.stop - each.low, 0)].sum()
            for each in self.open
            if each is not track
        )
        return (
            track.width < 2 * NARROW
            and twin > 0
            and ratio(twin, track.strength * track.frames) < _EQUAL
        )

    def _is_image_or_harmonic(self, track: Track, other: Track, share: float) -> bool:
        offset, cause, bins = (
            track.centre - self._centre,
            other.centre - self._centre,
            self._plan.bins,
        )
        orders = [-1] * (share < _IMAGE) + _ORDERS * (other.is_clipped and share < _HARMONIC)
        spread = 1 + min(track.width, other.width) / 4
        errors = ((offset - order * cause + bins / 2) % bins - bins / 2 for order in orders)
        return any(
            abs(error) <= spread + abs(order) / 3
            for error, order in zip(errors, orders, strict=True)
        )

    def _gap(self, one: Track, other: Track) -> int:
        """The bins between two tracks. The band's ends meet."""
        (low, high), (other_low, other_high), bins = one.edges, other.edges, self._plan.bins
        return min(
            max(low - other_high + turn, other_low - high - turn) for turn in (-bins, 0, bins)
        )
