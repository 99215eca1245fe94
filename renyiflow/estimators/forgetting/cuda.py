"""Runs the forgetting recursion on a GPU, and converts its memory to the card's form and back."""

from typing import Any

import numpy as np

from renyiflow.estimators.forgetting import guarded
from renyiflow.estimators.forgetting.literal import config as literal
from renyiflow.estimators.forgetting.memory import Memory
from renyiflow.estimators.forgetting.reference import SIZES
from renyiflow.gpu import layout
from renyiflow.gpu.stage import Stage
from renyiflow.gpu.variants import MIRROR, Variant
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import Array


class CudaEngine:
    stage: Stage

    def __init__(self, memory: Memory | literal.Memory) -> None:
        self._skipped_before = memory.skipped

    @property
    def skipped(self) -> Array:
        return self._skipped_before + self.stage.skipped

    def export(self) -> Memory | literal.Memory:
        raise NotImplementedError

    def advance(
        self, samples: Array, steps: Array | None, keep: slice, scaler: Stage | None = None
    ) -> Any:
        return self.stage.estimate(samples, steps, range(samples.shape[-1])[keep], scaler)


class GuardedEngine(CudaEngine):
    def __init__(self, config: guarded.Config, memory: Memory) -> None:
        super().__init__(memory)
        shape, plan = memory.shape, config.plan(memory.shape)
        variant = Variant(
            shape[1],
            slots=plan.slots,
            window=plan.table.shape[1],
            thinning=plan.thinning,
            dimensions=shape[2],
            reference_size=SIZES[shape[1]] if config.reference else 0,
        )
        memory.make_room(variant.ring, plan.slots, memory.history.dtype)
        records = np.zeros(shape[0], layout.RECORD.dtype)
        layout.fill(records, seen=memory.seen, head=memory.slot * GROUP, reading=memory.latest)
        self._dimensions, self._sums = shape[2], memory.overlaps.shape[1]
        records["scale"][:, : shape[2]], records["width"][:, : shape[2]] = (
            memory.scales,
            memory.widths,
        )
        records["overlap"][:, : self._sums] = memory.overlaps
        points = _mirrored(memory.history[..., : variant.ring])
        lead, self._kind = config.lead_on_gpu(shape), config.memory
        reference = config.reference
        references = (
            (reference.points, np.c_[reference.widths, reference.logs]) if reference else None
        )
        self.stage = Stage(
            variant,
            records,
            points,
            lambda size: config.settings(shape, size),
            lead,
            plan.table,
            references,
        )

    def export(self) -> Memory:
        records = self.stage.records
        return self._kind(
            self.stage.points[..., :-MIRROR].copy(),
            slot=records["head"].astype(np.int64) // GROUP,
            seen=records["seen"].astype(np.int64),
            skipped=self.skipped,
            latest=records["reading"].copy(),
            scales=records["scale"][:, : self._dimensions].copy(),
            widths=records["width"][:, : self._dimensions].copy(),
            overlaps=records["overlap"][:, : self._sums].copy(),
        )


class LiteralEngine(CudaEngine):
    def __init__(self, config: literal.Config, memory: literal.Memory) -> None:
        super().__init__(memory)
        (channels, axes, _), window = memory.shape, config.window
        slots = -(-window // GROUP) + 1
        variant = Variant(
            axes, slots=slots, window=window, is_literal=True, is_tracked=config.is_tracked
        )
        records = np.zeros(channels, layout.RECORD.dtype)
        reading = 0.0 - np.log(np.maximum(memory.potentials, np.finfo(float).tiny / 2))
        layout.fill(records, seen=memory.seen, head=window, reading=reading)
        layout.fill(records, variance=memory.variances[:, 0], potential=memory.potentials)
        points = _mirrored(np.pad(memory.history, ((0, 0), (0, 0), (0, variant.ring - window))))
        self._window, self._ring = window, variant.ring
        self.stage = Stage(variant, records, points, lambda _: config.settings(axes), config.lead)

    def export(self) -> literal.Memory:
        records = self.stage.records
        places = (
            records["head"].astype(int)[:, None, None] + np.arange(-self._window, 0)
        ) % self._ring
        return literal.Memory(
            history=np.take_along_axis(self.stage.points, places, axis=2),
            variances=records["variance"][:, None].copy(),
            potentials=records["potential"].copy(),
            seen=records["seen"].astype(np.int64),
            skipped=self.skipped,
        )


def _mirrored(ring: Array) -> Array:
    return np.concatenate([ring, ring[..., :MIRROR], np.zeros_like(ring[..., :GROUP])], axis=2)
