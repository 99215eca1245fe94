"""Cuts a stream into whole groups of samples, however it arrives."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from renyiflow.devices import is_on_gpu, namespace, to_gpu, to_host
from renyiflow.numerics.ordering import row_major
from renyiflow.numerics.samples import Array, axes_of, check_same_stream
from renyiflow.state import State, Stateful


class Grouper(Stateful):
    """Groups of `size` are counted from index 0, and each comes with `lead` samples before it.

    Samples before the stream, and before a jump in its index, are taken to be `filler`.
    """

    state_fields: ClassVar = {"held": "_held", "position": "position"}

    def __init__(self, size: int, lead: int = 0, filler: float = 0.0) -> None:
        self._size, self._lead, self._filler = size, lead, filler
        self._held: list[Array] = []
        self.position = 0

    def take(self, samples: Array, start: int) -> Iterator[tuple[int, Array]]:
        """Yield runs of a lead and whole groups, each with how many groups came before it here.

        Long runs are views of the (channels, time) samples: only the seam is copied.
        """
        size, lead, arrays = self._size, self._lead, namespace(samples)
        held, length = lead + start % size, samples.shape[1]
        if arrays is np and samples.flags.f_contiguous:
            samples = row_major(samples)  # once, and not for each tile
        if self._held:
            check_same_stream(samples, (len(self._held[0]), axes_of(self._held[0].dtype)))
        if start != self.position or not self._held:
            dtype = np.result_type(samples.dtype, np.float32)
            self._held = [arrays.full((len(samples), held), self._filler, dtype)]
        elif is_on_gpu(samples) and not is_on_gpu(self._held[0]):
            self._held = [to_gpu(self._held[0])]  # restored from a checkpoint
        self.position = start + length
        groups = (held - lead + length) // size
        if not groups:
            self._held += [samples.copy()] * bool(length)
            return
        seam = min(groups, -(-held // size))  # the groups that need what was held
        if seam:
            run = arrays.concatenate([*self._held, samples[:, : lead + seam * size - held]], 1)
            yield 0, run
        if groups > seam:
            yield seam, samples[:, seam * size - held : lead + groups * size - held]
        used = groups * size - held
        self._held = [run[:, groups * size :], samples[:, used + lead :].copy()] if used < 0 else []
        self._held = self._held or [samples[:, used:].copy()]

    def groups_in(self, start: int, length: int) -> int:
        return (start + length) // self._size - start // self._size

    def state(self) -> State:
        held = [np.hstack([to_host(each) for each in self._held])] if self._held else []
        return super().state() | {"held": held}
