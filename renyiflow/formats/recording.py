"""What every reader knows of its recording."""

import abc
import dataclasses
from collections.abc import Generator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Reading = Generator[NDArray[Any] | None, None, None]


@dataclasses.dataclass(kw_only=True)
class Recording(abc.ABC):
    name: str  # for messages
    files: list[Path | int]  # all that it reads, the samples first
    format: str  # what was understood, in words
    channels: int
    length: int | None  # unknown for a pipe
    rate: float | None = None
    tags: list[tuple[int, str, Any]] = dataclasses.field(default_factory=list)

    @abc.abstractmethod
    def read(self, start: int, count: int) -> Reading:
        """Yield (channels, time) samples from `start`, up to `count` at a time, or None if idle."""
