"""The CSV sink."""

import collections
import os
import re
from pathlib import Path
from typing import ClassVar

import numpy as np

from renyiflow.blocks.sinks.files import FileSink
from renyiflow.flowgraphs import Chunk, Clock
from renyiflow.formats import decimals
from renyiflow.storage.files import first_line

_CELLS_AT_ONCE = 1 << 16
_IN_NATS = "entropy", "divergence", "information"
_LABEL_DECIMALS = [0, 9]  # of the sample and the seconds
_NAMED = r"(?P<named>[^\W_]+)_\w+(?:,(?P=named)_\w+)+"
_LONE = rf"({'|'.join(_IN_NATS)})_\w+"
_NUMBERED = r"(?P<numbered>\w+?)(?:_0)?(?:_i)?(?:,(?P=numbered)_\w+)*"
_HEADERS = [
    re.compile(rf"sample,(?:seconds,)?{each}(?:\n|,?\w*\Z)") for each in (_LONE, _NUMBERED, _NAMED)
]


class CsvSink(FileSink):
    """Writes a row for each sample, to a file or `-` for standard output.

    The columns are `sample` (its index at the source), `seconds` if the rate is known, and one for
    each channel, or two for I/Q. Channels are told apart by name, as in `entropy_Pressure`,
    or else by number. Nats have six decimals; other samples keep every digit.
    """

    state_fields: ClassVar = {"clock": "_clock"}

    def __init__(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        super().__init__(path, force=force)
        self._clock = Clock()

    @staticmethod
    def _kind_in(path: Path) -> str | None:
        line = first_line(path).decode(errors="ignore")
        return next((found[1] for each in _HEADERS if (found := each.match(line))), None)

    def header(self, first: Chunk) -> bytes:
        names = [_plain(name) for name in first.stream.names or [""] * first.channels]
        counts = collections.Counter(names)
        labels = [
            f"_{name}" * bool(name)
            + f"_{row}" * (len(names) > 1 and (counts[name] > 1 or not name))
            for row, name in enumerate(names)
        ]
        axes = ["_i", "_q"] if first.samples.dtype.kind == "c" else [""]
        quantity = re.sub(r"\W", "_", first.quantity)
        columns = [f"{quantity}{label}{axis}" for label in labels for axis in axes]
        return (",".join(["sample", *["seconds"] * bool(first.rate), *columns]) + "\n").encode()

    def append(self, chunk: Chunk) -> None:
        assert self.first
        samples, indices = chunk.on_host(), chunk.source_indices()
        if samples.dtype.kind == "c":
            samples = np.stack([samples.real, samples.imag], axis=1).reshape(2 * len(samples), -1)
        labels = [indices]
        if self.first.rate and chunk.length:
            self._clock.follow(chunk)
            labels.append(self._clock.seconds(indices, near=indices[0]))
        rows = max(1, _CELLS_AT_ONCE // len(samples))
        for first in range(0, chunk.length, rows):
            *these, values = (each[..., first : first + rows] for each in (*labels, samples))
            if chunk.quantity in _IN_NATS and decimals.fits(table := np.vstack([*these, values])):
                places = _LABEL_DECIMALS[: len(labels)] + [6] * len(samples)
                self.file.append(decimals.as_csv(table, places))
            else:
                self.file.append(decimals.as_exact_csv(these, values))


def _plain(name: str) -> str:
    """A user's text must not start a formula or another column."""
    return re.sub(r"\W+", "_", name).strip("_")
