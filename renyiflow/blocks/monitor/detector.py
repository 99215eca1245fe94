"""The detector block."""

import logging
import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from renyiflow.blocks.monitor.blindness import Blindness
from renyiflow.blocks.monitor.dropouts import Dropouts
from renyiflow.blocks.monitor.statistics import NAMES
from renyiflow.detection import cusum, signals
from renyiflow.detection.channel import CHANNEL, SILENCE, WATCHED, Config
from renyiflow.detection.frames import FrameStatistics, null_spreads
from renyiflow.detection.merging import Signal
from renyiflow.detection.rates import FALSE_ALARMS, FalseAlarms
from renyiflow.errors import WiringError, require_count
from renyiflow.events import Event, unfinished
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.clock import CLOCK_KEYS, Clock
from renyiflow.numerics.samples import Array
from renyiflow.state import State, records_by_name

logger = logging.getLogger(__name__)

SETTLE, _LEAST_SETTLE = 1 << 22, 512  # samples of the source, and frames
_PAUSES = 16, 32  # frames
_CHANNELISED_PAUSES = (4096, 4), (8192, 6)  # the source's samples, and at least so many frames
_MOST_CHANGE = 300.0  # dB: from silence, a change has no size


class Detector(Block):
    """Finds signals in the output of `Statistics`. It gives each channel's entropy, with events.

    A signal is a change, up or down, in level, shape, spectrum or offset from what has been
    learned of the channel. Behind a `Channeliser`, neighbouring channels make one event.
    If a `BandSearch` or a `ChangeSearch` has already searched the samples, it looks for none.

    Takes the output of `Statistics`, and gives entropy in nats, with events.

    Args:
        false_alarms: How many events noise may cause, over all channels, for each sample time of
            the source. If the rate is known, it may be text such as "2/hour".
        merge: The longest pause within one event, in the source's samples. By default it is as
            long as the event so far, from 16 to 32 frames or, behind a `Channeliser`, from
            4,096 to 8,192 samples and at least 4 to 6 frames.
        settle: After so many of the source's samples, a signal is reported and becomes the
            baseline. By default 2²², and at least 512 frames.
    """

    state_fields: ClassVar = {
        "clock": "_clock", "channels": "_channels", "blind_until": "_blind_until",
        "dropouts": "_dropouts", "seen": "_seen", "unseen": "_unseen", "end": "_end",
    }  # fmt: skip

    def __init__(
        self,
        false_alarms: float | str = FALSE_ALARMS,
        *,
        merge: int | None = None,
        settle: int | None = None,
    ) -> None:
        self._false_alarms = FalseAlarms.parse(false_alarms)
        self._merge = None if merge is None else require_count("merge", merge, 0, 1 << 60)
        self._settle = None if settle is None else require_count("settle", settle, most=1 << 60)
        self._clock = Clock()
        self._channels: Array | None = None
        self._blind_until = 0  # a frame's number
        self._dropouts = Dropouts()
        self._seen = self._unseen = 0  # frames
        self._end: Chunk | None = None  # a row for each channel, where the next frame is expected
        self._has_warned = False

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self._dropouts.remember(chunk.events)
        if self._end and not chunk.length:  # it brings events, and its rows could not be traced
            yield _as_entropies(self._end, chunk.events)
            return
        rows = self._rows_of(chunk)
        entropies = chunk.samples[rows.entropy]
        output = chunk.replace(samples=entropies, stream=chunk.stream.select(rows.entropy))
        if chunk.stream.is_searched:
            self._warn_if_floors_are_hidden(chunk)
            yield _as_entropies(output, chunk.events)
            return
        floors = [each.index // chunk.decimation for each in chunk.stream.floors or ()]
        events = list(chunk.events)
        for part in output.split(CLOCK_KEYS, floors) if chunk.length else ():
            frames = chunk.samples[:, part.start - chunk.start : part.stop - chunk.start]
            events += self._advance(part, FrameStatistics(*(frames[each] for each in rows)))
        yield _as_entropies(output, tuple(events))

    def _rows_of(self, chunk: Chunk) -> FrameStatistics:
        """Where each statistic's channels are among the rows."""
        if not (frames := chunk.stream.frames):
            given = "a mixture of its rows" if chunk.quantity == "statistics" else chunk.quantity
            raise WiringError(f"{self} must follow Statistics(), but was given {given}")
        rows = [np.flatnonzero(frames.statistics == number) for number in range(len(NAMES))]
        if len(set(map(len, rows))) > 1:
            raise WiringError(f"{self} needs all {len(NAMES)} statistics of each channel")
        return FrameStatistics(*rows)

    def _advance(self, part: Chunk, statistics: FrameStatistics) -> list[Event]:
        """`part` has a row for each channel."""
        end, is_retuned = self._end, self._clock.follow(part)
        if end and end.channels != part.channels:
            raise WiringError(f"{self} had {end.channels} channel(s), and now has {part.channels}")
        is_new = end is None or is_retuned or _has_other_tunings(end, part)
        skipped = part.start - end.start if end else 0
        events = self._finish() if is_new or skipped > _PAUSES[0] else []
        if is_new or self._channels is None:
            floors = SILENCE if self._channels is None else self._channels["floor"][0]
            self._channels = signals.fresh(part.channels)
            self._channels["floor"][0] = floors
        self._take_floors(part, self._channels)
        lost = next((tag.value for tag in reversed(part.tags) if tag.key == "gap"), 0)
        if (
            skipped
            or lost is None
            or lost > part.decimation / 4
            or (is_new and (part.delay or end))
        ):
            # These frames hold samples from before the break, or a filter's response to it.
            self._blind_until = part.start + math.ceil(2 * part.delay / part.decimation) + bool(end)
        self._end = part.ending()
        values = signals.watched_values(statistics)
        values[: max(self._blind_until - part.start, 0)] = np.nan
        self._count_blind(np.asarray(~np.isnan(values[..., 0]).all(axis=1)))
        found = signals.detect(values, part.start, self._channels, self._config(part))
        return events + self._events(found, part)

    def _take_floors(self, part: Chunk, channels: Array) -> None:
        floors, first = part.stream.floors, (part.start + 1) * part.decimation
        if begun := [powers for index, powers in floors or () if index < first]:
            channels["floor"][0] = 10 * np.log10(np.maximum(begun[-1], 10 ** (SILENCE / 10)))
        self._warn_if_floors_are_hidden(part)

    def _warn_if_floors_are_hidden(self, part: Chunk) -> None:
        if part.stream.floors is None and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "a block between Health and Detector hides the quantiser's floor, so a very quiet "
                "channel may give false signals: use a gain or FirFilter there, or Health after it"
            )

    def _count_blind(self, is_seen: Array) -> None:
        blindness = Blindness(self._seen, self._unseen)
        blindness.count(is_seen)
        self._seen, self._unseen = blindness.seen, blindness.unseen

    def _config(self, part: Chunk) -> Config:
        span, frames = part.decimation, part.stream.frames
        assert frames
        spreads = null_spreads(frames.length, 2 if frames.is_iq else 1)
        least, most = _PAUSES
        if self._merge is not None:
            least = most = self._merge // span
        elif part.centres is not None:
            least, most = (max(samples // span, frames) for samples, frames in _CHANNELISED_PAUSES)
        settle = (
            max(SETTLE // span, _LEAST_SETTLE) if self._settle is None else self._settle // span
        )
        samples_per_alarm = 1 / self._false_alarms.per_sample(part.stream.source_rate)
        return Config(
            tuple(float(getattr(spreads, name)) for name in WATCHED),
            cusum.thresholds(samples_per_alarm / span * part.channels),
            least,
            most,
            settle=max(settle, 1),
            width=part.stream.bank_width,
            is_iq=frames.is_iq and not part.stream.is_from_real,
        )

    def _finish(self) -> list[Event]:
        if self._end is None or self._channels is None:
            return []
        found = signals.finish(self._channels, self._end.start, self._config(self._end))
        return self._events(found, self._end)

    def restore(self, state: State) -> None:
        super().restore(state)
        if self._channels is not None:
            self._channels = records_by_name(self._channels, CHANNEL)

    def drain(self) -> Iterator[Chunk]:
        if self._end:
            yield _as_entropies(self._end, unfinished(self._finish()))

    def _events(self, found: list[Signal], part: Chunk) -> list[Event]:
        assert self._channels is not None
        events, width = [], part.stream.bank_width if found else 1
        for signal in found:
            event, source = self._event(signal, part), signal.channel // width
            bank = self._channels[:, source * width : (source + 1) * width]
            if not self._dropouts.explain(event, source, part, signal.added_power, bank):
                events.append(event)
        return events

    def _event(self, signal: Signal, part: Chunk) -> Event:
        start, stop = (
            max(round(frame * part.decimation - part.delay), 0)
            for frame in (signal.start, signal.stop)
        )
        event = Event(kind="signal", channel=signal.channel, start=start, stop=stop)
        event["trigger"] = WATCHED[signal.trigger]
        event["change"] = round(min(max(signal.change, -_MOST_CHANGE), _MOST_CHANGE), 3)
        event["score"] = round(signal.score, 1)
        if part.centres is not None:
            event["channels"] = [signal.low, signal.high]
        self._clock.stamp(event, part.stream, slack=part.decimation + math.ceil(part.delay))
        if signal.is_lasting:
            event["lasting"] = True
        return event


def _as_entropies(chunk: Chunk, events: tuple[Event, ...]) -> Chunk:
    stream = chunk.stream.replace(quantity="entropy", frames=None, floors=())
    return chunk.replace(stream=stream, events=events)


def _has_other_tunings(before: Chunk, after: Chunk) -> bool:
    """For stacked inputs that are tuned apart, of which any one may retune."""
    was, now = before.stream.tunings, after.stream.tunings
    return was is not None and now is not None and not np.array_equal(was, now, equal_nan=True)
