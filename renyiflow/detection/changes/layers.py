"""Finds changes that come and go on top of a longer one, such as bursts after a step in gain."""

from renyiflow.detection.changes.search import OPENING, Change, Search, Settings, in_order
from renyiflow.numerics.samples import Array
from renyiflow.state import State

_MOST = 64  # long events that are searched at once
# Deviations, about twice those of an alarm. A signal's own structure, such as data after a
# preamble, flickers around the limit.
_CLEAR = 12.0


class LayeredSearch:
    """A channel whose event goes on gets a second search, which learns that event as its baseline.

    The second reports only changes that end while the event lasts. So it says nothing of the return
    to normal, or of a ramp that goes on.
    """

    def __init__(self, channels: int, settings: Settings) -> None:
        self.first = Search(channels, settings)
        self._settings = settings._replace(
            false_alarms=settings.false_alarms / channels, settle=None
        )
        self._starts: dict[int, int] = {}  # the index from which each channel's second one runs
        self._seconds: dict[int, Search] = {}

    def update(self, samples: Array, start: int) -> list[Change]:
        found, on_top = self.first.update(samples, start), []
        # A given baseline is the only one, and an event with long pauses makes none.
        is_wanted = not self._settings.baseline and (self._settings.merge or 0) <= OPENING
        for change in found if is_wanted else ():
            if change.is_onset and not change.is_stuck and len(self._starts) < _MOST:
                self._starts[change.channel] = change.found_at + OPENING
            elif change.channel in self._starts:
                before = samples[:, : max(change.found_at - start, 0)]
                on_top += self._on_top(change.channel, before, start)
                del self._starts[change.channel]
                self._seconds.pop(change.channel, None)
        for channel in self._starts:
            on_top += self._on_top(channel, samples, start)
        return in_order(found + on_top)

    def _on_top(self, channel: int, samples: Array, start: int) -> list[Change]:
        skipped = max(self._starts[channel] - start, 0)
        if skipped >= samples.shape[1]:
            return []
        if channel not in self._seconds:
            self._seconds[channel] = Search(1, self._settings)
        found = self._seconds[channel].update(samples[channel, None, skipped:], start + skipped)
        # A pause in a signal is no signal.
        return [
            each._replace(channel=channel)
            for each in found
            if each.finding.score >= _CLEAR
            and not (each.is_onset or each.is_lasting or each.finding.is_quieter)
        ]

    def state(self) -> State:
        seconds = {channel: each.state() for channel, each in self._seconds.items()}
        return {"first": self.first.state(), "starts": dict(self._starts), "seconds": seconds}

    def restore(self, state: State) -> None:
        self.first.restore(state["first"])
        self._starts = dict(state["starts"])
        self._seconds = {channel: Search(1, self._settings) for channel in state["seconds"]}
        for channel, search in self._seconds.items():
            search.restore(state["seconds"][channel])
