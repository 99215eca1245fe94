"""Finds changes on top of a longer one, such as bursts after a step in gain, or a second step."""

from renyiflow.detection.changes.features import MEAN, SPREAD
from renyiflow.detection.changes.measurement import Finding
from renyiflow.detection.changes.search import OPENING, Change, Search, Settings, in_order
from renyiflow.numerics.samples import Array
from renyiflow.state import State

_MOST = 64  # long events that are searched at once
_DEEPEST = 4  # layers
# Deviations, about twice those of an alarm. A signal's own structure, such as data after a
# preamble, flickers around the limit.
_CLEAR = 12.0
_LARGE, _SUDDEN = 2.5, 64  # a step, in deviations, and the samples within which it is noticed


class LayeredSearch:
    """A channel whose event goes on gets a second search, which learns that event as its baseline.

    That may get a third, and so on. Each reports a clear change that ends while the event lasts, or
    that suddenly takes the channel further from normal. So it says nothing of the return to normal,
    or of a ramp that goes on.
    """

    def __init__(self, channels: int, settings: Settings, depth: int = 1) -> None:
        self.first, self._depth = Search(channels, settings), depth
        self._settings = settings._replace(
            false_alarms=settings.false_alarms / channels, settle=None
        )
        self._starts: dict[int, int] = {}  # the index from which each channel's second one runs
        self._normals: dict[int, tuple[float, float]] = {}  # the mean and deviation that it left
        self._seconds: dict[int, LayeredSearch] = {}
        self._announced: set[tuple[int, int]] = set()  # each channel and start, of open changes

    def update(self, samples: Array, start: int) -> list[Change]:
        found, on_top = self.first.update(samples, start), []
        # A given baseline is the only one, and an event with long pauses makes none.
        is_wanted = not self._settings.baseline and (self._settings.merge or 0) <= OPENING
        for change in found if is_wanted and self._depth < _DEEPEST else ():
            channel = change.channel
            if change.is_past:
                continue
            if change.is_onset and not change.is_stuck and len(self._starts) < _MOST:
                self._starts[channel] = change.found_at + OPENING
                self._normals[channel] = change.finding.usual_mean, change.finding.usual_deviation
            elif channel in self._starts:
                before = samples[:, : max(change.found_at - start, 0)]
                on_top += self._on_top(channel, before, start) + self._end_with(change)
        for channel in self._starts:
            on_top += self._on_top(channel, samples, start)
        return in_order(found + on_top)

    def finish(self) -> list[Change]:
        """The samples have ended, and so does every change."""
        found = self.first.finish()
        ended = (each for each in found if not (each.is_onset or each.is_past))
        return found + [each for change in ended for each in self._end_with(change)]

    def _on_top(self, channel: int, samples: Array, start: int) -> list[Change]:
        skipped = max(self._starts[channel] - start, 0)
        if skipped >= samples.shape[1]:
            return []
        if channel not in self._seconds:
            self._seconds[channel] = self._second()
        found = self._seconds[channel].update(samples[channel, None, skipped:], start + skipped)
        return self._reported(channel, found)

    def _second(self) -> "LayeredSearch":
        return LayeredSearch(1, self._settings, self._depth + 1)

    def _end_with(self, event: Change) -> list[Change]:
        """What lies on top of an event ends when that does."""
        second = self._seconds.pop(event.channel, None)
        found = self._reported(event.channel, second.finish()) if second else []
        self._starts.pop(event.channel, None)
        self._normals.pop(event.channel, None)
        return [
            each._replace(
                stop=max(min(each.stop, event.stop), each.start + 1),
                found_at=event.found_at,
                is_lasting=each.is_lasting or (each.is_cut_short and event.is_lasting),
                is_cut_short=each.is_cut_short and event.is_cut_short,
            )
            for each in found
        ]

    def _reported(self, channel: int, found: list[Change]) -> list[Change]:
        reported = []
        for change in found:
            key, finding = (channel, change.start), change.finding
            if change.is_onset:
                is_sudden = change.stop - change.start <= _SUDDEN
                is_wanted = is_sudden and _is_further(finding, *self._normals[channel])
                self._announced |= {key} if is_wanted else set()
            else:  # a pause in a signal is no signal
                is_burst = not (change.is_lasting or change.is_cut_short or finding.is_quieter)
                is_wanted = key in self._announced or (is_burst and finding.score >= _CLEAR)
                self._announced.discard(key)
            reported += [change._replace(channel=channel)] * is_wanted
        return reported

    def state(self) -> State:
        return {
            "first": self.first.state(),
            "starts": dict(self._starts),
            "normals": dict(self._normals),
            "seconds": {channel: each.state() for channel, each in self._seconds.items()},
            "announced": sorted(self._announced),
        }

    def restore(self, state: State) -> None:
        self.first.restore(state["first"])
        self._starts, self._normals = dict(state["starts"]), dict(state["normals"])
        self._announced = {(channel, start) for channel, start in state["announced"]}
        self._seconds = {channel: self._second() for channel in state["seconds"]}
        for channel, search in self._seconds.items():
            search.restore(state["seconds"][channel])


def _is_further(finding: Finding, mean: float, deviation: float) -> bool:
    """Whether it is a large step, away from the normal that has this mean and deviation."""
    step, distance = abs(finding.mean - finding.usual_mean), abs(finding.mean - mean)
    if finding.test == MEAN:
        is_away = distance > max(abs(finding.usual_mean - mean), 4 * deviation)
        return is_away and step > _LARGE * finding.usual_deviation
    is_wider = finding.deviation > _LARGE * max(deviation, finding.usual_deviation)
    return finding.test == SPREAD and is_wider and step < finding.deviation / 2
