"""Runs our blocks under GNU Radio's scheduler. Its vectors are our channels."""

import os
from typing import Any

import numpy as np
from gnuradio import gr
from numpy.typing import ArrayLike

from renyiflow.blocks import Collect, Divergence, Entropy, FileSource, Gate, Head, Monitor, Scaler
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.gnuradio.watching import BUFFERED, Watching, alive

_LONGEST_REFERENCE = 1 << 22  # samples that are read from a recording


class Hosted(gr.decim_block):  # type: ignore[misc]
    """Any block that gives one sample for every `every` that it takes. GNU Radio moves the tags."""

    def __init__(
        self, block: Block, given: type, made: type, channels: int = 1, every: int = 1
    ) -> None:
        signatures = ([dtype if channels == 1 else (dtype, channels)] for dtype in (given, made))
        gr.decim_block.__init__(self, f"renyiflow {block}", *signatures, every)
        self._block, self._every, self._position = block, every, 0
        alive.append(self)
        # The buffers on both sides are sized by this, and then `start` takes it back.
        self.set_output_multiple(max(BUFFERED // (channels * every), 1))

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
    return Hosted(Scaler(**settings), _sample_type(iq), _sample_type(iq), channels)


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
    return Hosted(block, _sample_type(iq), np.float32, channels, every)


def divergence(
    reference: ArrayLike | str | os.PathLike[str],
    iq: bool = True,
    channels: int = 1,
    every: int = 1,
    **settings: Any,
) -> Hosted:
    """`Divergence`, giving floats. The reference is an array, or the path of a recording."""
    if isinstance(reference, str | os.PathLike):
        (FileSource(reference) | Head(_LONGEST_REFERENCE) | (recorded := Collect())).run()
        reference = recorded.samples
    # A reference that does not suit would otherwise fail in the scheduler, which then hangs.
    trial = Divergence(reference, **settings)
    list(trial.work(Chunk(np.ones((channels, 1), _sample_type(iq)))))
    block = Divergence(reference, every=every, **settings)
    return Hosted(block, _sample_type(iq), np.float32, channels, every)


def monitor(
    iq: bool = True,
    channels: int = 1,
    rate: float | None = None,
    frequency: float | None = None,
    **settings: Any,
) -> Watching:
    """`Monitor`, which has only its events as output."""
    return Watching(lambda: Monitor(**settings), _sample_type(iq), channels, rate, frequency)


def gate(
    iq: bool = True,
    channels: int = 1,
    rate: float | None = None,
    frequency: float | None = None,
    margin: int = 0,
    **settings: Any,
) -> Watching:
    """`Gate(Monitor())`, which passes each signal with so many samples on either side."""

    def make() -> Block:
        return Gate(Monitor(**settings), before=margin, after=margin)

    return Watching(make, _sample_type(iq), channels, rate, frequency, has_output=True)


def _sample_type(iq: bool) -> type:
    return np.complex64 if iq else np.float32
