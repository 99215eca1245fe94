"""The select block."""

import collections
import functools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.numerics.samples import Array

_LISTED = 20  # names, in a message


class Select(Block):
    """Keeps some channels, in the order given, by number from zero or by name.

        FileSource("logger.csv") | Select([3, "Flow"])

    Case and the unit may be left out: "flow" picks "Flow (l/min)". Events pass through unchanged.
    """

    _only_reads = True

    def __init__(self, channels: int | str | Iterable[int | str]) -> None:
        self._channels = as_channels(channels)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        rows = rows_of(self._channels, chunk)
        yield chunk.replace(samples=chunk.samples[rows], stream=chunk.stream.select(rows))

    def parameters(self) -> dict[str, Any]:
        return {"channels": self._channels}


def as_channels(given: int | str | Iterable[int | str]) -> list[int | str]:
    channels = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not channels or not all(isinstance(each, str | numbers.Integral) for each in channels):
        raise ParameterError(f"channels are one or more numbers or names, not {given!r}")
    return [each if isinstance(each, str) else int(each) for each in channels]


def rows_of(channels: list[int | str], chunk: Chunk) -> Array:
    names = chunk.stream.names or ()
    places = _places(names)
    rows = [
        places.get(each, places.get(each.casefold(), each)) if isinstance(each, str) else each
        for each in channels
    ]
    for row in rows:
        if row is None:
            raise WiringError(f"several channels are named {channels[rows.index(row)]!r}")
        if not (str(row).isdecimal() and int(row) < chunk.channels):
            listed = ", ".join(map(repr, names[:_LISTED])) + "..." * (len(names) > _LISTED)
            known = f"0 to {chunk.channels - 1}" + f", named {listed}" * bool(names)
            raise WiringError(f"there is no channel {row!r}: the channels are {known}")
    return np.array(rows, int)


@functools.lru_cache(4)
def _places(names: tuple[str, ...]) -> dict[str, int | None]:
    """Each name's row, in either case and with or without its unit. None if several share it."""
    places: dict[str, int | None] = {}
    bare = [name.replace("[", "(").partition("(")[0].strip() for name in names]
    for forms in [*map(str.casefold, bare)], [*map(str.casefold, names)], bare, names:
        counts = collections.Counter(forms)
        places |= {form: row if counts[form] == 1 else None for row, form in enumerate(forms)}
    return places
