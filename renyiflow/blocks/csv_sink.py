"""The CSV sink."""

import numpy as np

from renyiflow.blocks import decimals
from renyiflow.blocks.file_sinks import FileSink
from renyiflow.flowgraphs import Chunk
from renyiflow.flowgraphs.chunk import Samples

_CELLS_AT_ONCE = 1 << 16
_LABEL_DECIMALS = [0, 9]  # of the sample and the seconds


class CsvSink(FileSink):
    """Writes a row for each sample, to a file or `-` for standard output.

    The columns are `sample` (its index at the source), `seconds` if the rate is known, and one for
    each channel, or two for I/Q. Entropy has six decimals; other samples keep every digit.
    """

    clock = (0, 0.0, 0.0)  # a sample of the source, its time, and the rate from there on

    def header(self, first: Chunk) -> bytes:
        numbers = (
            [f"_{channel}" for channel in range(first.channels)] if first.channels > 1 else [""]
        )
        axes = ["_i", "_q"] if first.samples.dtype.kind == "c" else [""]
        # The name may be a user's text, which must not start a formula or another column.
        name = "".join(char if char.isalnum() else "_" for char in first.quantity)
        columns = [f"{name}{number}{axis}" for number in numbers for axis in axes]
        return (",".join(["sample", *["seconds"] * bool(first.rate), *columns]) + "\n").encode()

    def _seconds(self, chunk: Chunk, indices: Samples) -> Samples:
        """Since the source's first sample, through any change of rate."""
        index, seconds, rate = self.clock
        if chunk.rate and chunk.rate * chunk.decimation != rate:
            now = chunk.start * chunk.decimation if rate else 0
            self.clock = now, seconds + (now - index) / (rate or 1), chunk.rate * chunk.decimation
            index, seconds, rate = self.clock
        return seconds + (indices - index) / rate

    def append(self, chunk: Chunk) -> None:
        assert self.first
        samples, indices = chunk.on_host(), chunk.source_indices()
        if samples.dtype.kind == "c":
            samples = np.stack([samples.real, samples.imag], axis=1).reshape(2 * len(samples), -1)
        labels = [indices, self._seconds(chunk, indices)] if self.first.rate else [indices]
        rows = max(1, _CELLS_AT_ONCE // len(samples))
        for first in range(0, chunk.length, rows):
            *these, values = (each[..., first : first + rows] for each in (*labels, samples))
            if chunk.quantity == "entropy" and decimals.fits(table := np.vstack([*these, values])):
                places = _LABEL_DECIMALS[: len(labels)] + [6] * len(samples)
                self.file.append(decimals.as_csv(table, places))
            else:
                self.file.append(decimals.as_exact_csv(these, values))
