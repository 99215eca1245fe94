"""What the default estimator remembers, whichever device runs it."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from renyiflow.errors import CheckpointError
from renyiflow.numerics import groups
from renyiflow.numerics.group_rules import Overlap, Scale, Settings
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import Array
from renyiflow.state import State, fill_by_name

_ALIKE = 2e-7  # relative, between states that lead to the same readings


@dataclasses.dataclass
class Memory:
    """Each array has a row for each channel.

    The history is a ring of groups, which is allocated as it fills. After the last comes a copy of
    the first, so that any 32 samples in a row can be loaded at once.
    """

    sums: ClassVar[Any] = Overlap  # the record that `overlaps` holds

    history: Array  # (channels, dimensions · axes, samples)
    slot: Array  # the group in it that is being filled
    seen: Array  # valid samples
    skipped: Array
    scales: Array  # (channels, dimensions, fields)
    widths: Array  # (channels, dimensions), of the kernel
    overlaps: Array
    latest: Array  # reading

    @classmethod
    def fresh(cls, channels: int, axes: int, dimensions: int, real: np.dtype[np.floating]) -> Self:
        return cls(
            np.zeros((channels, dimensions * axes, GROUP), real),
            slot=np.zeros(channels, np.int64),
            seen=np.zeros(channels, np.int64),
            skipped=np.zeros(channels, np.int64),
            scales=groups.fresh_records(Scale, channels, dimensions),
            widths=np.zeros((channels, dimensions)),
            overlaps=groups.fresh_records(cls.sums, channels),
            latest=np.full(channels, np.nan),
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The stream's channels, the axes of each dimension, and its dimensions."""
        channels, dimensions = self.widths.shape
        return channels, self.history.shape[1] // dimensions, dimensions

    def make_room(self, samples: int, slots: int, real: np.dtype[np.floating]) -> None:
        """For so many more samples of this type, in a ring of so many slots."""
        held, real = self.history.shape[2] // GROUP, np.promote_types(real, self.history.dtype)
        wanted = held if held > slots else int(self.slot.max()) + samples // GROUP + 2
        if wanted > held or real != self.history.dtype:
            wanted = max(wanted, 2 * held if wanted > held else held)
            size = GROUP * (wanted if 2 * wanted <= slots else slots + 1)
            grown = np.zeros((*self.history.shape[:2], size), real)
            grown[..., : held * GROUP] = self.history
            self.history = grown

    def row(self, number: int) -> Self:
        """A view of one channel."""
        return type(self)(*(array[number : number + 1] for array in vars(self).values()))

    def _by_name(self) -> dict[str, Array]:
        arrays = dict(vars(self))
        scales = groups.by_name(Scale, arrays.pop("scales"))
        overlaps = groups.by_name(self.sums, arrays.pop("overlaps"))
        arrays |= {f"scale_{name}": field for name, field in scales.items()}
        return arrays | {f"overlap_{name}": field for name, field in overlaps.items()}

    def state(self) -> State:
        return {name: array.copy() for name, array in self._by_name().items()}

    @classmethod
    def restored(cls, state: State) -> Self:
        (channels, rows, size), dimensions = state["history"].shape, state["widths"].shape[1]
        real = np.dtype("f8" if state["history"].itemsize == 8 else "f4")
        memory = cls.fresh(channels, min(rows // dimensions, 2), dimensions, real)
        memory.history = np.zeros((*memory.history.shape[:2], max(size // GROUP, 1) * GROUP), real)
        fill_by_name("forgetting estimator", memory._by_name(), state)
        return memory

    def check(self, slots: int, settings: Settings) -> None:
        """That a restored state suits a ring of so many slots. Kernels check no bounds."""
        named, held = self._by_name(), self.history.shape[2] // GROUP
        ages, slot = named["scale_age"], self.slot
        is_inside = (slot >= 0) & (slot < min(held, slots)) & (self.seen >= 0)
        stored = slots - 1 if held > slots else slot[:, None]
        if held > slots + 1 or not (is_inside.all() and ((ages >= 0) & (ages <= stored)).all()):
            raise CheckpointError("the stored history is from an estimator with other settings")
        for name, weight in (
            ("scale_groups", settings.group_weight),
            ("overlap_groups", settings.pair_weight),
            ("overlap_samples", 1 - settings.keep),
        ):
            if name in named:
                named[name].clip(0, 1.001 / max(weight, 1e-300), out=named[name])

    def is_like(self, other: Self, slots: int) -> bool:
        """Whether the two lead to the same readings, to about 1e-6 nats."""
        ours, theirs = self._by_name(), other._by_name()
        deviation = ours["scale_deviation"]
        units = {"scale_mean_x": deviation, "scale_mean_y": deviation, "latest": np.array(5)}
        for name in ours.keys() - {"history", "slot", "skipped"}:
            one, two = ours[name], theirs[name]
            tolerance = 0 if name == "seen" else _ALIKE * units.get(name, np.abs(one))
            if not ((np.abs(one - two) <= tolerance) | (np.isnan(one) & np.isnan(two))).all():
                return False
        return np.array_equal(self._recent(slots), other._recent(slots))

    def _recent(self, slots: int) -> Array:
        """The history that can still be reached, oldest first."""
        ring = np.zeros((*self.history.shape[:2], slots * GROUP), self.history.dtype)
        ring[..., : self.history.shape[2]] = self.history[..., : slots * GROUP]
        ends = GROUP * self.slot + self.seen % GROUP
        places = (ends[:, None] + np.arange((1 - slots) * GROUP, 0)) % (slots * GROUP)
        return np.take_along_axis(ring, places[:, None], axis=2)
