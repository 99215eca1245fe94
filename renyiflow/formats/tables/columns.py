"""Which of a table's columns are channels, and which holds the times."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from renyiflow.errors import FormatError
from renyiflow.formats.labels import place_of

SECONDS = {
    word: seconds
    for words, seconds in {
        "s sec secs second seconds": 1.0,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us µs μs usec micros microsecond microseconds": 1e-6,
        "ns nsec nanosecond nanoseconds": 1e-9,
        "ps": 1e-12,
        "min minute minutes": 60.0,
        "h hr hour hours": 3600.0,
        "day days": 86400.0,
    }.items()
    for word in words.split()
}
_TIME_WORDS = {"time", "times", "timestamp", "elapsed", "zeit", "temps", "tiempo"}
_SHORT_TIME_WORDS = {"t", "ts", "epoch", "unix", *SECONDS}  # T is as often a temperature
_NEUTRAL_WORDS = {"in", "relative", "stamp", "x", "axis", "value"}
_COUNTER_WORDS = {"sample", "samples", "index", "idx", "n", "no", "nr", "sequence", "row", "id"}
_SPREADSHEET_DAYS = 30_000, 60_000  # 1982 to 2064
_FEWEST_TO_JUDGE = 16  # rows, below which a signal may rise all the way by chance
_IQ_WORDS = [("i", "q")], [("re", "im")], [("real", "imag")]


def words_of(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label).lower())


def says_time(label: str) -> bool:
    """In a word that means nothing else."""
    return not _TIME_WORDS.isdisjoint(words_of(label))


@dataclasses.dataclass
class Column:
    number: int  # from 0
    kind: str  # "number", "date", "clock", "text" or, if no cell has been seen, "empty"
    label: str  # its name and unit
    cells: list[str] = dataclasses.field(repr=False)  # the first ones, less those missing

    def __str__(self) -> str:
        return repr(self.label[:40]) if self.label else f"column {self.number + 1}"

    @property
    def words(self) -> set[str]:
        """Those that say something."""
        return {word for word in words_of(self.label) if not word.isdigit()} - _NEUTRAL_WORDS

    @property
    def values(self) -> list[float]:
        return [float(cell.replace(",", ".")) for cell in self.cells]

    @property
    def steps(self) -> list[float]:
        return [b - a for a, b in itertools.pairwise(self.values)]

    @property
    def rises(self) -> bool:
        """Rounded times repeat, so it need only never fall."""
        return min(steps := self.steps, default=0) >= 0 and any(steps)

    @property
    def counts(self) -> bool:
        return set(self.steps) == {1}


class Choices(NamedTuple):
    """The user's, which outrank every rule."""

    time: int | str | None = None  # or "none"
    channels: Sequence[str] = ()


def roles(columns: list[Column], choices: Choices) -> tuple[list[Column], ...]:
    """The column of times (or a date and a time of day), the channels, and those left out.

    Every column of numbers is a channel, but for times and leading counters.
    """
    (time, kept), labels = choices, tuple(each.label for each in columns)
    chosen = [columns[place_of(name, labels, "column")] for name in kept]
    others = [each for each in columns if each not in chosen]
    numeric = [
        each for each in columns if each.kind == "number" or (each.kind == "empty" and each.label)
    ]
    leading = [each for each in numeric[:-1] if each.kind == "number" and each in others]
    counters = [*itertools.takewhile(lambda each: _is_counter(each, any(labels)), leading)]
    first = next((each for each in numeric if each not in counters), None)
    timed = [
        each
        for each in others
        if each.kind == "number" and _is_time(each, each in leading, each is first)
    ]
    dates = [each for each in others if each.kind == "date"]
    clocks = [each for each in others if each.kind == "clock"]
    times = [each for each in dates if ":" in each.cells[0]][:1] or dates[:1] + clocks[:1]
    times = times or sorted(timed, key=lambda each: not says_time(each.label))[:1]
    further = [each for each in others if _is_more_times(each, each in timed, times)]
    if time is not None:
        times, further = [] if time == "none" else [columns[place_of(time, labels, "column")]], []
        if times and times[0].kind in ("text", "empty"):
            raise FormatError(f"{times[0]} holds neither numbers nor dates, so it is not the times")
    unused = [each for each in others if each.kind not in ("number", "empty") or each in further]
    channels = [
        each
        for each in columns
        if each not in times + unused and (each not in counters or each in timed or time == "none")
    ]
    return times, chosen or channels, [each for each in unused if each not in times and not kept]


def _is_time(column: Column, is_leading: bool, is_first: bool) -> bool:
    # "Response time" is a measurement.
    if set() < column.words <= _TIME_WORDS | _SHORT_TIME_WORDS:
        # Whole seconds since 1970 may stand still for all the first rows.
        is_plain = says_time(column.label) or min(column.values) > 1e9
        return column.rises or (is_leading and is_plain)
    # Case tells µs from µS, and m/s is a speed.
    words = [] if "/" in column.label else re.findall(r"[^\W_]+", column.label)
    has_unit = any((word.lower() if word[2:] else word) in SECONDS for word in words)
    is_nameless = not column.words and len(column.cells) >= _FEWEST_TO_JUDGE
    is_named = has_unit or says_time(column.label) or bool(column.words & {"year", "month"})
    return is_first and is_leading and column.rises and (is_named or is_nameless)


def _is_more_times(column: Column, is_timed: bool, times: list[Column]) -> bool:
    """By its name, as a copy of the times, or as nameless milliseconds since 1970."""
    if column.kind != "number" or not column.rises:
        return False
    is_copy = any((column.label, column.cells) == (each.label, each.cells) for each in times)
    is_epoch = not column.words and 1e12 < column.values[0] < 4e12
    return (is_timed and says_time(column.label)) or is_copy or is_epoch


def _is_counter(column: Column, has_names: bool) -> bool:
    if not all(value.is_integer() for value in column.values):
        return False
    wraps = column.steps.count(1) > 0.9 * len(column.cells)
    # pandas leaves its index, alone, without a name.
    if column.words & _COUNTER_WORDS or (has_names and not column.label):
        return column.rises or wraps
    return not column.words and (column.counts or wraps)


def are_named_iq(channels: list[Column]) -> bool:
    """Whether the names in each pair differ only as I does from Q."""
    words = [words_of(each.label) for each in channels]
    return len(channels) % 2 == 0 and all(
        [(a, b) for a, b in itertools.zip_longest(i, q) if a != b] in _IQ_WORDS
        for i, q in zip(words[0::2], words[1::2], strict=True)
    )


def named_unit(time: Column) -> float | None:
    units = [SECONDS[word] for word in words_of(time.label) if word in SECONDS]
    return 1.0 if time.kind != "number" else next(reversed(units), None)


def unit_of(time: Column) -> float:
    """In seconds, which it is if nothing says otherwise and nothing casts doubt on it."""
    if unit := named_unit(time):
        return unit
    # Whole numbers that go up in tens, or the time since 1970 in the trillions, are smaller units.
    first = time.values[0]
    are_ticks = all(value.is_integer() for value in time.values) and not {*time.steps} <= {0, 1}
    is_odd = first > 1e11 or _SPREADSHEET_DAYS[0] < first < _SPREADSHEET_DAYS[1]
    is_training = "epoch" in time.words and first < 1e9
    if are_ticks or is_odd or is_training or time.words - _TIME_WORDS - _SHORT_TIME_WORDS:
        raise ValueError("it looks like times, but names no unit such as (s) or (ms)")
    return 1.0
