"""Cuts (channels, time) into tiles that fit the cache, and lets threads share one channel.

Only the tracker and the recurrence are serial in time. Each is a `turn`: a tile waits there for
the tile before it on the same channels, and does the rest of its work alongside.
"""

import contextlib
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager

from renyiflow.threads import TILE_SAMPLES

_FREE = contextlib.nullcontext()


class Piece:
    """The channels and times of one tile."""

    def __init__(self, rows: slice, times: slice, previous: "Piece | None" = None) -> None:
        self.rows, self.times = rows, times
        self._previous = previous
        self._gates: list[
            threading.Lock
        ] = []  # one for each turn, shut until this piece has had it
        self._turns_had = 0

    def followed(self, times: slice, turns: int) -> "Piece":
        """The next piece on the same channels."""
        self._gates = [threading.Lock() for _ in range(turns)]
        for gate in self._gates:
            gate.acquire()
        return Piece(self.rows, times, self)

    def turn(self) -> AbstractContextManager[None]:
        return self._take_turn() if self._previous or self._gates else _FREE

    @contextlib.contextmanager
    def _take_turn(self) -> Iterator[None]:
        if self._previous:
            self._previous._gates[self._turns_had].acquire()
        yield
        if self._gates:
            self._gates[self._turns_had].release()
        self._turns_had += 1

    def leave(self) -> None:
        """Give up the remaining turns, so that an error here leaves no thread waiting."""
        for gate in self._gates[self._turns_had :]:
            gate.release()
        self._previous = None


def cut(channels: int, length: int, span: int, turns: int) -> list[Piece]:
    """Tiles of about equal size, in an order in which none waits for a later one.

    `span` is the history that each row carries besides its samples.
    """
    if channels * (length + span) <= TILE_SAMPLES:
        return [Piece(slice(0, channels), slice(0, length))]
    rows = max(1, TILE_SAMPLES // (length + span))
    stretches = -(-length // TILE_SAMPLES)
    width = -(-length // stretches)
    column = [
        Piece(slice(row, min(row + rows, channels)), slice(0, width))
        for row in range(0, channels, rows)
    ]
    pieces = list(column)
    for start in range(width, length, width):
        times = slice(start, min(start + width, length))
        column = [piece.followed(times, turns) for piece in column]
        pieces += column
    return pieces
