"""What every source on a network does: wait aloud, give up when told to, and own up to losses."""

import dataclasses
import logging
import time
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from renyiflow.errors import FormatError, require_positive
from renyiflow.flowgraphs import Chunk, Source, Tag
from renyiflow.flowgraphs.contract import Node
from renyiflow.formats.datatypes import Datatype
from renyiflow.numerics.samples import Samples
from renyiflow.state import State, Stateful

logger = logging.getLogger(__name__)

POLL = 0.1  # seconds: the longest that any block waits before it looks up
SPEAK_AFTER = 1.0  # seconds of silence
# Seconds, within which the sockets of one sender all see it go or come back. After that, an input
# that is still missing has a sender of its own, and is not waited for.
TOGETHER = 2.0


@dataclasses.dataclass
class Losses(Stateful):
    state_fields: ClassVar = {
        "gaps": "gaps", "samples": "samples", "breaks": "breaks", "messages": "messages",
    }  # fmt: skip

    gaps: int = 0  # of known length
    samples: int = 0  # lost in those
    breaks: int = 0  # where an unknown number may be missing, as when a sender restarts
    messages: int = 0  # skipped as malformed or oversized


class Warnings:
    """Says each kind of thing the 1st, 2nd, 4th, 8th... time, so that a flood stays readable."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def say(self, kind: str, text: str, once: bool = False) -> None:
        count = self._counts[kind] = self._counts.get(kind, 0) + 1
        if count == 1 or (count.bit_count() == 1 and not once):
            logger.warning("%s%s", text, f" ({count:,} times so far)" * (count > 1))


class LiveSource(Source):
    """Subclasses write `receive`. A gap is tagged on the sample after it."""

    state_fields: ClassVar = {"has_begun": "has_begun", "gaps": "_gaps", "losses": "losses"}
    _incidental = (*Source._incidental, "idle_timeout", "address")
    is_live = True
    awaited = "samples"  # in words
    datatype: Datatype
    channels: int

    def __init__(
        self,
        address: str,
        rate: float | None,
        frequency: float | None,
        idle_timeout: float | None,
        chunk_length: int | None,
    ) -> None:
        super().__init__(rate, chunk_length)
        self.address, self.losses, self.warnings = address, Losses(), Warnings()
        self._idle_timeout = idle_timeout and require_positive("idle_timeout", idle_timeout)
        self._frequency = None if frequency is None else require_positive("frequency", frequency)
        self._gaps: list[int | None] = []
        self.has_begun = False
        self._fellows: list[LiveSource] = []

    @property
    def is_connected(self) -> bool:
        """False only if it is known that no samples are on their way."""
        return True

    def beside(self, others: Sequence[Node]) -> None:
        self._fellows += (each for each in others if isinstance(each, LiveSource))

    def receive(self) -> Iterator[Chunk]:
        """Yield what has arrived, waiting POLL at most."""
        raise NotImplementedError

    def diagnosis(self) -> str:
        """Why nothing usable has arrived."""
        return f"no samples came from {self.address}"

    def generate(self) -> Iterator[Chunk | None]:
        heard, has_spoken, has_heard = time.monotonic(), False, False
        missed_since = heard
        while True:
            for chunk in self.receive():
                yield chunk
                heard, has_spoken, has_heard = time.monotonic(), False, True
            silence = time.monotonic() - heard
            if self._idle_timeout and silence > self._idle_timeout:
                if not has_heard:
                    raise FormatError(self.diagnosis())
                return
            if silence > SPEAK_AFTER and not has_spoken:
                logger.info("waiting for %s from %s", self.awaited, self.address)
                has_spoken = True
            # If all have gone, they may share a sender, and be about to come back together.
            if self.is_connected or not self._reached():
                missed_since = time.monotonic()
            elif self.has_begun and time.monotonic() > missed_since + TOGETHER:
                yield from self._stand_in()
            yield None

    def _stand_in(self) -> Iterator[Chunk]:
        """NaN for a sender that has gone, so that it does not hold up the inputs beside it.

        Looking for the sender takes time, so this goes on for a while between looks.
        """
        until = time.monotonic() + SPEAK_AFTER
        while not self.is_connected and time.monotonic() < until and (reached := self._reached()):
            # If it is asked for more while it is ahead, filters are holding its samples back.
            count = min(abs(max(reached) - self.position) or 1, self.length_for(self.channels))
            dtype = np.complex64 if self.datatype.is_complex else np.float32
            yield self.emit(np.full((self.channels, count), np.nan, dtype))

    def _reached(self) -> list[int]:
        """The positions of the inputs that are still connected, in this one's samples."""
        return [
            round(each.position * (self.rate / each.rate if self.rate and each.rate else 1))
            for each in self._fellows
            if each.is_connected
        ]

    def lose(self, count: int) -> None:
        """Skip the index past samples that will never come."""
        self.losses.gaps += 1
        self.losses.samples += count
        self.warnings.say(
            "gap", f"{self.address}: lost {count:,} samples from index {self.position:,}"
        )
        self.position += count
        self._gaps.append(count)

    def break_off(self, reason: str) -> None:
        """Mark a place where an unknown number of samples may be missing."""
        if self.has_begun and None not in self._gaps:
            self.losses.breaks += 1
            self.warnings.say("break", f"{self.address}: {reason} at index {self.position:,}")
            self._gaps.append(None)

    def emit(self, samples: Samples, tags: Sequence[Tag] = ()) -> Chunk:
        ours = [Tag(self.position, "gap", count) for count in self._gaps]
        if self._frequency:
            tags = [tag for tag in tags if tag.key != "frequency"]
            ours += [] if self.has_begun else [Tag(self.position, "frequency", self._frequency)]
        self._gaps, self.has_begun = [], True
        return super().emit(samples, [*ours, *tags])

    def restore(self, state: State) -> None:
        super().restore(state)
        self.resumed()

    def skip_to(self, index: int) -> None:
        if self.has_begun and index > self.position:
            self.lose(index - self.position)

    def resumed(self) -> None:
        self.break_off("resumed from a checkpoint")

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.address})"
