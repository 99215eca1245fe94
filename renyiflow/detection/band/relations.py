"""Says whether one track is due to another.

A track that is on only while a stronger one is may be a part of that, such as a sidelobe or a tone
of FSK, or an artefact of the receiver, such as an image or a harmonic. Its place and its times say
which.
"""

import enum
import math

from renyiflow.detection.band.boxes import SLACK
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.tracks import MAIN, NARROW, Track, ratio

_TOUCHING = 2  # bins
_NEAR = 3.0  # widths, within which lobes and the tones of FSK lie
_SIDEBAND = 0.7  # of its carrier's power
_EQUAL = 1.3  # the ratio between twins
_WING = 0.03  # of a signal's power
_SPLATTER = 3e-3  # likewise
_DURING = 0.8  # of a track's frames
_MARGINAL = 15.0  # deviations, below which only pieces of a signal may be seen
_IMAGE, _HARMONIC, _SPUR = 0.03, 0.2, 1e-3  # the most that each has of the power of its cause
# A limiter on I and on Q turns a tone at f into −3f, 5f and so on, or with an offset any of these.
_ORDERS = [order for order in range(-9, 10) if order != 1]


class Relation(enum.Enum):
    NONE, PART, ARTEFACT = range(3)


class _Pair:
    """How the times of a track compare with those of another that lasted at least about as long."""

    def __init__(self, track: Track, other: Track, plan: Plan, now: int) -> None:
        self.share = track.strength / other.strength
        slack = SLACK + min(other.length / (8 if other.pauses else 50), plan.pause)
        self.is_together = (
            max(abs(track.first - other.first), abs(track.last - other.last)) <= slack
        )
        apart = max(abs(track.start - other.start), abs(track.stop - other.stop))
        # A faint one's times are unsure.
        self.is_exact = apart < plan.hop * (1 if self.share > MAIN else slack)
        shared = sum(other.frames_on_during(first, last) for first, last in track.on)
        self.is_during = shared + 2 * len(track.on) >= _DURING * track.frames
        # Nothing can be told from the times of a signal that has always been on.
        self.is_timed = bool(not other.opens_the_stream or other.pauses or other.last < now)
        self.is_click = track.frames <= SLACK * len(track.on) and track.width > 2 * NARROW
        self.is_marginal = track.score < _MARGINAL * math.sqrt(len(track.on))
        half = track.total / 2
        self.is_keyed = track.keyed > half or (other.pauses > 1 and self.is_together)
        self.is_keyed |= (
            self.is_during and other.frames < _DURING * other.length and track.pauses > 1
        )
        # Whether its times could all be due to the other.
        self.follows = self.is_together or self.is_keyed or track.following > half
        self.follows |= self.is_during and (self.is_click or self.is_marginal)


class Judge:
    def __init__(self, plan: Plan, centre: int) -> None:
        """`centre` is the bin of the receiver's own centre."""
        self._plan, self._centre = plan, centre

    def relation(self, track: Track, other: Track, tracks: list[Track], now: int) -> Relation:
        """To another that has lasted at least about as long. `tracks` are all that are open."""
        pair = _Pair(track, other, self._plan, now)
        if pair.share > 1 and not (other.key and pair.is_together and pair.share < 1 / MAIN):
            return Relation.NONE
        if self._is_part(track, other, pair, tracks):
            # Noise that rises with a narrow signal is the receiver's doing.
            is_noise = track.is_whole_band and other.breadth < track.breadth / 4
            return Relation.ARTEFACT if is_noise else Relation.PART
        return Relation.ARTEFACT if self._is_artefact(track, other, pair) else Relation.NONE

    def _is_part(self, track: Track, other: Track, pair: _Pair, tracks: list[Track]) -> bool:
        gap, filled = self._gap(track, other), other.edges[1] - other.edges[0]
        if other.is_neighbour(track, pair.share) and not pair.follows:
            return False
        if gap <= _TOUCHING:  # a skirt, or a piece
            widest = 2 * other.breadth * (_NEAR if pair.share > MAIN else pair.is_during)
            is_around = pair.is_during and abs(track.centre - other.centre) < track.width / 4
            is_skirt = (is_around and pair.share < MAIN) or (
                other.pauses > 3 and pair.share < _WING
            )
            if pair.follows or track.width < widest or is_skirt:
                return True
        if pair.is_during and pair.share < _WING and gap < filled / 2 and track.width < 4 * filled:
            return True  # a wing of a signal that swings, or a far skirt of one that is keyed
        if not pair.is_together:
            return False
        is_near = gap <= _NEAR * max(other.width, track.width, NARROW)
        if pair.is_timed and pair.is_exact and is_near and pair.share > _SPUR:
            return True  # a lobe, or a tone of fast FSK
        is_like = pair.share > 0.5 and ratio(track.width, other.width) < _EQUAL
        is_fsk = min(track.pauses, other.pauses) > 1 or (
            pair.is_exact and is_like and track.width > NARROW
        )
        if is_fsk and pair.share > MAIN and not other.opens_the_stream:
            return gap < self._plan.bins / 3  # the other tone, across a wide shift
        return track.is_line and pair.share < _SIDEBAND and self._has_twin(track, other, tracks)

    def _is_artefact(self, track: Track, other: Track, pair: _Pair) -> bool:
        # A limiter mixes everything in the band, so nothing weak under it can be trusted.
        if other.is_clipped and pair.share < (_HARMONIC if pair.is_timed else _IMAGE / 3):
            return True
        if (pair.follows or other.is_clipped) and self._is_image_or_harmonic(
            track, other, pair.share
        ):
            return True
        # A keyed signal splatters, and has often shown how much it puts in these bins.
        is_usual = other.energy_in(track.low, track.high) / other.frames > MAIN * track.strength
        is_faint = pair.is_marginal or (is_usual and not track.is_peak)
        if is_faint and pair.share < _SPLATTER and other.pauses > 3:
            return True
        is_caused = pair.is_keyed or pair.is_click or pair.share < _SPUR
        return pair.follows and pair.is_timed and is_caused and pair.share < _HARMONIC

    def _has_twin(self, track: Track, carrier: Track, tracks: list[Track]) -> bool:
        """Sidebands come in equal pairs. The twin may be a part of the carrier already."""
        mirror, reach = 2 * carrier.centre - track.centre, max(track.width, NARROW)
        low, high = round(mirror - reach), round(mirror + reach) + 1
        twin = sum(each.energy_in(low, high) for each in tracks if each is not track)
        return (
            track.width < 2 * NARROW
            and twin > 0
            and ratio(twin, track.strength * track.frames) < _EQUAL
        )

    def _is_image_or_harmonic(self, track: Track, other: Track, share: float) -> bool:
        offset, cause = track.centre - self._centre, other.centre - self._centre
        bins = self._plan.bins
        is_alike = track.breadth < _EQUAL * other.breadth + 1 or not track.opens_the_stream
        orders = [-1] * (share < _IMAGE and is_alike) + _ORDERS * (
            other.is_clipped and share < _HARMONIC
        )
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
