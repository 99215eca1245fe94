"""All that the page shows of a run, gathered as its chunks go by."""

import time
from typing import Any

import numpy as np

from renyiflow.dsp.framing import Grouper
from renyiflow.flowgraphs import Chunk
from renyiflow.flowgraphs.clock import CLOCK_KEYS
from renyiflow.formats.recording import Recording
from renyiflow.numerics.samples import Array
from renyiflow.viewer.closeup import Closeup
from renyiflow.viewer.journal import Journal
from renyiflow.viewer.pictures import Pyramid, Slices, Window
from renyiflow.viewer.spectra import band_of_bins, decibels, power_of_two
from renyiflow.viewer.timeline import NOMINAL_RATE, Timeline

_FINEST = 0.005  # seconds in a slice, unless one frame is longer
# A stream has stalled after so many seconds, and so many of its usual intervals between chunks.
_PATIENCE, _USUAL_WAITS = 2.0, 3
_LONGEST_RUN = 256  # of identical samples, from a slow sensor that works


class Scene:
    """The monitor's input gives the power. It gives the timeline too, or else the readings do."""

    def __init__(self, recording: Recording | None) -> None:
        self.timeline, self._power, self._entropy = Timeline(), Pyramid(), Pyramid()
        self.journal, self._closeup = Journal(self.timeline), None
        self.latest: Array = np.empty(0)  # each channel's entropy
        self.names: tuple[str, ...] = ()
        self.position, self.has_ended = 0, False
        self._inputs, self._is_iq = 0, True  # as far as they are known
        self._band: tuple[float, float] | None = None  # of all that has been seen
        self._arrived, self._intervals = time.monotonic(), [0.0] * 5
        self._last_samples: Array = np.empty((0, 1))
        self._varied, self._unvaried = (
            self._arrived,
            0,
        )  # when the input last did, and samples since
        self._frames: tuple[Grouper, int, int] | None = None  # their size, and a slice's count
        self._readings: tuple[Grouper, int] | None = None
        self._is_tapped = self._is_bank = False
        if recording:
            self.timeline.describe(recording)
            self._closeup = Closeup(recording, self.timeline)
            self._inputs, self._is_iq = recording.channels, recording.is_iq
            self.names = recording.names or ()
            for stretch in self.timeline.stretches[self.timeline.has_tuning :]:
                self._note_band(self._whole_band(stretch.first))

    @property
    def is_band(self) -> bool:
        """Whether the pictures are of frequency, and not of channels."""
        return self._inputs == 1 if self._inputs else self._is_bank

    @property
    def age(self) -> float:
        """Seconds since the last sample came or, before the first, since the start."""
        return time.monotonic() - self._arrived

    @property
    def stillness(self) -> float:
        """Seconds since any input last had a valid sample unlike the one before."""
        return time.monotonic() - self._varied if self._is_tapped else self.age

    def _note_variation(self, samples: Array) -> None:
        last = self._last_samples if len(self._last_samples) == len(samples) else samples[:, :1]
        # The end of a chunk nearly always settles it.
        if any((np.isfinite(some) & (some != last)).any() for some in (samples[:, -64:], samples)):
            self._varied, self._unvaried = time.monotonic(), 0
        else:
            self._unvaried += samples.shape[1]
        self._last_samples = samples[:, -1:].copy()

    def _whole_band(self, index: int) -> tuple[float, float]:
        if self.is_band:
            return self.timeline.band(index, self._is_iq)
        return 0, self._inputs or len(self.latest)

    def _note_band(self, band: tuple[float, float]) -> None:
        low, high = self._band or band
        self._band = min(low, band[0]), max(high, band[1])

    def _note_arrival(self, chunk: Chunk) -> None:
        self.timeline.follow(chunk)
        self._intervals = [*self._intervals[1:], self.age]
        self._arrived, self.position = time.monotonic(), chunk.stop * chunk.decimation

    def take_samples(self, chunk: Chunk) -> None:
        self._inputs, self._is_iq = chunk.channels, chunk.samples.dtype.kind == "c"
        self._is_tapped, self.names = True, chunk.stream.names or ()
        self._note_arrival(chunk)
        self._note_variation(chunk.on_host())
        if not self._frames:
            wanted = (chunk.rate or NOMINAL_RATE) * _FINEST
            size = power_of_two(2 * wanted, 64 if self.is_band else 1, 1024)
            together = max(round(wanted / size), 1)
            self._frames = Grouper(size * together, filler=np.nan), size, together
        grouper, size, together = self._frames
        for part in chunk.split(CLOCK_KEYS):
            if any(tag.key in CLOCK_KEYS for tag in part.tags):
                grouper.position = -1  # no slice may mix the two sides
            band = self._whole_band(part.start * part.decimation)
            for first, run in grouper.take(part.on_host(), part.start):
                levels = decibels(run, size, size, together)
                cells = band_of_bins(band, len(levels), self._is_iq) if self.is_band else band
                self._power.add(self._slices(part, size * together, first, cells, levels))
            self._note_band(band)

    def take_readings(self, chunk: Chunk) -> None:
        stream, self.latest = chunk.stream, np.array(chunk.on_host()[:, -1], float)
        if not self._is_tapped:
            self._is_bank = stream.bank_width == chunk.channels > 1
            self._is_iq, self.names = not stream.is_from_real, stream.names or ()
            self._note_arrival(chunk)
        if not self._readings:
            together = max(round((chunk.rate or NOMINAL_RATE / chunk.decimation) * _FINEST), 1)
            self._readings = Grouper(together, filler=np.nan), together
        (grouper, together), is_even = self._readings, chunk.channels % 2 == 0
        for part in chunk.split(CLOCK_KEYS):
            self._note_band(band := self._whole_band((part.start + 1) * part.decimation - 1))
            if self.is_band and self._is_iq and stream.centres is not None and is_even:
                band = band_of_bins(band, chunk.channels, True)
            for first, run in grouper.take(part.on_host(), part.start):
                groups = run.reshape(len(run), -1, together)
                with np.errstate(invalid="ignore"):
                    means = np.nansum(groups, axis=2) / np.isfinite(groups).sum(axis=2)
                self._entropy.add(self._slices(part, together, first, band, means))

    def _slices(
        self, part: Chunk, step: int, first: int, band: tuple[float, float], values: Array
    ) -> Slices:
        indices = (
            (part.start // step + first + np.arange(values.shape[1] + 1)) * step * part.decimation
        )
        near = (part.start + 1) * part.decimation - 1
        return Slices.of(self.timeline.seconds(indices - part.delay, near), band, values)

    def end(self) -> None:
        """A finished run that is resumed gets no chunk."""
        self.has_ended = True
        self.position = self.position or self.timeline.stop

    def picture(self, quantity: str, window: Window) -> Array:
        """Shaped (width, height), with the lowest frequency first."""
        closeup = self._closeup.picture(quantity, window) if self._closeup else None
        pyramid = self._power if quantity == "power" else self._entropy
        return pyramid.picture(window) if closeup is None else closeup

    @property
    def state(self) -> str:
        if self.has_ended:
            return "ended"
        if not self.position:
            return "waiting"
        patience = max(_PATIENCE, _USUAL_WAITS * float(np.median(self._intervals)))
        if self.age > patience:
            return "stalled"
        return "dead" if self.stillness > patience and self._unvaried > _LONGEST_RUN else "running"

    def status(self) -> dict[str, Any]:
        timeline = self.timeline
        status = {"state": self.state, "age": self.age, "position": self.position}
        status |= {"isLive": timeline.is_live, "stillness": self.stillness}
        status |= {"counts": dict(self.journal.counts), "events": self.journal.total}
        if not (timeline.stretches and self._band):
            return status
        first, last = timeline.stretches[0], timeline.stretches[-1]
        held = self._power.start if self._is_tapped else self._entropy.start
        return status | {
            "start": first.seconds if self._closeup or held is None else held,
            "stop": timeline.seconds(timeline.stop),
            "reached": timeline.seconds(self.position),
            "utc": last.utc and last.utc - last.seconds,
            "hasRate": timeline.has_rate,
            "hasTuning": timeline.has_tuning,
            "hasPower": self._is_tapped or bool(self._closeup),
            "isBand": self.is_band,
            "band": self._band,
            "tunedBand": self._whole_band(first.first if self._closeup else timeline.stop),
            "rate": last.rate,
            "isRecording": bool(self._closeup),
            "isSweeping": timeline.is_sweeping,
            "inputs": self._inputs,
            "channels": len(self.latest),
        }
