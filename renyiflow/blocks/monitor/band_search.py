"""The block that finds the signals in a band."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from renyiflow.blocks.monitor.blindness import Blindness
from renyiflow.blocks.monitor.searching import Searching
from renyiflow.blocks.processing.filters import MAX_BANK
from renyiflow.detection.band.measurement import Signal
from renyiflow.detection.band.noise_floor import NoiseFloor
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.search import Search, fields_of
from renyiflow.detection.rates import FALSE_ALARMS
from renyiflow.errors import require_count
from renyiflow.events import Event
from renyiflow.flowgraphs import Chunk
from renyiflow.numerics.samples import Array, check_same_stream
from renyiflow.state import State

Frames = tuple[Array, Array]  # of one row's spectrogram, and their records

MOST_BANDS = 16  # rows. More are taken for the channels of one band, and left to a `Detector`
_REMEMBERED_BINS = 1 << 21  # in the floors of other tunings, which is 2,048 of them by default


class BandSearch(Searching):
    """Finds and measures every signal in I/Q samples. It passes them on, with an event for each.

        FileSource("capture.cu8") | Health() | BandSearch() | EventSink("-")

    It takes up to 16 inputs, and searches each by itself. More inputs than that, and the channels
    of a `Channeliser`, are left to a `Detector`. So is everything if `merge` is shorter than a
    frame of the spectrogram, which is 1,024 samples at most rates.

    Takes I/Q samples, and gives the same samples, with events.

    Args:
        false_alarms: As for `Detector`.
        merge: The longest pause within one event, in the source's samples. By default 26 ms, and
            less within a signal that is wider than 160 kHz.
        settle: After so many of the source's samples, a signal is reported and becomes the floor.
            By default only a rise in the noise does, after 10 s.
        channels: Events name their place among so many equal channels of each input.
    """

    def __init__(
        self,
        false_alarms: float | str = FALSE_ALARMS,
        *,
        merge: int | None = None,
        settle: int | None = None,
        channels: int = 1,
    ) -> None:
        super().__init__(false_alarms, merge, settle)
        self._channels = require_count("channels", channels, most=MAX_BANK)
        self._blindness = Blindness()
        self._searches: list[Search] = []
        self._floors: dict[tuple[Any, ...], NoiseFloor] = {}  # of other tunings, the oldest first

    def _suits(self, chunk: Chunk) -> bool:
        is_band = chunk.samples.dtype.kind == "c" and chunk.centres is None
        merge = math.inf if self._merge is None else self._merge / chunk.decimation
        return is_band and chunk.channels <= MOST_BANDS and self._plan(chunk, 1).bins <= merge

    def _prepare(self, part: Chunk) -> tuple[list[Event], Callable[[], list[Event]]]:
        ended, frames = self._follow(part), self._transform(part)
        return ended, lambda: self._examine(frames)

    def _plan(self, chunk: Chunk, least_bins: int) -> Plan:
        false_alarms, merge, settle = self._settings_for(chunk)
        return Plan.of(chunk.rate, false_alarms / chunk.channels, least_bins, merge, settle)

    def _follow(self, part: Chunk) -> list[Event]:
        """Returns the events that a retune has ended."""
        end, now, events = self._end, part.ending(), []
        if end:
            check_same_stream(part.samples, (end.channels, 2))
        self._clock.follow(part)
        if not end or _tunings(end) != _tunings(now):
            events = self._finish()
            self._tune(now)
        self._end, first = now, (part.start + 1) * part.decimation
        floors = [powers for index, powers in part.stream.floors or () if index < first]
        for row, search in enumerate(self._searches):
            search.quantiser = float(floors[-1][row]) if floors else 0.0
        return events

    def _transform(self, part: Chunk) -> list[Frames]:
        skipped = self._run_in(part)
        is_broken = any(tag.key == "gap" for tag in part.tags)
        pairs = zip(self._searches, part.samples[:, skipped:], strict=True)
        frames = [search.transform(row, part.start + skipped, is_broken) for search, row in pairs]
        self._blindness.count(*(each["is_valid"] for _, each in frames))
        return frames

    def _examine(self, frames: list[Frames]) -> list[Event]:
        found = (self._searches[row].examine(*each) for row, each in enumerate(frames))
        return [self._event(signal, row) for row, some in enumerate(found) for signal in some]

    def _tune(self, chunk: Chunk) -> None:
        """Keep what was learned of the last tuning, and take up what is known of this one."""
        for key, search in zip(
            _tunings(self._end) if self._end else (), self._searches, strict=True
        ):
            if search.floor:
                self._floors[key] = search.floor
        plan = self._plan(chunk, 2 * self._channels)
        while len(self._floors) * plan.bins > _REMEMBERED_BINS:
            del self._floors[next(iter(self._floors))]
        shift = chunk.stream.shift / (chunk.rate or math.inf)
        self._searches = [
            Search(plan, self._floors.pop(key, None), shift) for key in _tunings(chunk)
        ]

    def _finish(self, is_last: bool = False) -> list[Event]:
        events = []
        for row, search in enumerate(self._searches):
            for signal in search.finish():
                events.append(event := self._event(signal, row))
                # A stopped run may resume, and then measures these again with more to go on.
                if is_last and (signal.is_cut_short or self.stopping.is_set()):
                    event["unfinished"] = True
        return events

    def _event(self, signal: Signal, row: int) -> Event:
        assert self._end
        stream, count = self._end.stream, self._channels
        event = self._stamped(signal.is_onset, row, signal.start, signal.stop)
        event["trigger"], event["change"] = signal.trigger, round(signal.change, 3)
        event["score"] = round(signal.score, 1)
        cycles = signal.frequency, signal.low, signal.high
        if stream.rate:
            centre = event.get("frequency", 0.0)
            event["frequency"], *event["band"] = (
                round(centre + each * stream.rate, 1) for each in cycles
            )
        else:
            event.pop("frequency", None)
            event["cycles_per_sample"], *event["band_cycles"] = (
                round(each / stream.decimation, 8) for each in cycles
            )
        event["power"], event["noise"] = round(signal.power, 2), round(signal.noise, 2)
        event["snr"] = round(signal.snr, 2)
        if count > 1:
            # No band is reported narrower than four bins, which may be more than a channel.
            inset = min(2 / self._searches[row].bins, (signal.high - signal.low) / 2)
            places = signal.frequency, signal.low + inset, signal.high - inset
            middle, low, high = (math.floor(each * count + count // 2 + 0.5) for each in places)
            low, high = (
                min(max(each + middle % count - middle, 0), count - 1) for each in (low, high)
            )
            middle %= count
            event["channel"] = row * count + middle
            event["channels"] = [row * count + min(low, middle), row * count + max(high, middle)]
        if signal.is_lasting:
            event["lasting"] = True
        event["id"] = self._identity(row, *signal.key)
        return event

    def state(self) -> State:
        return super().state() | {
            "searches": [search.state() for search in self._searches],
            "floors": {key: fields_of(floor) for key, floor in self._floors.items()},
        }

    def _restore(self, state: State) -> None:
        self._end, self._searches = None, []
        if state["end"]:
            self._tune(state["end"])
        for search, stored in zip(self._searches, state["searches"], strict=True):
            search.restore(stored)
        self._floors = {key: NoiseFloor(**fields) for key, fields in state["floors"].items()}


def _tunings(chunk: Chunk) -> list[tuple[Any, ...]]:
    """For each row, what its noise floor depends on."""
    hertz = np.nan_to_num(chunk.stream.tuning_of_rows(chunk.channels)).tolist()
    return [(row, each, chunk.rate) for row, each in enumerate(hertz)]
