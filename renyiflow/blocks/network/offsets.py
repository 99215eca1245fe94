"""What the offsets in GNU Radio's tag header tell a source: where it is, and what it is reading."""

import collections
import math
import time
from typing import ClassVar

from renyiflow.blocks.network.live import TOGETHER
from renyiflow.flowgraphs.fan_in import MAX_SKEW
from renyiflow.state import Stateful

_MOST_MISMATCHES = 8


class Numbering(Stateful):
    """Turns a sender's offsets into indices that never go back, however often it restarts.

    Stacked sockets of one sender must go on sharing a numbering. They are `fellows`, and the first
    of them to see a restart chooses the new shift for the rest.
    """

    state_fields: ClassVar = {"shift": "_shift", "expected": "_expected"}

    def __init__(self, from_zero: bool) -> None:
        self.fellows = [self]
        self.from_zero = from_zero
        self._shift: int | None = None if from_zero else 0  # from offsets to indices
        self._expected = self._restarts = 0
        self._restarted_at = -math.inf

    @property
    def _leader(self) -> "Numbering":
        return max(self.fellows, key=lambda fellow: fellow._restarts)

    def part_ways(self) -> None:
        """The restarts that the others have seen so far were not of this one's sender."""
        self._restarts = self._leader._restarts

    def index_of(self, offset: int) -> int | None:
        return None if self._shift is None else offset + self._shift

    def passed(self, offset: int) -> None:
        """Note the offset that should come next."""
        self._expected = offset
        if self.fellows[1:] and time.monotonic() > self._leader._restarted_at + TOGETHER:
            self.part_ways()

    def skip(self, count: int) -> None:
        """Note that so many more are known to have been sent."""
        self._expected += count

    def insert(self, count: int) -> None:
        """Make room for samples that were lost before the sender counted them."""
        if self._shift is not None:
            self._shift += count

    def forget(self) -> None:
        """After samples that had no offsets."""
        self._shift = None

    def adjust(self, offset: int, position: int, was_cut_off: bool) -> bool:
        """Choose a new shift if the sender has started again, and say whether it has."""
        leader = self._leader
        is_led = leader._restarts > self._restarts
        if self._shift is not None and offset >= self._expected and not (was_cut_off and is_led):
            return False
        self._restarts, self._restarted_at = self._restarts + 1, time.monotonic()
        theirs = leader.index_of(offset) if is_led else None
        can_follow = theirs is not None and abs(theirs - position) < MAX_SKEW
        self._shift = leader._shift if can_follow else position - offset
        return True


class ItemSizeCheck:
    """Offsets count the sender's items, so they give away a wrong size that merely divides."""

    def __init__(self, size: int) -> None:
        self._size, self._is_confirmed = size, False
        self._previous: tuple[int, int] | None = None  # the last message's offset and bytes
        self._implied: collections.deque[float] = collections.deque(maxlen=_MOST_MISMATCHES)

    def other_size(self, offset: int, count: int) -> int | None:
        """The sender's size, once enough messages of `count` bytes agree that it is not ours."""
        previous, self._previous = self._previous, (offset, count)
        if self._is_confirmed or not previous or offset <= previous[0]:
            return None
        self._implied.append(size := previous[1] / (offset - previous[0]))
        self._is_confirmed = size == self._size
        is_steady = self._implied.count(size) == _MOST_MISMATCHES
        return int(size) if is_steady and size.is_integer() else None
