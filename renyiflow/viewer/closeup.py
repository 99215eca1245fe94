"""Pictures of a short part of a recording, worked out afresh at the resolution that suits it."""

import contextlib
import copy
import itertools
import math
from collections.abc import Iterator

import numpy as np

from renyiflow.detection.frames import FrameStatistics, frame_statistics
from renyiflow.dsp.filtering import FilterBank, low_pass, working_type
from renyiflow.formats.recording import Recording
from renyiflow.numerics.samples import Array
from renyiflow.viewer.pictures import Slices, Window
from renyiflow.viewer.spectra import band_of_bins, decibels, power_of_two
from renyiflow.viewer.timeline import Timeline

MOST_VALUES = 1 << 24  # over all channels. A wider view comes from the monitor's own pass
_PIECE = 1 << 20  # values at a time
_MOST_PIECES = 2000
_LEAST_FRAME, _READINGS = 32, 100  # samples in a reading of entropy, and readings across a picture
_ENTROPY = FrameStatistics._fields.index("entropy")


class Closeup:
    def __init__(self, recording: Recording, timeline: Timeline) -> None:
        self._recording, self._timeline = copy.copy(recording), timeline
        jumps = (each.first for each in timeline.stretches), (run.index for run in recording.runs)
        self._jumps = np.unique([recording.position_of(each) for each in itertools.chain(*jumps)])

    def picture(self, quantity: str, window: Window) -> Array | None:
        """None if the window is too wide."""
        recording, indices = self._recording, [self._timeline.index(each) for each in window[:2]]
        first, stop = recording.position_of(indices[0]), recording.position_of(indices[1] + 1)
        jumps = self._jumps[(self._jumps > first) & (self._jumps < stop)].tolist()
        if (stop - first) * recording.channels > MOST_VALUES or len(jumps) > _MOST_PIECES:
            return None
        picture, make = window.blank(), self._power if quantity == "power" else self._entropy
        for span in itertools.pairwise([first, *jumps, stop]):
            for slices in make(range(*span), max(indices[1] - indices[0], 1), window):
                window.draw(slices, picture)
        return picture

    def _zoom(self, window: Window) -> float:
        """How many times the band is wider than the window."""
        low, high = self._timeline.band(0, self._recording.is_iq)
        return (high - low) / (window.high - window.low) if self._recording.channels == 1 else 0.0

    def _power(self, span: range, shown: int, window: Window) -> Iterator[Slices]:
        # Frames of this size make cells that are about as wide as they are tall.
        across = max(shown // window.width, 1)
        size = power_of_two(
            1.4 * math.sqrt(across * window.height * self._zoom(window)), 16, 1 << 14
        )
        size = size if self._recording.channels == 1 else across
        hop = min(across, max(size // 2, 1))
        together = across // hop
        for samples, edges, band in self._pieces(span, hop * together, size - hop):
            levels = decibels(samples, size, hop, together)
            is_band = self._recording.channels == 1
            yield Slices.of(
                edges,
                band_of_bins(band, len(levels), self._recording.is_iq) if is_band else band,
                levels,
            )

    def _entropy(self, span: range, shown: int, window: Window) -> Iterator[Slices]:
        most = min(shown / (_LEAST_FRAME * _READINGS), self._zoom(window) * min(window.height, 64))
        channels, axes = power_of_two(most, 1, 1024), 1 + self._recording.is_iq
        phases = channels * 2 // axes if channels > 1 else 1
        frame = max(shown // (phases * window.width) // 16 * 16, _LEAST_FRAME)
        bank = FilterBank(channels, axes, low_pass(phases)) if channels > 1 else None
        for samples, edges, band in self._pieces(
            span, phases * frame, bank.polyphase.lead if bank else 0
        ):
            if bank:
                cut = np.empty((channels, (len(edges) - 1) * frame), working_type(samples, True))
                bank.apply(samples, 0, cut, 0)
                samples, band = cut, band if bank.is_real else band_of_bins(band, channels, True)
            yield Slices.of(edges, band, frame_statistics(samples, frame)[_ENTROPY])

    def _pieces(
        self, span: range, step: int, extra: int
    ) -> Iterator[tuple[Array, Array, tuple[float, float]]]:
        """Whole steps of samples with `extra` around them, their edges in seconds, and the band."""
        recording = self._recording
        length = max(_PIECE // recording.channels // step, 1) * step
        for first in span[::length]:
            steps, index = -(-min(length, span.stop - first) // step), recording.index_of(first)
            edges = (index + step * np.arange(steps + 1)).clip(max=index + span.stop - first)
            is_band = recording.channels == 1
            band = (
                self._timeline.band(index, recording.is_iq) if is_band else (0, recording.channels)
            )
            yield (
                self._read(first - extra // 2, steps * step + extra),
                self._timeline.seconds(edges, index),
                band,
            )

    def _read(self, first: int, count: int) -> Array:
        """Mirrored beyond the recording's ends, where zeros would look like a click."""
        before = max(-first, 0)
        with contextlib.closing(self._recording.read(first + before, count - before)) as reading:
            samples = np.asarray(next(reading))
        return np.pad(samples, ((0, 0), (before, count - before - samples.shape[1])), "reflect")
