"""The detector block."""

import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from renyiflow.blocks.monitoring.bearings import Bearings, between_tags
from renyiflow.blocks.monitoring.holes import Holes
from renyiflow.blocks.monitoring.statistics import NAMES
from renyiflow.errors import ParameterError, WiringError, require_count, require_positive
from renyiflow.estimators.monitoring import changes, detection
from renyiflow.estimators.monitoring.channel import CHANNEL, SILENCE, WATCHED, Tuning
from renyiflow.estimators.monitoring.frames import FrameStatistics, null_spreads
from renyiflow.estimators.monitoring.merging import Signal
from renyiflow.estimators.samples import Array
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.chunk import Event

logger = logging.getLogger(__name__)

FALSE_ALARMS = 1e-9
SETTLE, _LEAST_SETTLE = 1 << 22, 512  # samples of the source, and frames
_PAUSES = 16, 32  # frames
_CHANNELISED_PAUSES = (4096, 4), (8192, 6)  # the source's samples, and at least so many frames
_MOST_CHANGE = 300.0  # dB: from silence, a change has no size
_BLIND_AFTER = 32  # frames
_SECONDS_IN = {"": 0, "s": 1, "second": 1, "minute": 60, "h": 3600, "hour": 3600, "day": 86400}


class Detector(Block):
    """Finds signals in the output of `Statistics`. It gives each channel's entropy, with events.

    A signal is a change, up or down, in level, shape, spectrum or offset from what has been
    learned of the channel. Behind a `Channeliser`, neighbouring channels make one event.

    Args:
        false_alarms: How many events noise may cause, over all channels, for each sample time of
            the source. If the rate is known, it may be text such as "2/hour".
        merge: The longest pause within one event, in the source's samples. By default it is as
            long as the event so far, from 16 to 32 frames or, behind a `Channeliser`, from
            4,096 to 8,192 samples and at least 4 to 6 frames.
        settle: After so many of the source's samples, a signal is reported and becomes the
            baseline. By default 2²², and at least 512 frames.
    """

    def __init__(
        self,
        false_alarms: float | str = FALSE_ALARMS,
        *,
        merge: int | None = None,
        settle: int | None = None,
    ) -> None:
        self._false_alarms, self._period = _parse_rate(false_alarms)
        self._merge = None if merge is None else require_count("merge", merge, 0, 1 << 60)
        self._settle = None if settle is None else require_count("settle", settle, most=1 << 60)
        self._bearings = Bearings()
        self._channels: Array | None = None
        self._frames: dict[str, int] = {}
        self._floors = (0.0,)  # each input's, as a power at the source
        self._blind_until = 0  # a frame's number
        self._holes = Holes()
        self._seen = self._unseen = 0  # frames
        self._end: Chunk | None = None  # with no samples, where the next are expected

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.quantity != "statistics":
            raise WiringError(f"{self} must follow Statistics(), but was given {chunk.quantity}")
        self._holes.remember(chunk.events)
        events = [event for part in between_tags(chunk) for event in self._advance(part)]
        entropies = np.nan_to_num(FrameStatistics(*np.split(chunk.samples, len(NAMES))).entropy)
        yield chunk.with_samples(
            entropies, quantity="entropy", centres=chunk.centres, events=(*chunk.events, *events)
        )

    def _advance(self, part: Chunk) -> list[Event]:
        statistics = FrameStatistics(*np.split(part.samples, len(NAMES)))
        told = {tag.key: tag.value for tag in part.tags}
        self._frames, self._floors = (
            told.get("frames", self._frames),
            told.get("floor", self._floors),
        )
        end, width = self._end, _bank_width(part)
        is_new = end is None or self._bearings.is_retuned(part)
        skipped = part.start - end.start if end else 0
        events = self._finish() if is_new or skipped > _PAUSES[0] else []
        if is_new or self._channels is None:
            self._channels = detection.fresh(len(statistics.level))
        if is_new or "floor" in told:
            # A filter passes its share of the quantiser's noise.
            floors = np.multiply(self._floors, self._frames["length"] / part.decimation)
            levels = 10 * np.log10(np.maximum(floors, 10 ** (SILENCE / 10)))
            self._channels["floor"][0] = np.repeat(levels, self._channels.shape[1] // len(levels))
        lost = told.get("gap", 0)
        if (
            skipped
            or lost is None
            or lost > part.decimation / 4
            or (is_new and (part.delay or end))
        ):
            # These frames hold samples from before the break, or a filter's response to it.
            self._blind_until = part.start + math.ceil(2 * part.delay / part.decimation) + bool(end)
        self._bearings.follow(part)
        self._end = part.with_samples(
            np.empty((len(statistics.level), 0)),
            start=part.stop, tags=(), events=(), quantity="entropy", centres=part.centres,
        )  # fmt: skip
        values = detection.watched_values(statistics)
        values[: max(self._blind_until - part.start, 0)] = np.nan
        self._count_blind(values)
        signals = detection.detect(values, part.start, self._channels, self._tuning(part, width))
        return events + self._events(signals, part)

    def _count_blind(self, values: Array) -> None:
        was_told = self._unseen > _BLIND_AFTER + 2 * self._seen
        unseen = int(np.isnan(values[..., 0]).all(axis=1).sum())
        self._seen, self._unseen = self._seen + len(values) - unseen, self._unseen + unseen
        if self._unseen > _BLIND_AFTER + 2 * self._seen and not was_told:
            logger.warning(
                "most frames are spoilt by gaps or invalid samples, so signals are missed"
            )

    def _tuning(self, part: Chunk, width: int) -> Tuning:
        assert self._channels is not None
        span, axes = part.decimation, self._frames["axes"]
        spreads = null_spreads(self._frames["length"], axes)
        least, most = _PAUSES
        if self._merge is not None:
            least = most = self._merge // span
        elif part.centres is not None:
            least, most = (max(samples // span, frames) for samples, frames in _CHANNELISED_PAUSES)
        settle = (
            max(SETTLE // span, _LEAST_SETTLE) if self._settle is None else self._settle // span
        )
        if self._period and not part.rate:
            raise ParameterError("false alarms by the second, hour or day need a sample rate")
        samples_per_alarm = (self._period * (part.rate or 0) * span or 1) / self._false_alarms
        return Tuning(
            tuple(float(getattr(spreads, name)) for name in WATCHED),
            changes.thresholds(samples_per_alarm / span * self._channels.shape[1]),
            least,
            most,
            settle=max(settle, 1),
            width=width,
            is_iq=axes == 2 and (part.centres is None or bool(part.centres[0] <= 0)),
        )

    def _finish(self) -> list[Event]:
        if self._end is None or self._channels is None:
            return []
        tuning = self._tuning(self._end, _bank_width(self._end))
        return self._events(detection.finish(self._channels, self._end.start, tuning), self._end)

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        # A file does not record that the type is aligned, and Numba would compile for it anew.
        self._channels = None if self._channels is None else self._channels.astype(CHANNEL)

    def drain(self) -> Iterator[Chunk]:
        if end := self._end:
            events = tuple(event | {"unfinished": True} for event in self._finish())
            yield end.with_samples(end.samples, events=events)

    def _events(self, signals: list[Signal], part: Chunk) -> list[Event]:
        assert self._channels is not None
        events, width = [], _bank_width(part)
        for signal in signals:
            event, source = self._event(signal, part), signal[0] // width
            bank = self._channels[:, source * width : (source + 1) * width]
            if not self._holes.explain(event, source, part, signal[8], bank):
                events.append(event)
        return events

    def _event(self, signal: Signal, part: Chunk) -> Event:
        channel, low, high, start, stop, trigger, change, score, _, is_lasting = signal
        start, stop = (max(round(at * part.decimation - part.delay), 0) for at in (start, stop))
        event: Event = {"kind": "signal", "channel": channel, "start": start, "stop": stop}
        event["trigger"] = WATCHED[trigger]
        event["change"] = round(min(max(change, -_MOST_CHANGE), _MOST_CHANGE), 3)
        event["score"] = round(score, 1)
        self._bearings.stamped(event)
        if part.centres is not None:
            event["channels"] = [low, high]
        if part.centres is not None and part.rate:
            half = self._frames["length"] / part.decimation / 2
            edges = part.centres[low] - half, part.centres[high] + half
            event["frequency"] = self._bearings.hertz(part.centres[channel])
            event["band"] = [self._bearings.hertz(edge) for edge in edges]
        return event | {"lasting": True} if is_lasting else event


def _parse_rate(rate: float | str) -> tuple[float, int]:
    """A count, and the seconds that it is for, or 0 if it is for a sample."""
    count, _, unit = str(rate).partition("/")
    try:
        number, seconds = float(count), _SECONDS_IN[unit.strip().lower()]
    except (ValueError, KeyError):
        raise ParameterError(
            f"false_alarms is a rate for each sample, such as 1e-9, or such as 2/hour, not {rate!r}"
        ) from None
    if not seconds and number > 0.01:
        raise ParameterError(
            f"{number:g} false alarms for each sample is too many: did you mean {number:g}/hour?"
        )
    return require_positive("false_alarms", number, 1e-30), seconds


def _bank_width(chunk: Chunk) -> int:
    """How many channels were cut from each input."""
    if chunk.centres is None:
        return 1
    restarts = np.flatnonzero(np.diff(chunk.centres) <= 0)
    return int(restarts[0]) + 1 if restarts.size else len(chunk.centres)
