"""The search of real channels for changes, however their samples arrive."""

from typing import ClassVar, NamedTuple

import numpy as np

from renyiflow.detection.changes import baseline, features, measurement, opening, windows
from renyiflow.detection.changes.baseline import BASELINE, FEWEST, WINDOWS
from renyiflow.detection.changes.features import FRAME, MEAN, SPREAD, TEST_OF, TESTS
from renyiflow.detection.changes.measurement import Finding
from renyiflow.detection.changes.recent import RecentSamples
from renyiflow.detection.changes.windows import OPENED, RUNNING, WATCH
from renyiflow.errors import ParameterError
from renyiflow.numerics.samples import Array
from renyiflow.numerics.threads import run_by_rows, run_jobs
from renyiflow.state import State, Stateful, records_by_name

OPENING = 2048  # samples in a first baseline, unless one is given
SETTLE = 1 << 22  # samples, after which a change becomes a baseline that was not given
MOST_HELD = 1 << 27  # samples of a given baseline, over all channels

_LONGEST_BASELINE, _AFFORDABLE = 1 << 14, 1 << 23  # samples of one channel, and of all
_RENEWAL = 1 << 21  # samples, at most, between one baseline and the next
_PAUSES = 64, 4096  # samples, within an event
_LOOK_BACK = 3  # windows, within which a change began before its alarm
_PIECE = 1 << 18  # samples that are taken in at a time, over all channels
_SELDOM = 0.25  # of a baseline's samples, at most, repeat if eight in a row are a stuck sensor
_NEVER = 1 << 60
_TOGETHER = 1 << 16  # samples that are learned from at a time


class Settings(NamedTuple):
    false_alarms: float  # for each sample time, over all channels
    baseline: int | None = None  # samples at the start that are normal
    merge: int | None = None
    settle: int | None = None


class Change(NamedTuple):
    channel: int
    start: int  # indices of samples
    stop: int
    finding: Finding
    is_stuck: bool  # on one value, as the baseline would not be
    found_at: int = 0  # the index that had been reached when it was reported
    is_onset: bool = False  # it has just been noticed, and will be reported again
    is_past: bool = False  # it lay in the first baseline, and was found by looking back
    is_lasting: bool = False  # it goes on, and is now the baseline
    is_cut_short: bool = False  # the samples ended before it was known to be over


def in_order(changes: list[Change]) -> list[Change]:
    """The same order however the samples were cut."""
    return sorted(
        changes, key=lambda each: (each.found_at, each.channel, each.start, not each.is_onset)
    )


class Search(Stateful):
    """Holds the recent samples, and attends to each channel whenever its windows call for that."""

    state_fields: ClassVar = {
        "watches": "_watches", "baselines": "_baselines", "variances": "_variances",
        "learned": "_learned", "quiet": "_quiet",
    }  # fmt: skip

    def __init__(self, channels: int, settings: Settings) -> None:
        self._settings, given = settings, settings.baseline or 0
        if given * channels > MOST_HELD:
            raise ParameterError(
                f"a baseline may hold {MOST_HELD:,} samples in all, not {given * channels:,}"
            )
        affordable = _AFFORDABLE // channels // FRAME * FRAME
        self._reach = min(max(affordable, OPENING), _LONGEST_BASELINE)  # into the past
        # When the opening is itself tested. That must wait for any alarm that it leads to.
        self._hindsight = min(4 * OPENING, self._reach) if self._reach >= opening.FEWEST else 0
        self._opening = -(-given // FRAME) * FRAME or OPENING
        self._recent = RecentSamples(channels, self._opening - (given or OPENING))
        self._watches, self._baselines = np.zeros(channels, WATCH), np.zeros(channels, BASELINE)
        self._watches["tested"] = self._watches["due"] = self._opening
        self._variances = np.ones((channels, len(WINDOWS), len(TESTS)))
        self._learned = np.zeros(channels, np.int64)  # where each baseline began
        self._quiet = np.zeros(channels, np.int64)  # and where each last event stopped
        self._open: dict[int, tuple[int, Change]] = {}  # with the position of its start

    def update(self, samples: Array, start: int) -> list[Change]:
        """Take (channels, time) samples from this index on."""
        found, piece = [], max(_PIECE // len(samples), self._reach)
        for first in range(0, samples.shape[1], piece):
            before = self._recent.position
            self._recent.append(samples[:, first : first + piece], start + first, self._needed())
            if self._recent.position >= self._hindsight > before:
                found += self._search(self._hindsight) + self._look_back(self._hindsight)
            found += self._search(self._recent.position)
        return in_order(found)

    @property
    def has_opened(self) -> bool:
        """Whether the samples of the first baseline have all come, and any can be tested."""
        return self._recent.position >= self._opening + bool(self._settings.baseline)

    @property
    def unwatched(self) -> Array:
        """The channels that have not yet had enough valid samples for a baseline."""
        return np.flatnonzero(self._baselines["length"] == 0)

    def _needed(self) -> int:
        """How many of the latest samples may yet be looked at."""
        is_opening = self._watches["due"].min() <= self._opening
        return 3 * FRAME + (self._opening if is_opening else self._reach)

    def _search(self, position: int) -> list[Change]:
        watches, stop, found = self._watches, position // FRAME * FRAME, []
        merge = self._settings.merge
        pauses = *(_PAUSES if merge is None else (merge, merge)), self._reach // 2

        def work(rows: slice) -> None:
            scratch = *features.scratch_for(windows.BLOCK + FRAME), np.empty(len(TESTS))
            windows.advance(
                self._recent.samples[rows],
                self._recent.origin,
                stop,
                watches[rows],
                pauses,
                scratch,
            )

        while True:
            run_by_rows(work, len(watches), max(stop - int(watches["tested"].min()), 1))
            stopped = np.flatnonzero(watches["status"]).tolist()
            for channel in stopped:
                attend = self._begin if watches["status"][channel] == OPENED else self._end
                found.append(self._dated(attend(channel)))
            watches["status"] = RUNNING
            is_due = (watches["tested"] == watches["due"]) & (watches["due"] <= stop)
            for now in np.unique(watches["due"][is_due]).tolist():
                settled = self._review(np.flatnonzero(is_due & (watches["tested"] == now)), now)
                found += map(self._dated, settled)
            if not (stopped or is_due.any()):
                return found

    def _look_back(self, now: int) -> list[Change]:
        """Test the first baseline, now that the samples after it have shown what is usual."""
        if self._settings.baseline or now < OPENING:
            return []
        samples, found = self._recent.between(slice(None), 0, now), list[Change]()
        chance = self._settings.false_alarms / len(samples)
        # Where there is too little to show what recurs, more of the start must be trusted.
        trusted = opening.TRUSTED if now >= opening.FEWEST else opening.START_UP
        settings = self._settings._replace(false_alarms=chance, baseline=trusted, settle=None)
        for channel in opening.suspects(samples, OPENING).tolist():
            search = Search(1, settings)
            changes = search.update(samples[channel, None], 0) + search.finish()
            changes = [each for each in changes if each.start < OPENING]
            is_single = len(changes) == 2  # an onset and its end
            if not (is_single and self._is_news(channel, changes[1], samples[channel])):
                continue
            found += (
                each._replace(
                    channel=channel,
                    start=self._recent.index(each.start),
                    stop=self._recent.stop_index(each.stop),
                    found_at=self._recent.stop_index(now),
                    is_lasting=each.is_cut_short and each.stop == now,
                    is_cut_short=False,
                    is_past=True,
                )
                for each in changes
            )
        return found

    def _is_news(self, channel: int, past: Change, samples: Array) -> bool:
        """Whether a change in the opening is not a start-up, a fault, or already reported."""
        is_start_up = past.stop > OPENING and past.start < opening.START_UP
        repeats = samples[1:] == samples[:-1]
        is_stuck = repeats[: past.start].mean() < 0.5 < repeats[past.start : past.stop].mean()
        is_told = self._watches["is_open"][channel] or self._quiet[channel] != OPENING
        reaches_on = past.stop > OPENING - FRAME  # the first frame is compared with those samples
        return not (is_start_up or is_stuck or (is_told and reaches_on))

    def _dated(self, change: Change) -> Change:
        return change._replace(
            found_at=self._recent.stop_index(self._watches["tested"][change.channel])
        )

    def _begin(self, channel: int) -> Change:
        watch, quiet = self._watches[channel], int(self._quiet[channel])
        now = int(watch["tested"])
        look = _LOOK_BACK * int(WINDOWS[watch["window"]])
        start = self._likeliest_start(channel, max(now - look, quiet))
        if not self._settings.baseline and quiet == self._opening and start < quiet + FRAME:
            start = self._start_within_opening(channel)
        latest = self._recent.between(channel, now - FRAME // 2, now)
        is_stuck = bool(self._baselines["repeats"][channel] < _SELDOM and len({*latest}) == 1)
        watch["is_stuck"], watch["held"] = is_stuck, latest[-1]
        indices = self._recent.index(start), self._recent.stop_index(now)
        change = Change(channel, *indices, self._describe(channel, start, now), is_stuck)
        self._open[channel] = start, change
        watch["due"] = min(watch["due"], max(now, self._settles_at(channel)))
        return change._replace(is_onset=True)

    def _start_within_opening(self, channel: int) -> int:
        """Of a change that is there as soon as a first baseline ends, and may have spoilt it."""
        earliest = self._opening // 2  # which leaves enough to learn from
        start = self._likeliest_start(channel, earliest)
        first = max(int(self._watches["tested"][channel]) - self._reach, 0)
        stop = (start // FRAME - 1) * FRAME
        if start >= self._opening or stop - first < FEWEST:
            return start
        self._learn(rows := np.array([channel]), first, stop)
        self._set_limits(rows, self._watches["due"][rows])
        return self._likeliest_start(channel, earliest)

    def _likeliest_start(self, channel: int, first: int) -> int:
        watch, normal = self._watches[channel], self._baselines[channel]
        now = int(watch["tested"])
        samples = self._recent.between(channel, max(first, now - self._reach) - FRAME, now)
        start = now - measurement.likeliest_length(samples, normal, watch["test"], from_end=True)
        test = self._describe(channel, start, now).sharpest_test
        return now - measurement.likeliest_length(samples, normal, test, from_end=True)

    def _settles_at(self, channel: int) -> int:
        settle = self._settings.settle or (_NEVER if self._settings.baseline else SETTLE)
        start, change = self._open[channel]
        return _NEVER if change.is_stuck else -(-(start + settle) // FRAME) * FRAME

    def _end(self, channel: int, stop: int | None = None) -> Change:
        watch, stop = self._watches[channel], stop or self._likeliest_stop(channel)
        watch["is_open"] = watch["is_stuck"] = watch["means"] = 0
        self._quiet[channel], change = stop, self._remeasure(channel, stop)
        del self._open[channel]
        return change

    def _likeliest_stop(self, channel: int) -> int:
        watch, (start, _) = self._watches[channel], self._open[channel]
        now, alarmed = int(watch["tested"]), int(watch["alarmed"])
        # After a very long pause, the samples have gone.
        if watch["is_stuck"] or now - alarmed > self._reach * 3 // 4:
            return alarmed
        first = alarmed - 4 * max(int(WINDOWS[watch["window"]]), round(watch["wait"]))
        first = max(first, start, now - self._reach)
        test, normal = (
            self._describe(channel, first, alarmed).sharpest_test,
            self._baselines[channel],
        )
        samples = self._recent.between(channel, first - FRAME, now)
        return first + measurement.likeliest_length(samples, normal, test, from_end=False)

    def _remeasure(self, channel: int, stop: int) -> Change:
        """A long change is described by the stretch in which it was greatest."""
        start, change = self._open[channel]
        first = max(start, int(self._watches["tested"][channel]) - self._reach)
        if first < stop:
            finding = self._describe(channel, first, stop)
            is_whole = first == start and (finding.test == MEAN or not change.finding.is_jump)
            if is_whole or (first > start and finding.score > change.finding.score):
                change = change._replace(finding=finding)
        self._open[channel] = start, change._replace(stop=self._recent.stop_index(stop))
        return self._open[channel][1]

    def _describe(self, channel: int, first: int, stop: int) -> Finding:
        window = max(int(np.searchsorted(WINDOWS, stop - first, "right")) - 1, 0)
        samples = self._recent.between(channel, first - FRAME, stop)
        return measurement.describe(
            samples, self._baselines[channel], self._variances[channel, window]
        )

    def _review(self, channels: Array, now: int) -> list[Change]:
        """Renew the baselines that may be, and set the limits until the next review."""
        watches, settled = self._watches, []
        step = now // (4 * FRAME) * FRAME + FRAME if self._settings.baseline else 3 * now
        due = np.full(len(channels), now + min(step, _RENEWAL))
        # Whatever the stream opened with is soon forgotten.
        lengths = np.minimum(now - self._quiet[channels], min(now - OPENING, self._reach))
        lengths[(lengths < OPENING) | bool(self._settings.baseline)] = 0
        is_new = self._baselines["length"][channels] == 0
        lengths[is_new] = self._opening if now == self._opening else min(self._opening, OPENING)
        for place in np.flatnonzero(watches["is_open"][channels]).tolist():
            start = self._open[channel := int(channels[place])][0]
            settles = self._settles_at(channel)
            if now < settles:
                self._remeasure(channel, now)
                lengths[place], due[place] = 0, min(due[place], settles)
            else:
                settled.append(self._end(channel, now)._replace(is_lasting=True))
                lengths[place] = min(max(now - start, FEWEST), self._reach)
        lengths -= lengths % FRAME
        for length in np.unique(lengths[lengths > 0]).tolist():
            self._learn(channels[lengths == length], now - length, now)
        is_blind = self._baselines["length"][channels] == 0
        due[is_blind] = now + min(self._opening, OPENING)
        self._set_limits(channels, due)
        return settled

    def _learn(self, channels: Array, first: int, stop: int) -> None:
        def learn(rows: Array) -> None:
            learned = baseline.learn(self._recent.between(rows, first, stop))
            rows, learned = rows[learned["length"] > 0], learned[learned["length"] > 0]
            self._quiet[rows[self._baselines["length"][rows] == 0]] = stop
            self._baselines[rows], self._learned[rows] = learned, first
            for name in "scoring", "usual":
                self._watches[name][rows] = learned[name]
            self._watches["means"][rows] = 0

        together = max(_TOGETHER // (stop - first), 1)
        run_jobs(learn, np.split(channels, range(together, len(channels), together)))

    def _set_limits(self, channels: Array, due: Array) -> None:
        self._watches["due"][channels] = due
        is_known = self._baselines["length"][channels] > 0
        channels, chance = channels[is_known], self._settings.false_alarms / len(self._watches)
        elapsed = due[is_known] - self._learned[channels]
        self._variances[channels], limits = baseline.limits(
            self._baselines[channels], elapsed, chance, bool(self._settings.baseline)
        )
        rises = limits[..., SPREAD].copy()
        limits[..., SPREAD] = np.minimum(rises, self._baselines["lulls"][channels, None] ** 2)
        self._watches["weights"][channels] = 1 / limits[..., TEST_OF]
        self._watches["rise_shares"][channels] = limits[..., SPREAD] / rises

    def finish(self) -> list[Change]:
        """The samples have ended: test the last of them, and end every change."""
        end = self._recent.position
        if not self._recent.has_begun:
            return []
        self._recent.pad(-end % FRAME, self._needed())
        # Too few for a first baseline are judged by their first third.
        if not self._settings.baseline and 3 * FEWEST <= end < OPENING:
            self._opening = end // 3 // FRAME * FRAME
            self._watches["tested"] = self._watches["due"] = self._opening
        found = in_order(self._search(self._recent.position))
        found += self._look_back(end) if end < self._hindsight else []
        for channel in sorted(self._open):
            watch = self._watches[channel]
            stop = self._likeliest_stop(channel)
            stop = end if end - stop < watch["wait"] / 4 else stop  # too near to tell
            found.append(self._end(channel, stop)._replace(is_cut_short=True))
        return [each._replace(stop=min(each.stop, self._recent.stop_index(end))) for each in found]

    def state(self) -> State:
        return super().state() | {
            "recent": self._recent.state(self._needed()),
            "open": [
                (at, *each[:3], tuple(each.finding), each.is_stuck)
                for at, each in self._open.values()
            ],
        }

    def restore(self, state: State) -> None:
        state = dict(state)
        self._recent.restore(state.pop("recent"))
        changes = state.pop("open")
        super().restore(state)
        self._watches = records_by_name(self._watches, WATCH)
        self._baselines = records_by_name(self._baselines, BASELINE)
        self._open = {
            channel: (at, Change(channel, start, stop, Finding(*finding), is_stuck))
            for at, channel, start, stop, finding, is_stuck in changes
        }
