"""The forms in which the fused kernel is compiled."""

from typing import NamedTuple

from renyiflow.gpu import card, layout
from renyiflow.numerics.divergence_rules import STRIDE
from renyiflow.numerics.groups import CYCLE
from renyiflow.numerics.lanes import GROUP

MIRROR = 2 * GROUP  # points after a ring, which copy its start
_MOST_SHARED = 40_000  # bytes of history in a block. Every card allows 48 KiB, with the lags


class Variant(NamedTuple):
    """What the compiler is told, so that it can unroll the sums and leave out the rest."""

    axes: int
    is_wide: bool = False  # whether points are float64
    is_scaled: bool = False  # whether a scaler comes first, or alone
    slots: int = 0  # groups in the estimator's ring, if there is an estimator
    window: int = 1
    thinning: int = 1
    is_literal: bool = False
    is_tracked: bool = False
    dimensions: int = 1  # two for mutual information, which reads a row of each stream
    reference_size: int = 0  # its points, for a divergence

    @property
    def ring(self) -> int:
        return self.slots * GROUP

    @property
    def team(self) -> int:
        """The threads that share a row. Fewer do less work, if a warp's histories still fit."""
        return 8 if self.shared_bytes(8) <= _MOST_SHARED and not self.is_wide else 16

    def shared_bytes(self, team: int) -> int:
        """Of the histories of a warp's teams."""
        return (
            card.NARROW
            // team
            * self.dimensions
            * self.axes
            * self.row_length
            * (8 if self.is_wide else 4)
        )

    @property
    def row_length(self) -> int:
        """The points on each axis of a channel: the ring, its mirror and a part-filled group."""
        return self.ring + MIRROR * bool(self.ring) + GROUP


def source(variant: Variant, is_split: bool) -> str:
    stages = variant.is_scaled + bool(variant.slots)
    constants = {name.upper(): value for name, value in variant._asdict().items()}
    constants |= {"RING": variant.ring, "MIRROR": MIRROR, "CYCLE": CYCLE, "STRIDE": STRIDE}
    constants |= {"STAGES": stages, "LAST": stages - 1, "TEAM": variant.team}
    constants |= {"IS_SHARED": variant.shared_bytes(variant.team) <= _MOST_SHARED}
    files = "stages.cuh", "divergences.cuh", "row.cuh", "splitting.cu" if is_split else "advance.cu"
    return card.assemble(variant.is_wide, layout.DECLARATION, files, **constants)
