"""The scaler block."""

from collections.abc import Iterator
from typing import ClassVar

from renyiflow.blocks.processing.entropy import Entropy
from renyiflow.devices import Device
from renyiflow.dsp.scaling import RunningScale
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.flowgraphs.contract import Node
from renyiflow.numerics.samples import as_samples
from renyiflow.rules import DEFAULT_FORGETTING


class Scaler(Block):
    """y = (x − mean) / deviation, for each channel, over about the last 1/λ samples.

    Entropy behind it is free of level, and shows the shape of the distribution alone. For I/Q the
    unit variance is that of the complex value. Both are renewed after every 32 samples, so the
    first 32 come out as 0. Invalid samples come out as NaN. On a GPU, the output stays there.
    A deviation under half a quantiser step counts as half a step.

    Takes real or I/Q samples, and gives as many floating-point ones, of the same kind.
    """

    _only_reads = True
    state_fields: ClassVar = {"scale": "_scale"}

    def __init__(self, forgetting: float = DEFAULT_FORGETTING, *, device: Device = "cpu") -> None:
        self._scale = RunningScale(forgetting, device)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        stream = chunk.stream.replace(floors=None) if chunk.stream.floors else chunk.stream
        yield chunk.replace(samples=self._scale.update(chunk.samples), stream=stream)

    def _work_with(self, following: Node, chunk: Chunk) -> Chunk | None:
        # A subclass may do other work.
        if type(self) is not Scaler or type(following) is not Entropy or not chunk.length:
            return None
        chunk = chunk.replace(samples=as_samples(chunk.samples, may_stay_on_gpu=True))
        stage = self._scale.stage_for(chunk.samples)
        return following._work_behind(stage, chunk) if stage else None
