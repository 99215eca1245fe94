"""The block that finds the signals in a band."""

import hashlib
import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from renyiflow.blocks.monitor.blindness import Blindness
from renyiflow.blocks.processing.filters import MAX_BANK
from renyiflow.detection.band.measurement import Signal
from renyiflow.detection.band.noise_floor import NoiseFloor
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.search import Search, fields_of
from renyiflow.detection.rates import FALSE_ALARMS, FalseAlarms
from renyiflow.errors import require_count
from renyiflow.events import Event
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.clock import CLOCK_KEYS, Clock
from renyiflow.numerics.samples import Array, check_same_stream
from renyiflow.numerics.threads import in_background
from renyiflow.state import State, require_names

logger = logging.getLogger(__name__)

Frames = tuple[Array, Array]  # of one row's spectrogram, and their records

MOST_BANDS = 16  # rows. More are taken for the channels of one band, and left to a `Detector`
_WORTH_A_THREAD = 1 << 17  # samples
_REMEMBERED_BINS = 1 << 21  # in the floors of other tunings, which is 2,048 of them by default


class BandSearch(Block):
    """Finds and measures every signal in I/Q samples. It passes them on, with an event for each.

        FileSource("capture.cu8") | Health() | BandSearch() | EventSink("-")

    It takes up to 16 inputs, and searches each by itself. Real samples, more inputs than that, and
    the channels of a `Channeliser` are left to a `Detector`. So is everything if `merge` is
    shorter than a frame of the spectrogram, which is 1,024 samples at most rates.

    Args:
        false_alarms: As for `Detector`.
        merge: The longest pause within one event, in the source's samples. By default 26 ms, and
            less within a signal that is wider than 160 kHz.
        settle: After so many of the source's samples, a signal is reported and becomes the floor.
            By default only a rise in the noise does, after 10 s.
        channels: Events name their place among so many equal channels of each input.
    """

    _only_reads = True

    def __init__(
        self,
        false_alarms: float | str = FALSE_ALARMS,
        *,
        merge: int | None = None,
        settle: int | None = None,
        channels: int = 1,
    ) -> None:
        self._false_alarms = FalseAlarms.parse(false_alarms)
        self._merge = None if merge is None else require_count("merge", merge, 0, 1 << 60)
        self._settle = None if settle is None else require_count("settle", settle, most=1 << 60)
        self._channels = require_count("channels", channels, most=MAX_BANK)
        self._clock, self._blindness = Clock(), Blindness()
        self._is_used: bool | None = None  # decided by the first samples
        self._searches: list[Search] = []
        self._unfinished: list[Event] = []
        self._floors: dict[tuple[Any, ...], NoiseFloor] = {}  # of other tunings, the oldest first
        self._end: Chunk | None = None  # with no samples, where the next are expected

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if self._is_used is None and chunk.length:
            is_band = chunk.samples.dtype.kind == "c" and chunk.centres is None
            is_resolved = (
                self._merge is None or self._plan(chunk, 1).bins <= self._merge / chunk.decimation
            )
            self._is_used = is_band and is_resolved and chunk.channels <= MOST_BANDS
        if not self._is_used:
            yield chunk
            return
        # A log must end with the unfinished events, and some of ours may yet turn out finished.
        events, self._unfinished = [*self._unfinished, *chunk.events], []
        if not chunk.length:
            self._unfinished = [event for event in events if "unfinished" in event]
            events = [event for event in events if "unfinished" not in event]
        floors = [each.index // chunk.decimation for each in chunk.stream.floors or ()]
        frames: list[Frames] = []
        for part in (
            chunk.replace(samples=chunk.on_host()).split(CLOCK_KEYS, floors) if chunk.length else ()
        ):
            events += self._examine(frames)
            events += self._follow(part)
            frames = self._transform(part)
        stream = chunk.stream.replace(is_searched=True)
        if chunk.samples.size < _WORTH_A_THREAD:
            yield chunk.replace(events=(*events, *self._examine(frames)), stream=stream)
            return
        # What is left cannot be shared among cores, so the blocks after this one work beside it.
        with in_background(lambda: self._examine(frames)) as found:
            yield (chunk := chunk.replace(events=tuple(events), stream=stream))
        if events := found():
            yield chunk.ending().replace(events=tuple(events))

    def _plan(self, chunk: Chunk, least_bins: int) -> Plan:
        false_alarms = self._false_alarms.per_sample(chunk.stream.source_rate) * chunk.decimation
        merge, settle = (each and each // chunk.decimation for each in (self._merge, self._settle))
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
        # A filter starts from zeros, and its response to the first sample is no signal.
        skipped = min(max(math.ceil(2 * part.delay / part.decimation) - part.start, 0), part.length)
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

    def drain(self) -> Iterator[Chunk]:
        if self._end:
            stream = self._end.stream.replace(floors=(), is_searched=True)
            events = [*self._finish(is_last=True), *self._unfinished]
            events.sort(key=lambda event: "unfinished" in event)
            yield self._end.replace(events=tuple(events), stream=stream)

    def _event(self, signal: Signal, row: int) -> Event:
        assert self._end
        stream, count = self._end.stream, self._channels
        start, stop = (max(round(at * stream.decimation - stream.delay), 0) for at in signal[:2])
        event = Event(
            kind="onset" if signal.is_onset else "signal", channel=row, start=start, stop=stop
        )
        event["trigger"], event["change"] = signal.trigger, round(signal.change, 3)
        event["score"] = round(signal.score, 1)
        self._clock.stamp(event, stream, slack=stream.decimation + math.ceil(stream.delay))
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
        # The time tells apart the runs of a live monitor, each of which may count from zero.
        began = self._clock.utc(*[round(signal.key[0] * stream.decimation)] * 2)
        identity = repr((row, *signal.key, began and round(began)))
        event["id"] = hashlib.sha256(identity.encode()).hexdigest()[:12]
        return event

    def state(self) -> State:
        return {
            "clock": self._clock.state(),
            "is_used": self._is_used,
            "unfinished": self._unfinished,
            "end": self._end,
            "searches": [search.state() for search in self._searches],
            "floors": {key: fields_of(floor) for key, floor in self._floors.items()},
        }

    def restore(self, state: State) -> None:
        if not state:  # from a monitor that had no such block, whose `Detector` has open events
            self._is_used = False
            logger.info(
                "this checkpoint's monitor keeps its detector: a new checkpoint gets today's"
            )
            return
        require_names(repr(self), state, self.state())
        self._clock.restore(state["clock"])
        self._unfinished = state["unfinished"]
        self._is_used, self._end, self._searches = state["is_used"], None, []
        if state["end"]:
            self._tune(state["end"])
        self._end = state["end"]
        for search, stored in zip(self._searches, state["searches"], strict=True):
            search.restore(stored)
        self._floors = {key: NoiseFloor(**fields) for key, fields in state["floors"].items()}


def _tunings(chunk: Chunk) -> list[tuple[Any, ...]]:
    """For each row, what its noise floor depends on."""
    hertz = np.nan_to_num(chunk.stream.tuning_of_rows(chunk.channels)).tolist()
    return [(row, each, chunk.rate) for row, each in enumerate(hertz)]
