"""The density block."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.errors import require_count
from renyiflow.estimators.density import RunningDensity
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.decimation import Decimation
from renyiflow.flowgraphs.ends import CHUNK_SAMPLES
from renyiflow.rules import DEFAULT_FORGETTING


class Density(Block):
    """The running density at some points, read after every so many samples.

    Each point is an output channel, and those of one input channel lie together.

        Density(levels, sigma=0.1) | PlotSink("density.png", levels=levels)

    Takes real or I/Q samples, and gives real densities, at a lower rate.
    """

    state_fields: ClassVar = {"estimator": "estimator", "decimation": "_decimation"}

    def __init__(
        self,
        points: ArrayLike,
        sigma: float,
        forgetting: float = DEFAULT_FORGETTING,
        *,
        every: int = 1000,
    ) -> None:
        self.estimator = RunningDensity(sigma, forgetting)
        self._points = np.ravel(points)
        require_count("the number of points", self.estimator.at(self._points).size)
        self._decimation = Decimation(every)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        rows = chunk.channels * len(self._points)
        # The output can be far larger than the input, so it goes out in parts.
        most = max(1, CHUNK_SAMPLES // rows) * self._decimation.every
        for first in range(0, chunk.length, most):
            part = chunk.part(first, first + most)
            ends = np.arange(1, part.length + 1)[self._decimation.kept(part)]
            *groups, rest = np.split(part.on_host(), ends, axis=1)
            readings = np.empty((len(groups), rows))
            for reading, group in zip(readings, groups, strict=True):
                self.estimator.update(group)
                reading[:] = self.estimator.at(self._points).ravel()
            self.estimator.update(rest)
            stream = part.stream.mixed(rows)
            yield self._decimation.output(part, readings.T, stream, quantity="density", floors=())
