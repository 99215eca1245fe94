"""The statistics block."""

from collections.abc import Iterator

import numpy as np

from renyiflow.devices import Device, placed, require_device
from renyiflow.errors import ParameterError
from renyiflow.estimators.grouping import Grouper
from renyiflow.estimators.monitoring.frames import FrameStatistics, frame_statistics, require_frame
from renyiflow.estimators.samples import axes_of
from renyiflow.flowgraphs import Block, Chunk, Tag
from renyiflow.flowgraphs.decimation import Decimation

NAMES = FrameStatistics._fields


class Statistics(Block):
    """Level, entropy, shape, spectrum and offset of each channel, once a frame.

    The output has all the channels' levels, then all their entropies, and so on, and is on the
    host. `FrameStatistics(*np.split(chunk.samples, 5))` names them.

    Args:
        frame: Samples of a channel in each reading: a multiple of 16, from 32.
        only: The name of one statistic, to give that alone.
    """

    def __init__(
        self, frame: int = 256, *, only: str | None = None, device: Device = "cpu"
    ) -> None:
        if only not in (None, *NAMES):
            raise ParameterError(f"a statistic is one of {', '.join(NAMES)}, not {only!r}")
        self._frame, self._only, self._device = require_frame(frame), only, require_device(device)
        self._grouper, self._decimation = Grouper(frame, filler=np.nan), Decimation(frame)
        self._has_begun = False

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        samples, self._device = placed(chunk.samples, self._device)
        count = self._grouper.groups_in(chunk.start, chunk.length)
        readings = np.empty((len(NAMES), chunk.channels, count))
        for first, run in self._grouper.take(samples, chunk.start):
            readings[..., first : first + run.shape[1] // self._frame] = frame_statistics(
                run, self._frame
            )
        if self._only:
            yield self._decimation.output(chunk, readings[NAMES.index(self._only)], self._only)
            return
        if not self._has_begun:
            frames = {"length": self._frame, "axes": axes_of(samples.dtype)}
            chunk = chunk.with_samples(
                samples, tags=(Tag(chunk.start, "frames", frames), *chunk.tags)
            )
            self._has_begun = True
        rows = readings.reshape(len(NAMES) * chunk.channels, count)
        yield self._decimation.output(chunk, rows, "statistics", centres=chunk.centres)
