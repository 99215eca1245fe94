"""Brings samples to the kernels a batch at a time, and readings back.

Samples that are already on the device are read where they lie. Those on the host go round a ring
of pinned buffers, so that one batch is copied up while another is computed and a third comes down.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from renyiflow.gpu.card import DeviceArray
from renyiflow.numerics.threads import get_threads, run_jobs

DEVICE_BATCH, HOST_BATCH = 1 << 27, 1 << 22  # samples over all channels; they bound the scratch
SHORTEST_BATCH = 64
_RING = 3
_COPIED_TOGETHER = 1 << 18  # samples that are worth a thread


def batch_length(samples: Any) -> int:
    most = HOST_BATCH if isinstance(samples, np.ndarray) else DEVICE_BATCH
    return max(most // len(samples), SHORTEST_BATCH)


def _copy(source: Any, target: Any) -> None:
    """On several threads, because one cannot copy as fast as the bus."""
    count = min(get_threads(), -(-target.size // _COPIED_TOGETHER))
    axis = int(len(target) < count)
    parts = (np.array_split(each, count, axis) for each in (target, source))
    run_jobs(lambda pair: np.copyto(pair[0], pair[1], "unsafe"), list(zip(*parts, strict=True)))


class _Staging:
    """A pinned buffer and its twin on the device."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self._size = cupy, 0

    def shaped(self, shape: tuple[int, int], dtype: np.dtype[Any]) -> tuple[Any, DeviceArray]:
        size = shape[0] * shape[1] * dtype.itemsize
        if size > self._size:
            self._host = np.frombuffer(self._cupy.cuda.alloc_pinned_memory(size), np.uint8, size)
            self._device, self._size = self._cupy.empty(size, np.uint8), size
            # The pool may hand out memory that queued kernels still use. Only their stream knows.
            self._cupy.cuda.get_current_stream().synchronize()
        return self._host[:size].view(dtype).reshape(shape), self._device[:size].view(
            dtype
        ).reshape(shape)


@dataclasses.dataclass
class _Slot:
    up: _Staging
    down: _Staging
    passed: Any  # an event, recorded after each step of this slot's batch
    fetch: tuple[Any, Any] | None = None  # readings on their way, and where they belong

    def settle(self) -> None:
        self.passed.synchronize()
        if self.fetch:
            _copy(*self.fetch)
            self.fetch = None


class Feeder:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._up, self._down = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
        self._ring = [
            _Slot(_Staging(cupy), _Staging(cupy), cupy.cuda.Event(disable_timing=True))
            for _ in range(_RING)
        ]

    def batches(self, samples: Any, dtype: np.dtype[Any]) -> Iterator[tuple[range, DeviceArray]]:
        """The times of each batch in turn, and its samples on the device, as `dtype`."""
        on_host, length, width = (
            isinstance(samples, np.ndarray),
            samples.shape[1],
            batch_length(samples),
        )
        computing = self._cupy.cuda.get_current_stream()
        for start in range(0, length, width):
            part = samples[:, start : start + width]
            if on_host:
                # Small integers cross as they are.
                is_small = part.itemsize < dtype.itemsize
                part = self._upload(
                    part, part.dtype.newbyteorder("=") if is_small else dtype, computing
                )
            yield range(start, start + part.shape[1]), part.astype(dtype, copy=False)
            if on_host:
                self._leave_slot(computing)

    def _upload(self, part: Any, dtype: np.dtype[Any], computing: Any) -> DeviceArray:
        slot = self._ring[0]
        slot.settle()
        pinned, device = slot.up.shaped(part.shape, dtype)
        _copy(part, pinned)
        device.set(pinned, stream=self._up)
        computing.wait_event(self._up.record(slot.passed))
        return device

    def readings_for(self, target: Any) -> DeviceArray:
        """Where this batch's kernels should write what belongs in `target`, on the host."""
        slot = self._ring[0]
        pinned, self._readings = slot.down.shaped(target.shape, np.dtype(np.float32))
        slot.fetch = pinned, target
        return self._readings

    def _leave_slot(self, computing: Any) -> None:
        slot = self._ring.pop(0)
        self._ring.append(slot)
        computing.record(slot.passed)
        if slot.fetch:
            self._down.wait_event(slot.passed)
            self._readings.get(stream=self._down, out=slot.fetch[0], blocking=False)
            self._down.record(slot.passed)

    def finish(self) -> None:
        """Wait for the readings that are still on their way to the host, and for uploads."""
        self._up.synchronize()  # or the pool could hand out a pinned buffer that is being read
        for slot in self._ring:
            if slot.fetch:
                slot.settle()
