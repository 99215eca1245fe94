"""A rectangle of a spectrogram that holds more than noise, and what is measured in it."""

from typing import Any

import numpy as np

from renyiflow.detection.band.cells import BLANK, Floor, sum_excess
from renyiflow.numerics.compiler import called, kernel
from renyiflow.numerics.samples import Array

SLACK = 3  # frames, between edges that are one edge
_MAIN = 0.05  # of a box's power lies on either side of its main band

BOX = np.dtype(
    [
        ("first", "i8"), ("stop", "i8"), ("low", "i8"), ("high", "i8"),  # frames and bins
        ("begins", "f8"), ("ends", "f8"),  # in frames, between their centres
        ("centre", "f8"), ("width", "f8"),  # of its main band, in bins
        ("power", "f8"), ("excess", "f8"), ("score", "f8"),  # over all bins; a cell's; deviations
        # A stronger box whose power this one's follows, or −1, and whether it does so repeatedly
        ("cause", "i8"), ("is_keyed", "?"), ("is_aftermath", "?"),
        ("is_peak", "?"),  # it stands well above the bins on both sides, as no skirt or wing does
        ("stored", "i8"),  # where the energy of its bins begins, among all the boxes'
    ]
)  # fmt: skip


@called
def _overhang(cells: Array, scales: Array, box: Any, edge: int, way: int) -> float:
    """How many frames' worth of the signal lie in its outermost frame and the one beyond.

    A frame that the signal only partly fills has that share of the power of those further in.
    """
    inner = 0.0
    for frame in range(edge, edge - way * min(3, box.stop - box.first), -way):
        inner = max(
            inner, sum_excess(cells, frame, frame + 1, box.low, box.high)[0] * scales[frame]
        )
    share = 0.0
    for frame in edge, edge + way:
        if 0 <= frame < len(cells):
            power = sum_excess(cells, frame, frame + 1, box.low, box.high)[0] * scales[frame]
            share += min(max(power / inner, 0.0), 1.0) if inner > 0 else 0.5
    return share


@called
def describe(spectrum: Array, box: Any) -> None:
    """Give a box its power and its main band, from the mean power in each of its bins."""
    total = running = 0.0
    for power in spectrum:
        total += max(power, 0.0)
    low = high = -1.0
    for at, power in enumerate(spectrum):
        if power > 0:
            if low < 0 and running + power >= _MAIN * total:
                low = at + (_MAIN * total - running) / power
            if high < 0 and running + power >= (1 - _MAIN) * total:
                high = at + ((1 - _MAIN) * total - running) / power
            running += power
    box.power, box.centre, box.width = total, box.low + (low + high - 1) / 2, high - low


@called
def take(
    cells: Array,
    box: Any,
    floor: Floor,
    core: tuple[int, int],
    energies: Array,
    spectrum: Array,
) -> None:
    """Measure a box and blank it. Its energy is counted in the frames of the core alone."""
    scales, low, high = floor.levels, box.low, box.high
    shape, allowed, lines = floor.shape[low:high], floor.allowed[low:high], floor.lines[low:high]
    box.begins = box.first + 0.5 - _overhang(cells, scales, box, box.first, -1)
    box.ends = box.stop - 1.5 + _overhang(cells, scales, box, box.stop - 1, 1)
    for at in range(high - low):
        spectrum[at] = energies[at] = 0
    for frame in range(box.first, box.stop):
        row, level = cells[frame, low:high], scales[frame]
        sums = energies if core[0] <= frame < core[1] else spectrum
        for at in range(len(row)):
            excess = row[at] * (allowed[at] * level + lines[at]) - (shape[at] * level + lines[at])
            sums[at] += excess if row[at] > BLANK else np.float32(0)
            row[at] = BLANK
    for at in range(high - low):
        spectrum[at] = (spectrum[at] + energies[at]) / (box.stop - box.first)
    describe(spectrum[: high - low], box)


def box_of(frames: range, low: int, spectrum: Array, score: float) -> np.void:
    """One that had no seed. `spectrum` is the mean power in its bins from `low` on."""
    box = np.zeros(1, BOX)
    box[["first", "stop", "low", "high"]] = frames.start, frames.stop, low, low + len(spectrum)
    box[["begins", "ends", "score", "cause"]] = frames.start - 0.5, frames.stop - 0.5, score, -1
    _describe(spectrum.astype(np.float32), box)
    return box[0]  # type: ignore[no-any-return]


@kernel
def _describe(spectrum: Array, box: Array) -> None:
    describe(spectrum, box[0])
