"""Runs our blocks under GNU Radio's scheduler. Its vectors are our channels."""

from typing import Any

import numpy as np
from gnuradio import gr

from renyiflow.blocks import Entropy, Scaler
from renyiflow.flowgraphs import Block, Chunk

# Samples, over all channels. GNU Radio's own 4,096 leave Python most of the time.
_BUFFERED = 1 << 17


class Hosted(gr.decim_block):  # type: ignore[misc]
    """Any block that gives one sample for every `every` that it takes. GNU Radio moves the tags."""

    def __init__(
        self, block: Block, given: type, made: type, channels: int = 1, every: int = 1
    ) -> None:
        signatures = ([dtype if channels == 1 else (dtype, channels)] for dtype in (given, made))
        gr.decim_block.__init__(self, f"renyiflow {block}", *signatures, every)
        self._block, self._every, self._position = block, every, 0
        # The buffers on both sides are sized by this, and then `start` takes it back.
        self.set_output_multiple(max(_BUFFERED // (channels * every), 1))

    def start(self) -> bool:
        self.set_output_multiple(1)
        return True

    def work(self, inputs: list[Any], outputs: list[Any]) -> int:
        count = len(outputs[0])
        # The buffers are only lent, and a block may keep what it is given.
        samples = inputs[0][: count * self._every].reshape(count * self._every, -1).T.copy()
        (result,) = self._block.work(Chunk(samples, start=self._position))
        outputs[0][:] = result.on_host().T.reshape(outputs[0].shape)
        self._position += samples.shape[1]
        return count


def scaler(iq: bool = True, channels: int = 1, **settings: Any) -> Hosted:
    """`Scaler`, on complex or float samples."""
    dtype = np.complex64 if iq else np.float32
    return Hosted(Scaler(**settings), dtype, dtype, channels)


def entropy(
    iq: bool = True, channels: int = 1, every: int = 1, scale: bool = False, **settings: Any
) -> Hosted:
    """`Entropy`, giving floats. `scale` puts a `Scaler` before it, in the same block."""
    block: Block = Entropy(every=every, **settings)
    if scale:
        block = (
            Scaler(**{name: settings[name] for name in settings.keys() & {"forgetting", "device"}})
            | block
        )
    return Hosted(block, np.complex64 if iq else np.float32, np.float32, channels, every)
