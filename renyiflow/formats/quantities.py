"""Rates, frequencies and durations as people write them."""

import contextlib
import numbers
import re
from decimal import Decimal
from typing import NamedTuple, Self

from renyiflow.errors import ParameterError, require_count

_POWERS = {"": 0, "k": 3, "m": 6, "g": 9}
_QUANTITY = re.compile(r"(\d+\.?\d*|\.\d+) ?([kmg]?)(?:hz|sps|sa?/s)?", re.IGNORECASE)
_SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_DURATION = re.compile(rf"(\d{{1,18}}\.?\d*|\.\d+) ?({'|'.join(_SECONDS)})")


def scaled(digits: str, prefix: str) -> float:
    """In decimal, so that 433.92M is a whole number. In either case, m is mega."""
    return float(Decimal(digits).scaleb(_POWERS[prefix.lower()]))


def parse_hertz(text: str) -> float:
    """From `2400000`, `2.4e6`, `2.4M`, `250 kS/s` or `433.92MHz`."""
    with contextlib.suppress(ValueError):
        return float(text)
    match = _QUANTITY.fullmatch(text.strip())
    if not match or "mHz" in text:  # that one spelling means millihertz
        raise ParameterError(f"{text!r} is not a number such as 48000, 2.4M or 433.92MHz")
    return scaled(*match.groups())


class Duration(NamedTuple):
    """So many samples, or so many seconds."""

    name: str
    amount: float
    is_in_seconds: bool

    @classmethod
    def of(cls, name: str, given: int | str) -> Self:
        """From a count, or from text such as `10 ms`."""
        if isinstance(given, numbers.Integral):
            return cls(name, require_count(name, given, least=0, most=1 << 60), False)
        if not (match := _DURATION.fullmatch(str(given).strip())):
            raise ParameterError(
                f'{name} is a whole number of samples, or text such as "10 ms", not {given!r}'
            )
        return cls(name, float(match[1]) * _SECONDS[match[2]], True)

    def samples_at(self, rate: float | None) -> int:
        if self.is_in_seconds and not rate:
            raise ParameterError(f"{self.name} is in seconds, so the source needs a sample rate")
        return min(round(self.amount * (rate if rate and self.is_in_seconds else 1)), 1 << 60)
