"""Makes one signal of all the tracks that one emitter causes."""

import math

from renyiflow.detection.band.boxes import SLACK
from renyiflow.detection.band.detections import Detection
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.relations import Judge, Relation
from renyiflow.detection.band.tracks import MAIN, Track

_STEP = 16  # bins: the farthest that a packet lies from the one before


class Grouping:
    def __init__(self, plan: Plan, centre: int) -> None:
        """`centre` is the bin of the receiver's own centre."""
        self._plan, self._judge = plan, Judge(plan, centre)
        self.open: list[Track] = []
        self.recent: list[Track] = []  # closed, but they may yet explain an open one
        self.now = 0  # the last frame that has been searched

    def add(self, detections: list[Detection], beginning: int, now: int) -> None:
        """Those of one window. `beginning` is the first frame since the latest break."""
        self.now = now
        in_order = sorted(detections, key=lambda each: (each.first // SLACK, -each.power))
        for track in self.open:
            track.note_stronger(in_order, self._plan)
        for found in in_order:
            low, high = found.low - _STEP, found.high + _STEP
            near = [each for each in self.open if each.edges[0] < high and low < each.edges[1]]
            near = [each for each in near if not each.is_neighbour(found, found.power / each.power)]
            mismatches = [track.mismatch(found, self._plan) for track in near]
            if (least := min(mismatches, default=math.inf)) < math.inf:
                near[mismatches.index(least)].extend(found)
            elif owner := next((each for each in near if each.owns(found)), None):
                owner.extend(found)
            elif owner := next((each for each in near if each.encloses(found)), None):
                owner.absorb(found)
            else:
                self.open.append(Track.of(found, found.first <= beginning + SLACK))
                self.open[-1].note_stronger(in_order, self._plan)
        self._join_pieces()

    def _join_pieces(self) -> None:
        waiting, self.open = sorted(self.open, key=lambda each: (bool(each.key), -each.first)), []
        while waiting:
            track = waiting.pop()
            while piece := next(
                (each for each in reversed(waiting) if track.is_one_with(each)), None
            ):
                track.extend(piece)
                waiting = [each for each in waiting if each is not piece]
            self.open.append(track)

    def close(self, is_all: bool = False) -> list[Track]:
        """The signals that have been silent for too long, in order of their ends."""
        plan = self._plan
        ended = [each for each in self.open if is_all or each.is_over(self.now, plan)]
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
            (other.extend if track.strength > MAIN * other.strength else other.absorb)(track)
        return relation is Relation.NONE

    def explanation(self, track: Track) -> tuple[Relation, Track | None]:
        """How the strongest other track that accounts for this one does so, and which it is."""
        if track.is_aftermath and track.stop - track.start < self._plan.onset:
            return Relation.ARTEFACT, None
        slack = SLACK + min(track.length / 8, self._plan.pause)
        first, last = track.first + slack, track.last - slack
        others = [] if track.key else [*self.open, *self.recent]
        others = [each for each in others if each.first <= first and last <= each.last]
        for other in sorted(others, key=lambda each: -each.peak):
            if other is not track and not other.is_aftermath:
                relation = self._judge.relation(track, other, self.open, self.now)
                if relation is not Relation.NONE:
                    return relation, other
        return Relation.NONE, None
