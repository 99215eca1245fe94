"""The scaler block."""

from collections.abc import Iterator

from renyiflow.devices import Device
from renyiflow.estimators.recipe import DEFAULT_FORGETTING
from renyiflow.estimators.scaling import RunningScale
from renyiflow.flowgraphs import Block, Chunk


class Scaler(Block):
    """y = (x − mean) / deviation, for each channel, over about the last 1/λ samples.

    Entropy behind it is free of level, and shows the shape of the distribution alone. For I/Q the
    unit variance is that of the complex value. Invalid samples come out as NaN. On a GPU, the
    output stays there.
    """

    def __init__(self, forgetting: float = DEFAULT_FORGETTING, *, device: Device = "cpu") -> None:
        self._scale = RunningScale(forgetting, device)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        # A changing gain hides the quantiser's lattice, so its step travels with the chunk.
        samples, step = self._scale.update(chunk.samples)
        yield chunk.with_samples(samples, step=step)
