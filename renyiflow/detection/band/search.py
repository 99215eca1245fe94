"""The search of one stream of I/Q samples, however it arrives."""

import copy
import itertools
import logging
from typing import Any

import numpy as np

from renyiflow.detection.band import spectrogram
from renyiflow.detection.band.grouping import Grouping
from renyiflow.detection.band.measurement import Signal, measure
from renyiflow.detection.band.noise_floor import NoiseFloor
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.relations import Relation
from renyiflow.detection.band.spurs import FAINT, is_spur
from renyiflow.detection.band.tracks import Track
from renyiflow.detection.band.window import Frames, Window
from renyiflow.dsp.framing import Grouper
from renyiflow.numerics.samples import Array
from renyiflow.state import State, records_by_name

logger = logging.getLogger(__name__)

_FEWEST_FRAMES = 4  # to make a first floor of
_DOMINANT = 0.9  # of the power


class Search:
    """Frames are gathered into windows, and each window is searched once its margin has come.

    Args:
        floor: What was learned of this tuning before, if anything.
        shift: How far the receiver's own centre has been moved, in cycles a sample.
    """

    def __init__(self, plan: Plan, floor: NoiseFloor | None = None, shift: float = 0.0) -> None:
        self._plan, self.floor, self.bins = plan, floor, plan.bins
        self.quantiser = 0.0  # the power of half a step on each axis
        self._centre = round((shift + 0.5) * plan.bins) % plan.bins
        self._grouper = Grouper(plan.hop, plan.hop, np.nan)
        self._grouping = Grouping(plan, self._centre)
        rows = plan.window + 2 * plan.margin
        self._powers, self._cells = np.empty((2, rows, plan.bins), np.float32)
        self._frames = np.zeros(rows, spectrogram.FRAME)
        self._span, self._is_ending = (0, 0), False  # of the samples so far
        self._count = self._done = 0  # the frames that are held, and those of them already searched
        self._clock = self._beginning = 0  # the numbers of the first held, and since a break
        self._since: tuple[int, int] | None = (
            None  # the frame and sample from which the floor has held
        )

    def update(self, samples: Array, start: int, is_broken: bool = False) -> list[Signal]:
        """Take (time,) samples from this index on. `is_broken` says that some were lost before."""
        return self.examine(*self.transform(samples, start, is_broken))

    def transform(self, samples: Array, start: int, is_broken: bool) -> tuple[Array, Array]:
        """The half of `update` that all cores can share: the frames that these samples complete."""
        hop = self._plan.hop
        self._span = self._span[0] if self._span[1] else start, start + len(samples)
        if is_broken:
            self._grouper = Grouper(hop, hop, np.nan)
        count = self._grouper.groups_in(start, len(samples))
        powers, frames = np.empty((count, 2 * hop), np.float32), np.zeros(count, spectrogram.FRAME)
        for first, (run,) in self._grouper.take(samples[None], start):
            some = slice(first, first + len(run) // hop - 1)
            spectrogram.transform(run, (start // hop + first - 1) * hop, powers[some], frames[some])
        return powers, frames

    def examine(self, powers: Array, frames: Array) -> list[Signal]:
        """The other half."""
        found = []
        while len(frames):
            room = self._capacity() - self._count
            found += self._admit(powers[:room], frames[:room])
            powers, frames = powers[room:], frames[room:]
        return found

    def _capacity(self) -> int:
        return self._done + self._plan.window + self._plan.margin

    def _admit(self, powers: Array, frames: Array) -> list[Signal]:
        is_usable = frames["is_valid"] & ~self._is_stuck(frames)
        if self.floor is None and not self._count:  # many drivers deliver zeros at first
            is_usable &= np.maximum.accumulate(is_usable & ~frames["is_constant"])
        # An outage ends every signal, as soon as it is known to be that long.
        latest = self._frames["centre"][: self._count][-1:]
        centres = np.concatenate([latest, frames["centre"][is_usable], frames["centre"][-1:]])
        cuts = np.flatnonzero(np.diff(centres) > self._plan.outage) + 1 - len(latest)
        if not is_usable.all():
            powers, frames = powers[is_usable], frames[is_usable]
        found = []
        for number, (first, stop) in enumerate(itertools.pairwise([0, *cuts, len(frames)])):
            found += self._flush() if number else []
            rows = slice(self._count, self._count + stop - first)
            self._powers[rows], self._frames[rows] = powers[first:stop], frames[first:stop]
            self._count = int(rows.stop)
        return found + self._search(self._plan.margin) if self._count >= self._capacity() else found

    def _is_stuck(self, frames: Array) -> Array:
        """Zeros are silence, and so is any constant if the noise hardly moves the quantiser."""
        has_noise = bool(self.floor and not self.floor.is_coarse)
        return frames["is_constant"] & (frames["power"] > 0) & has_noise  # type: ignore[no-any-return]

    def _begin(self) -> None:
        frames, powers = self._frames[: self._count], self._powers[: self._count]
        self.floor = NoiseFloor.opening(powers, frames, self._centre, self.quantiser)
        at_centre = powers.take(self._centre + np.arange(-1, 2), axis=1, mode="wrap").sum(axis=1)
        if np.mean((at_centre > _DOMINANT * powers.sum(axis=1)) & ~frames["is_constant"]) > 0.9:
            logger.info(
                "nearly all the power is at the tuned frequency, where it is taken for the "
                "receiver's DC offset: if it is your signal, tune a little to one side"
            )
        is_usable = ~self._is_stuck(frames)
        self._count = int(is_usable.sum())
        self._powers[: self._count], self._frames[: self._count] = (
            powers[is_usable],
            frames[is_usable],
        )

    def _search(self, margin: int) -> list[Signal]:
        """All that is held but for a margin at the end."""
        if self.floor is None and self._count >= _FEWEST_FRAMES:
            self._begin()
        count, core = self._count, range(self._done, self._count - margin)
        if self.floor is None or not core:
            return []
        self._since = self._since or (self._clock, int(self._frames["centre"][0]) - self._plan.hop)
        held = Frames(self._powers[:count], self._frames[:count], core, self._clock)
        self.floor.quantiser, since = self.quantiser, self._correct_floor()
        detections = Window(self._plan, self.floor, held, self._cells).search()
        for each in detections:
            if since and each.first == self._clock + core.start and each.width > self.bins / 4:
                each.backdate(*since)
        self._grouping.add(detections, self._beginning, self._clock + core.stop - 1)
        found = self._ended()
        found += self._lasting() if margin else []
        gone = max(core.stop - self._plan.margin, 0)
        self._powers[: count - gone] = held.powers[gone:]
        self._frames[: count - gone] = held.records[gone:]
        self._count, self._done, self._clock = count - gone, core.stop - gone, self._clock + gone
        return found

    def _correct_floor(self) -> tuple[int, int] | None:
        """A wide signal that was taken for the floor shows itself by ending.

        If one has, this returns the frame and the sample from which it was on.
        """
        floor, powers, frames = self.floor, self._powers[: self._count], self._frames[: self._count]
        if not (floor and floor.is_too_high_for(frames) and self._count >= self._plan.margin):
            return None
        later = NoiseFloor.opening(powers, frames, self._centre, self.quantiser)
        if not floor.held_a_signal(later):
            return None
        self.floor, since = later, self._since
        self._since = self._clock + self._count, int(frames["centre"][-1])
        return since

    def _ended(self, is_all: bool = False) -> list[Signal]:
        pairs = [(track, self._measured(track)) for track in self._grouping.close(is_all)]
        return [
            signal
            for track, signal in pairs
            if not is_spur(track, signal, self._plan, self._grouping.now)
        ]

    def _lasting(self) -> list[Signal]:
        """Announce the signals that go on, and make the floor of those that have settled."""
        found, plan = [], self._plan
        for track in sorted(self._grouping.open, key=lambda each: each.strength):
            age = track.stop - track.start
            if not track.key and age >= plan.onset:
                signal, (relation, _) = self._measured(track), self._grouping.explanation(track)
                if relation is Relation.PART:
                    self._grouping.remove(track)
                    continue
                if relation is Relation.NONE and not is_spur(
                    track, signal, self._plan, self._grouping.now
                ):
                    track.key = signal.key
                    found.append(signal._replace(is_onset=True))
            if age >= plan.settle and track.last == self._grouping.now:
                signal = self._measured(track)
                if plan.settles_all or track.is_whole_band or signal.snr < FAINT:
                    self._settle(track)
                    found += [signal._replace(is_lasting=True)] * self._grouping.remove(track)
        return found

    def _settle(self, track: Track) -> None:
        assert self.floor
        powers, self._since = self._powers[: self._count], (track.last, track.stop)
        if track.is_whole_band:
            self.floor = NoiseFloor.opening(
                powers, self._frames[: self._count], self._centre, self.quantiser
            )
        else:
            bins = slice(track.low, track.high)
            level = np.median(self.floor.levels(powers))
            self.floor.shape[bins] = powers[:, bins].mean(axis=0) / level

    def _measured(self, track: Track) -> Signal:
        assert self.floor
        signal, reach = measure(track, self._plan, self.floor.smooth), self._plan.bins
        # No frame is centred on the outermost samples.
        start = self._span[0] if signal.start < self._span[0] + reach / 2 else signal.start
        is_on = (
            self._is_ending
            and track.last == self._grouping.now
            and signal.stop > self._span[1] - reach
        )
        return signal._replace(start=start, stop=self._span[1] if is_on else signal.stop)

    def finish(self) -> list[Signal]:
        """The samples have ended: search what is held, and end every signal. The floor is kept."""
        self._is_ending = True
        return self._flush()

    def _flush(self) -> list[Signal]:
        found = self._search(0)
        found += (each._replace(is_cut_short=True) for each in self._ended(is_all=True))
        self._clock = self._beginning = self._clock + self._count
        self._count, self._done, self._since = 0, 0, None
        return found

    def state(self) -> State:
        grouping = self._grouping
        return {
            "grouper": self._grouper.state(),
            "powers": self._powers[: self._count].copy(),
            "frames": self._frames[: self._count].copy(),
            "place": [self._done, self._clock, self._beginning, grouping.now],
            "span": self._span,
            "since": self._since,
            "quantiser": self.quantiser,
            "floor": self.floor and fields_of(self.floor),
            "open": list(map(fields_of, grouping.open)),
            "recent": list(map(fields_of, grouping.recent)),
        }

    def restore(self, state: State) -> None:
        grouping, count = self._grouping, len(state["frames"])
        self._grouper.restore(state["grouper"])
        self._span, self._since = state["span"], state["since"]
        self._powers[:count], self._count = state["powers"], count
        self._frames[:count] = records_by_name(state["frames"], spectrogram.FRAME)
        self._done, self._clock, self._beginning, grouping.now = state["place"]
        self.quantiser = state["quantiser"]
        self.floor = state["floor"] and NoiseFloor(**state["floor"])
        grouping.open, grouping.recent = (
            [Track(**each) for each in state[name]] for name in ("open", "recent")
        )


def fields_of(record: Any) -> State:
    return dict(copy.deepcopy(vars(record)))
