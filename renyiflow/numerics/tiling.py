"""Cuts (channels, time) into jobs for threads, which may share one channel.

Only the tracker and the recurrence are serial in time. Each is a `turn`: a piece waits there for
the piece before it on the same channel, and does the rest of its work alongside.
"""

import contextlib
import threading
from collections.abc import Iterator

from renyiflow.numerics.threads import TILE_SAMPLES, get_threads

_JOB_SAMPLES = 4 * TILE_SAMPLES
_ROW_COST = 16  # in samples


class Piece:
    """The channels and times of one job."""

    def __init__(self, rows: slice, times: slice, previous: "Piece | None" = None) -> None:
        self.rows, self.times = rows, times
        self._previous = previous
        # One for each turn, shut until this piece has had it.
        self._gates: list[threading.Lock] = []
        self._turns_had = 0

    def followed(self, times: slice, turns: int) -> "Piece":
        """The next piece on the same channels."""
        self._gates = [threading.Lock() for _ in range(turns)]
        for gate in self._gates:
            gate.acquire()
        return Piece(self.rows, times, self)

    @property
    def is_alone(self) -> bool:
        return not (self._previous or self._gates)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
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
    """Pieces of about equal size, in an order in which none waits for a later one.

    `span` is the history that each row carries besides its samples.
    """
    rows = max(1, _JOB_SAMPLES // (length + span + _ROW_COST))
    threads = get_threads()
    if length <= TILE_SAMPLES or threads == 1 or channels >= 8 * threads:
        rows = max(
            min(rows, -(-channels // threads)), TILE_SAMPLES // (length + span + _ROW_COST), 1
        )
        return [Piece(slice(row, row + rows), slice(0, length)) for row in range(0, channels, rows)]
    width = -(-length // -(-length // TILE_SAMPLES))
    column = [Piece(slice(row, row + 1), slice(0, width)) for row in range(channels)]
    pieces = list(column)
    for start in range(width, length, width):
        column = [piece.followed(slice(start, start + width), turns) for piece in column]
        pieces += column
    return pieces
