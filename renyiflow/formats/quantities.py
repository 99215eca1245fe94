"""Rates and frequencies as people write them."""

import contextlib
import re
from decimal import Decimal

from renyiflow.errors import ParameterError

_POWERS = {"": 0, "k": 3, "m": 6, "g": 9}
_QUANTITY = re.compile(r"(\d+\.?\d*|\.\d+) ?([kmg]?)(?:hz|sps|sa?/s)?", re.IGNORECASE)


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
