"""The select block."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.formats.labels import place_of
from renyiflow.numerics.samples import Array


class Select(Block):
    """Keeps some channels: by number from zero or by name, in the order given, or by band.

        FileSource("logger.csv") | Select([3, "Flow"])
        FileSource("band.cu8") | Channeliser(64) | Select(band=(433.8e6, 434.0e6))

    Case and the unit may be left out: "flow" picks "Flow (l/min)". Events pass through unchanged.

    Takes any samples, and gives the same samples, on fewer channels.

    Args:
        band: Keeps the channels that overlap it when the stream begins. It is in Hz, from the
            centre if the tuning is unknown, and in cycles a sample if the rate is.
    """

    _only_reads = True
    state_fields: ClassVar = {"rows": "_rows"}

    def __init__(
        self,
        channels: int | str | Iterable[int | str] | None = None,
        *,
        band: tuple[float, float] | None = None,
    ) -> None:
        if (channels is None) == (band is None):
            raise ParameterError("Select takes either channels or a band")
        self._channels = None if channels is None else as_channels(channels)
        self._band = None if band is None else _as_band(band)
        self._rows: Array | None = None

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if self._rows is None and self._channels:
            self._rows = rows_of(self._channels, chunk)
        elif self._rows is None and self._band and chunk.length:
            self._rows = _rows_in(self._band, chunk)
        if (rows := self._rows) is not None:
            yield chunk.replace(samples=chunk.samples[rows], stream=chunk.stream.select(rows))
        elif chunk.events:
            yield chunk

    def parameters(self) -> dict[str, Any]:
        return {"channels": self._channels, "band": self._band}


def _as_band(given: Any) -> tuple[float, float]:
    match given:
        case [numbers.Real() as low, numbers.Real() as high] if float(low) <= float(high):
            return float(low), float(high)
    raise ParameterError(f"band is (lowest, highest), such as (433.8e6, 434e6), not {given!r}")


def _rows_in(band: tuple[float, float], chunk: Chunk) -> Array:
    stream, (low, high) = chunk.part(0, 1).ending().stream, band
    scale, centres = stream.source_rate or 1, stream.tuning_of_rows(chunk.channels)
    if stream.centres is None and stream.tunings is None:
        shift = np.nan_to_num(centres[0]) - (low + high) / 2
        raise WiringError(
            "Select picks among channels, and these are not told apart by frequency: put a "
            f"Channeliser first, or cut the band out with FrequencyShift({shift:.10g}) | "
            f"Resample({1.25 * (high - low):.10g})"
        )
    if stream.centres is not None:
        centres = np.nan_to_num(centres * bool(stream.rate)) + stream.centres * scale
    half = (stream.spacing or 1 / stream.decimation) * scale / 2
    rows = np.flatnonzero(
        (centres + half > low) & ((centres - half < high) | (centres - half <= low))
    )
    if not len(rows):
        raise WiringError(
            f"no channel lies in the band from {low:.10g} to {high:.10g}: they reach from "
            f"{np.fmin.reduce(centres) - half:.10g} to {np.fmax.reduce(centres) + half:.10g}"
        )
    return rows


def as_channels(given: int | str | Iterable[int | str]) -> list[int | str]:
    channels = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    are_fit = (isinstance(x, str | numbers.Integral) and not isinstance(x, bool) for x in channels)
    if not channels or not all(are_fit):
        raise ParameterError(f"channels are one or more numbers or names, not {given!r}")
    return [each if isinstance(each, str) else int(each) for each in channels]


def rows_of(channels: list[int | str], chunk: Chunk) -> Array:
    names = chunk.stream.names or ()
    return np.array([place_of(each, names, "channel", chunk.channels) for each in channels], int)
