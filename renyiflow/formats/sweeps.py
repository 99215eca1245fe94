"""The tables of rtl_power and hackrf_sweep, in which each frequency is a channel.

A row has a date, a time, its lowest and highest frequency, the step, a count, and then the powers.
A wide sweep takes a row for each hop.
"""

import dataclasses

import numpy as np

from renyiflow.errors import FormatError
from renyiflow.formats.recording import Reading, Recording
from renyiflow.formats.tables.reading import TableRecording

_FACTS = 4  # columns before the powers


@dataclasses.dataclass(kw_only=True)
class SweepRecording(Recording):
    table: TableRecording
    lows: list[float]  # of the hops, in the order in which they come

    def read(self, start: int, count: int) -> Reading:
        hops = len(self.lows)
        for rows in self.table.read(start * hops, count * hops):
            assert rows is not None
            sweeps = rows[:, : rows.shape[1] // hops * hops].reshape(len(rows), -1, hops)
            if (sweeps[0] != self.lows).any():
                raise FormatError(f"{self.name}: its sweeps do not all have the same hops")
            if sweeps.size:
                powers = sweeps[_FACTS:, :, np.argsort(self.lows)]
                yield powers.transpose(2, 0, 1).reshape(self.channels, -1)


def or_sweeps(table: TableRecording) -> Recording:
    """The table itself, unless its rows are the hops of a sweep."""
    columns, bins = table.parser.channels, table.channels - _FACTS
    is_plain = all(each.cells and not each.label for each in columns)
    if len(table.parser.time) < 2 or bins < 1 or table.is_iq or not is_plain:
        return table
    lows, high, step = columns[0].values, columns[1].values[0], columns[2].values[0]
    if step <= 0 or abs((high - lows[0]) / step - bins) > 1.5:
        return table
    # The first rows may not reach the end of a wide sweep.
    lows = []
    for low in (each for rows in table.read(0, 4096) for each in np.asarray(rows)[0].tolist()):
        if lows[:1] == [low]:
            break
        lows.append(low)
    hertz = np.add.outer(sorted(lows), step * np.arange(bins)).ravel()
    return SweepRecording(
        name=table.name,
        files=table.files,
        format="table of sweeps (real)",
        channels=len(hertz),
        length=(table.length or 0) // len(lows),
        rate=table.rate and float(f"{table.rate / len(lows):.12g}"),
        names=tuple(f"{each / 1e6:.12g} MHz" for each in hertz),
        tags=table.tags,
        reasons=table.reasons | {"channels": f"{len(lows):,} hop(s) of {bins:,} frequencies"},
        table=table,
        lows=lows,
    )
