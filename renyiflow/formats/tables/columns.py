"""Which of a table's columns are channels, and which holds the times."""

import dataclasses
import itertools
import re
from typing import NamedTuple

_SECONDS = {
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
_SHORT_TIME_WORDS = {"t", "ts", "epoch", "unix", *_SECONDS}  # T is as often a temperature
_PLAIN_WORDS = _TIME_WORDS | _SHORT_TIME_WORDS | {"in", "relative", "stamp", "x"}
_COUNTER_WORDS = {"sample", "samples", "index", "idx", "n", "no", "nr", "sequence", "row", "id"}
_SPREADSHEET_DAYS = 30_000, 60_000  # 1982 to 2064
_FEWEST_TO_JUDGE = 16  # rows, below which a signal may rise all the way by chance
_IQ_WORDS = [("i", "q")], [("re", "im")], [("real", "imag")]


@dataclasses.dataclass
class Column:
    number: int  # from 0
    kind: str  # "number", "date", "clock", "text" or, until a cell is seen, "empty"
    label: str  # its name and unit
    cells: list[str] = dataclasses.field(repr=False)  # the first ones, less those missing

    def __str__(self) -> str:
        return repr(self.label[:40]) if self.label else f"column {self.number + 1}"

    @property
    def words(self) -> list[str]:
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", self.label)
        return re.findall(r"(?:[^\W_]|\ufffd)+", spaced.lower())

    @property
    def values(self) -> list[float]:
        return [float(cell.replace(",", ".")) for cell in self.cells]

    @property
    def says_time(self) -> bool:
        """In a word that means nothing else."""
        return not _TIME_WORDS.isdisjoint(self.words)

    @property
    def mentions_time(self) -> bool:
        units = set() if "/" in self.label else {"year", "month", *_SECONDS}  # m/s is a speed
        return self.says_time or self.is_named_time or not units.isdisjoint(self.words)

    @property
    def is_named_time(self) -> bool:
        """And nothing else, unlike "response time"."""
        return set() < set(self.words) - {"x"} <= _PLAIN_WORDS

    @property
    def is_nameless(self) -> bool:
        return all(word in ("x", "axis") or word.isdigit() for word in self.words)


class Roles(NamedTuple):
    time: list[Column]  # none, one, or a date and a time of day
    channels: list[Column]
    remarks: list[str]  # for the user, on whatever was left out or is in doubt


def roles(columns: list[Column]) -> Roles:
    """Every column of numbers is a channel, but for leading counters and one column of times."""
    numeric = [each for each in columns if each.kind == "number"]
    last = max(
        (
            each.number
            for each in columns
            if each in numeric or (each.kind == "empty" and each.label)
        ),
        default=0,
    )
    named = [each for each in numeric if _is_time(each, last)]
    time = _calendar(columns) or sorted(named, key=lambda each: not each.says_time)[:1]
    channels = [each for each in numeric if each not in time]
    while channels and channels[0].number < last and _is_counter(channels[0], columns):
        del channels[0]
    remarks = []
    if not time and channels and (first := channels[0]).number < last and _rises(first):
        is_sure = len(first.cells) >= _FEWEST_TO_JUDGE
        if first.mentions_time or (is_sure and first.is_nameless):
            time = [channels.pop(0)]
        elif is_sure:
            remarks.append(
                f"{first} is taken as a channel: if it is not, name it 'time' or 'index'"
            )
    for each in named:
        if each in channels and each.says_time and _rises(each):
            channels.remove(each)
            remarks.append(left_out(each))
    unused = (each for each in columns if each.kind not in ("number", "empty") and each not in time)
    return Roles(time, channels, remarks + [left_out(each) for each in unused])


def left_out(column: Column) -> str:
    holds = "neither numbers nor ISO times" if column.kind == "text" else "further times"
    return f"{column} holds {holds}, and is left out"


def _calendar(columns: list[Column]) -> list[Column]:
    dates = [each for each in columns if each.kind == "date"]
    moments = [each for each in dates if ":" in each.cells[0]]
    return moments[:1] or dates[:1] + [each for each in columns if each.kind == "clock"][:1]


def _is_time(column: Column, last: int) -> bool:
    if not column.is_named_time:
        return False
    is_leading = column.number < last
    if column.says_time:
        return is_leading or _rises(column)
    # Whole seconds since 1970 may stand still for all the first rows.
    return _rises(column) or (is_leading and min(column.values) > 1e9)


def _is_counter(column: Column, columns: list[Column]) -> bool:
    # pandas leaves its index, alone, without a name.
    is_index = not column.label and any(each.label for each in columns)
    is_named = is_index or not _COUNTER_WORDS.isdisjoint(column.words)
    is_whole = all(value.is_integer() for value in column.values)
    return is_whole and (
        _rises(column) if is_named else column.is_nameless and counts(column.values)
    )


def _rises(column: Column) -> bool:
    """Rounded times repeat, so it need only never fall."""
    values = column.values
    return values == sorted(values) and values[0] < values[-1]


def counts(values: list[float]) -> bool:
    return len(values) > 1 and all(b - a == 1 for a, b in itertools.pairwise(values))


def are_named_iq(channels: list[Column]) -> bool:
    """Whether the names in each pair differ only as I does from Q."""
    return len(channels) % 2 == 0 and all(
        [(a, b) for a, b in itertools.zip_longest(i.words, q.words) if a != b] in _IQ_WORDS
        for i, q in zip(channels[0::2], channels[1::2], strict=True)
    )


def unit_of(time: Column) -> float | None:
    """Seconds, if nothing says otherwise and nothing casts doubt on it."""
    if time.kind != "number":
        return 1.0
    if stated := [_SECONDS[word] for word in time.words if word in _SECONDS]:
        return stated[-1]
    values = time.values
    if "epoch" in time.words and values[0] < 1e9:
        return None  # of training, perhaps
    # Whole numbers that go up in tens, or the time since 1970 in the trillions, are smaller units.
    are_ticks = all(value.is_integer() for value in values) and not counts(sorted(set(values)))
    could_be_days = _SPREADSHEET_DAYS[0] < values[0] < _SPREADSHEET_DAYS[1]
    is_doubtful = (
        are_ticks or values[0] > 1e11 or could_be_days or not set(time.words) <= _PLAIN_WORDS
    )
    return None if is_doubtful else 1.0
