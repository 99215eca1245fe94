"""The select block."""

import numbers
from collections.abc import Iterable, Iterator

import numpy as np

from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Block, Chunk

_LISTED = 20  # names, in a message


class Select(Block):
    """Keeps some channels, in the order given, by number from zero or by name.

        FileSource("logger.csv") | Select([3, "Flow"])

    A name may leave out its unit, so "Flow" picks "Flow (l/min)". Events pass through unchanged.
    """

    _only_reads = True

    def __init__(self, channels: int | str | Iterable[int | str]) -> None:
        self._channels = (
            [*channels] if np.iterable(channels) and not isinstance(channels, str) else [channels]
        )
        if not self._channels or not all(
            isinstance(each, str | numbers.Integral) for each in self._channels
        ):
            raise ParameterError(f"channels are one or more numbers or names, not {channels!r}")

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        names = chunk.stream.names or ()
        places = {
            name.replace("[", "(").partition("(")[0].strip(): row for row, name in enumerate(names)
        }
        places |= {name: row for row, name in enumerate(names)}
        rows = np.array([self._row_of(each, places, chunk) for each in self._channels])
        yield chunk.replace(samples=chunk.samples[rows], stream=chunk.stream.select(rows))

    @staticmethod
    def _row_of(channel: object, places: dict[str, int], chunk: Chunk) -> int:
        if isinstance(channel, str) and channel in places:
            return places[channel]
        if str(channel).isdecimal() and int(str(channel)) < chunk.channels:
            return int(str(channel))
        names = chunk.stream.names or ()
        listed = ", ".join(map(repr, names[:_LISTED])) + "..." * (len(names) > _LISTED)
        known = f"0 to {chunk.channels - 1}" + f", named {listed}" * bool(names)
        raise WiringError(f"there is no channel {channel!r}: the channels are {known}")
