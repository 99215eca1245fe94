"""The block that finds changes in real channels."""

import logging
import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.blocks.monitor.dropouts import Dropouts
from renyiflow.blocks.monitor.searching import Searching
from renyiflow.detection.changes import words
from renyiflow.detection.changes.baseline import FEWEST
from renyiflow.detection.changes.features import MEAN, SPREAD, TESTS
from renyiflow.detection.changes.layers import LayeredSearch
from renyiflow.detection.changes.search import Change, Settings
from renyiflow.detection.rates import FALSE_ALARMS
from renyiflow.errors import ParameterError, WiringError, require_count
from renyiflow.events import Event
from renyiflow.flowgraphs import Chunk
from renyiflow.numerics.samples import Array, as_samples, check_same_stream
from renyiflow.state import State

logger = logging.getLogger(__name__)

_MOST_DECIBELS = 300.0  # from or to a constant, a change has no size


class ChangeSearch(Searching):
    """Finds where real channels depart from their baseline, in mean, spread, shape or spectrum.

        FileSource("logger.csv") | Health() | ChangeSearch(baseline=400) | EventSink("-")

    It passes its input on, with an `onset` as soon as it notices a change and a `signal` when that
    is over. Each channel is searched by itself. I/Q samples are left to a `BandSearch`.

    Takes real samples, and gives the same samples, with events.

    Args:
        false_alarms: As for `Detector`.
        baseline: What is normal: a count of the first samples, or an array of samples shaped
            (channels, time). A DataFrame's columns are matched by name. By default it is the first
            2,048, and is renewed while all is quiet.
        merge: The longest pause within one event, in the source's samples. By default it is a
            quarter of the event so far, from 64 to 4,096 samples.
        settle: After so many of the source's samples, a change is reported and becomes the
            baseline. By default that is 2²², or never if a baseline is given.
    """

    def __init__(
        self,
        false_alarms: float | str = FALSE_ALARMS,
        *,
        baseline: int | ArrayLike | None = None,
        merge: int | None = None,
        settle: int | None = None,
    ) -> None:
        super().__init__(false_alarms, merge, settle)
        self._normal = _as_baseline(baseline) if np.ndim(baseline) else None  # type: ignore[arg-type]
        length = baseline if self._normal is None else self._normal.shape[1]
        self._length = None if length is None else require_count("baseline", length, FEWEST)
        self._search: LayeredSearch | None = None
        self._names = [str(name) for name in getattr(baseline, "columns", ())]
        self._dropouts, self._has_checked = Dropouts(), False

    def _suits(self, chunk: Chunk) -> bool:
        is_real = not np.iscomplexobj(chunk.samples)
        if self._length and not is_real:
            raise WiringError("a baseline is for real channels, and these samples are I/Q")
        return is_real

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self._dropouts.remember(chunk.events)
        return super().work(chunk)

    def _shares_the_rest(self, chunk: Chunk) -> bool:
        return chunk.channels > 1

    def _prepare(self, part: Chunk) -> tuple[list[Event], Callable[[], list[Event]]]:
        if self._end:
            check_same_stream(part.samples, (self._end.channels, 1))
        is_new = self._clock.follow(part) and not self._length
        events = self._finish() if is_new else []
        if is_new or not self._search:
            self._search = self._fresh(part)
            if self._normal is not None:
                self._search.update(self._normal_for(part), -(1 << 62))
        self._end = part.ending()
        return events, lambda: self._take(part)

    def _fresh(self, chunk: Chunk) -> LayeredSearch:
        false_alarms, merge, settle = self._settings_for(chunk)
        return LayeredSearch(chunk.channels, Settings(false_alarms, self._length, merge, settle))

    def _normal_for(self, chunk: Chunk) -> Array:
        assert self._normal is not None
        if self._names and chunk.stream.names:
            if absent := [name for name in chunk.stream.names if name not in self._names]:
                raise WiringError(f"the baseline has no column {absent[0]!r}")
            places = {name: row for row, name in enumerate(self._names)}
            return self._normal[[places[name] for name in chunk.stream.names]]
        if len(self._normal) not in (1, chunk.channels):
            raise WiringError(
                f"the baseline has {len(self._normal):,} channels, and the stream has "
                f"{chunk.channels:,}: shape it (channels, time)"
            )
        return np.broadcast_to(self._normal, (chunk.channels, self._normal.shape[1]))

    def _take(self, part: Chunk) -> list[Event]:
        assert self._search
        skipped = self._run_in(part)
        changes = self._search.update(part.samples[:, skipped:], part.start + skipped)
        if self._search.first.has_opened and not self._has_checked:
            self._has_checked = True
            if len(rows := self._search.first.unwatched):
                logger.warning(
                    "%s channel(s), such as %s, had too few valid samples for a baseline: each "
                    "takes the first that it has as normal",
                    len(rows), part.stream.names[rows[0]] if part.stream.names else rows[0],
                )  # fmt: skip
        return self._events(changes)

    def _finish(self, is_last: bool = False) -> list[Event]:
        if not self._search:
            return []
        changes = self._search.finish()
        if is_last and not self._search.first.has_opened and not self.stopping.is_set():
            logger.warning("the samples ended before a baseline was complete, so none was tested")
        is_stopped = self.stopping.is_set()
        return self._events(
            [
                each._replace(is_cut_short=is_last and (each.is_cut_short or is_stopped))
                for each in changes
            ]
        )

    def _events(self, changes: list[Change]) -> list[Event]:
        # A stuck input is a fault, which `Health` reports when it is sure.
        events = ((each, self._event(each)) for each in changes)
        return [
            event
            for change, event in events
            if not change.is_stuck or not (change.is_onset or self._dropouts.cover(event))
        ]

    def _event(self, change: Change) -> Event:
        finding = change.finding
        event = self._stamped(change.is_onset, change.channel, change.start, change.stop)
        size = finding.mean - finding.usual_mean if finding.test == MEAN else finding.divergence
        if finding.test == SPREAD:
            growth = (finding.deviation + 1e-300) / (finding.usual_deviation + 1e-300)
            size = min(max(20 * math.log10(growth), -_MOST_DECIBELS), _MOST_DECIBELS)
        event["trigger"], event["change"] = TESTS[finding.test], _rounded(size, 4)
        event["score"], event["divergence"] = round(finding.score, 1), round(finding.divergence, 4)
        event["mean"] = [_rounded(each, 12) for each in (finding.usual_mean, finding.mean)]
        event["deviation"] = [
            _rounded(each, 4) for each in (finding.usual_deviation, finding.deviation)
        ]
        event["summary"] = words.summary(finding, event.get("name", f"Channel {change.channel}"))
        if change.is_lasting:
            event["lasting"] = True
        if change.is_cut_short:
            event["unfinished"] = True
        event["id"] = self._identity(change.channel, change.start)
        return event

    def state(self) -> State:
        search = self._search and self._search.state()
        return super().state() | {"search": search, "dropouts": self._dropouts.state()}

    def _restore(self, state: State) -> None:
        self._dropouts.restore(state["dropouts"])
        self._search = state["end"] and self._fresh(state["end"])
        if self._search:
            self._search.restore(state["search"])


def _as_baseline(baseline: ArrayLike) -> Array:
    samples = np.atleast_2d(as_samples(baseline))
    if samples.dtype.kind == "c":
        raise ParameterError("a baseline is for real channels, and this one is I/Q")
    if samples.shape[1] < FEWEST <= len(samples):
        raise ParameterError(f"a baseline is shaped (channels, time), not {samples.shape}")
    if samples.shape[1] >= FEWEST and (np.isfinite(samples).sum(axis=1) < FEWEST).any():
        raise ParameterError(f"each channel of a baseline needs at least {FEWEST} valid samples")
    return samples.copy()


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
