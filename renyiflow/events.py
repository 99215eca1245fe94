"""What the monitor reports. docs/monitor.md gives the meaning of each field."""

import datetime
import json
from collections.abc import Iterable
from typing import Required, TypedDict, cast

COUNTED_KINDS = "signal", "clipping", "stuck", "gap", "invalid"
FAULT_PAUSE = 4096  # good samples that end clipping, or a run of invalid ones


class Event(TypedDict, total=False):
    kind: Required[str]
    channel: Required[int | None]
    start: Required[int]
    stop: Required[int]
    samples: int | None
    trigger: str
    change: float
    score: float
    name: str
    seconds: float
    duration: float
    time: str
    frequency: float
    channels: list[int]
    band: list[float]
    cycles_per_sample: float
    band_cycles: list[float]
    power: float
    noise: float
    snr: float
    divergence: float
    mean: list[float]
    deviation: list[float]
    summary: str
    id: str
    lasting: bool
    unfinished: bool
    clip: str
    file: str


def is_signal(event: Event) -> bool:
    """Whether it tells of a signal, or of the onset of one, and not of a fault."""
    return event["kind"] in ("signal", "onset")


def count_kinds(events: Iterable[Event], counts: dict[str, int]) -> dict[str, int]:
    """Add them to the counts. An onset is left out, as its signal counts once it has ended."""
    for event in events:
        if (kind := event["kind"]) != "onset":
            counts[kind] = counts.get(kind, 0) + 1
    return counts


def unfinished(events: Iterable[Event]) -> tuple[Event, ...]:
    return tuple({**event, "unfinished": True} for event in events)


def as_lines(events: Iterable[Event]) -> bytes:
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def from_line(line: bytes) -> Event | None:
    """None for anything but a whole line that holds an event."""
    try:
        fields = json.loads(line)
        is_event = fields.keys() >= Event.__required_keys__ and isinstance(fields["stop"], int)
    except (ValueError, AttributeError, RecursionError):
        return None
    return cast(Event, fields) if is_event and line.endswith(b"\n") else None


def iso_time(seconds: float) -> str | None:
    """Seconds since 1970 as UTC text, or None if that lies outside the years 1 to 9999."""
    try:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
    except (OverflowError, ValueError):
        return None
    return moment.isoformat(timespec="microseconds") + "Z"


def recounted(events: Iterable[Event], by: float) -> tuple[Event, ...]:
    """For a stream that counts so many samples for each one of theirs."""
    return tuple(
        {**each, "start": round(each["start"] * by), "stop": round(each["stop"] * by)}
        for each in events
    )
