"""What every reader knows of its recording."""

import abc
import bisect
import dataclasses
from collections.abc import Generator
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from renyiflow.errors import FormatError, ParameterError

Reading = Generator[NDArray[Any] | None, None, None]


class Run(NamedTuple):
    """Where a stretch without gaps begins."""

    position: int
    index: int  # type: ignore[assignment]


@dataclasses.dataclass(kw_only=True)
class Recording(abc.ABC):
    """A sample's *position* counts those stored before it. Its *index* counts lost ones too."""

    name: str  # for messages
    files: list[Path | int]  # all that it reads, the samples first
    format: str  # what was understood, in words. Checkpoints compare it
    channels: int
    length: int | None  # of what is stored; unknown for a pipe
    is_iq: bool = False
    rate: float | None = None
    names: tuple[str, ...] | None = None  # of the channels
    full_scale: float | None = None  # 1.0 where integers were scaled to ±1
    tags: list[tuple[int, str, Any]] = dataclasses.field(default_factory=list)  # in order of index
    runs: list[Run] = dataclasses.field(default_factory=lambda: [Run(0, 0)])
    # What said so, for each fact that `renyiflow info` shows.
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)

    @abc.abstractmethod
    def read(self, start: int, count: int) -> Reading:
        """Yield (channels, time) samples from position `start`, or None while idle.

        Each array but the last holds `count` samples, unless they come from a pipe.
        """

    def index_of(self, position: int) -> int:
        run = self.runs[self._run_at(position)]
        return run.index + position - run.position

    def position_of(self, index: int) -> int:
        """How many stored samples come before `index`, so half-open ranges stay half-open."""
        following = bisect.bisect(self.runs, index, key=attrgetter("index"))
        if not following:
            return 0
        run = self.runs[following - 1]
        position = run.position + index - run.index
        end = self.end_of_run(run.position)
        return position if end is None else min(position, end)

    def end_of_run(self, position: int) -> int | None:
        """The position after the next gap or, with none to come, the length."""
        following = self._run_at(position) + 1
        return self.runs[following].position if following < len(self.runs) else self.length

    def _run_at(self, position: int) -> int:
        return bisect.bisect(self.runs, position, key=attrgetter("position")) - 1

    def values_of(self, key: str) -> list[Any]:
        return [value for _, name, value in self.tags if name == key]

    def declare(self, key: str, value: float, reason: str) -> None:
        """Set the "rate", "frequency" or "time", in place of whatever was known of it."""
        self.reasons[key] = reason
        if key == "rate":
            self.rate = value
        else:
            others = (tag for tag in self.tags if tag[1] != key)
            self.tags = [(self.runs[0].index, key, value), *others]

    def count_from_zero(self) -> None:
        first = self.runs[0].index
        self.runs = [Run(position, index - first) for position, index in self.runs]
        self.tags = [(index - first, key, value) for index, key, value in self.tags]


class Pairing(NamedTuple):
    """A sound file's two channels are I and Q, unless they are the same or `iq` says otherwise."""

    is_iq: bool
    channels: int
    reasons: dict[str, str]

    @classmethod
    def of(cls, path: Path, stored: int, iq: bool | None, is_mono: bool) -> Self:
        is_iq = stored == 2 and not is_mono if iq is None else iq
        reasons = dict.fromkeys(("format", "channels", "length", "rate"), "the header")
        if iq is not None:
            reasons["channels"] += f", and --{'iq' if iq else 'real'}"
        elif is_mono:
            reasons["channels"] = "the two are the same, so they are sound and not I and Q"
        elif is_iq:
            reasons["channels"] = "two are assumed to be I and Q; --real keeps them apart"
        return cls(is_iq, require_pairs(path, stored, is_iq), reasons)

    def describe(self, container: str, subtype: str) -> str:
        return f"{container} {subtype} ({'channels taken as I and Q' if self.is_iq else 'real'})"


def require_pairs(name: object, channels: int, is_iq: bool) -> int:
    """How many channels are left once I and Q have been paired."""
    if is_iq and channels % 2:
        raise FormatError(f"{name} has {channels} channel(s), which do not pair as I and Q")
    return channels // 2 if is_iq else channels


def require_file(path: Path) -> None:
    """For the formats that are read more than once."""
    if not path.is_file():
        raise ParameterError(f"{path} is not a regular file, and only raw samples can be piped")
