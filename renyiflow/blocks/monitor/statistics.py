"""The statistics block."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from renyiflow.detection.frames import FrameStatistics, frame_statistics, require_frame
from renyiflow.devices import Device, require_device
from renyiflow.dsp.framing import Grouper
from renyiflow.errors import ParameterError
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.decimation import Decimation
from renyiflow.flowgraphs.stream import Frames
from renyiflow.gpu.placement import Work, placed

NAMES = FrameStatistics._fields


class Statistics(Block):
    """Level, entropy, shape, spectrum and offset of each channel, once a frame.

    The output has all the channels' levels, then all their entropies, and so on, and is on the
    host. `FrameStatistics(*np.split(chunk.samples, 5))` names them.

    Takes real or I/Q samples, and gives five real readings a frame for each channel.

    Args:
        frame: Samples of a channel in each reading: a multiple of 16, from 32.
        only: The name of one statistic, to give that alone.
    """

    _only_reads = True
    state_fields: ClassVar = {"grouper": "_grouper", "decimation": "_decimation"}

    def __init__(
        self, frame: int = 256, *, only: str | None = None, device: Device = "cpu"
    ) -> None:
        if only not in (None, *NAMES):
            raise ParameterError(f"a statistic is one of {', '.join(NAMES)}, not {only!r}")
        self._frame, self._only, self._device = require_frame(frame), only, require_device(device)
        self._grouper, self._decimation = Grouper(frame, filler=np.nan), Decimation(frame)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        samples, self._device = placed(chunk.samples, self._device, Work(4, needs_fft=True))
        count = self._grouper.groups_in(chunk.start, chunk.length)
        readings = np.empty((len(NAMES), chunk.channels, count))
        for first, run in self._grouper.take(samples, chunk.start):
            readings[..., first : first + run.shape[1] // self._frame] = frame_statistics(
                run, self._frame
            )
        if self._only:
            rows = readings[NAMES.index(self._only)]
            yield self._decimation.output(chunk, rows, quantity=self._only, floors=())
            return
        statistics, channels = np.divmod(np.arange(len(NAMES) * chunk.channels), chunk.channels)
        yield self._decimation.output(
            chunk,
            readings.reshape(len(channels), count),
            chunk.stream.select(channels),
            quantity="statistics",
            frames=Frames(self._frame, samples.dtype.kind == "c", statistics),
        )
