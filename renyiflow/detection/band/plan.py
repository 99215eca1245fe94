"""The sizes that a search works with, which follow from the sample rate."""

from typing import NamedTuple, Self

ASSUMED_RATE = 315e3  # Hz, if none is known. The longest pause is then about 8,192 samples
LONGEST_PAUSE = 0.026  # s. Remote controls and sensors repeat their packets closer than this
ONSET_AFTER = 0.5  # s. With the wait for a window, a lasting signal is announced within a second
SETTLE_AFTER = 10.0  # s, after which a rise in the noise is taken for the new floor
OUTAGE = 1.0  # s without usable samples, across which no signal is taken to go on

BINS = 1024  # in a frame: 256 signals can lie side by side, as the window smears each over four
_LONGEST_FRAME, _FEWEST_BINS = 0.0052, 128  # s. At low rates, time would otherwise blur
_LONGEST_WINDOW = 0.3  # s, which bounds the wait for an event
_FRAMES = 64, 1024  # in a window, at least and at most. More share the cost of a search better
_MOST_CELLS = 1 << 22  # in a window, which bounds the memory
_MARGIN = 64  # frames on either side of a window, so that a weak signal's ends are seen whole


class Plan(NamedTuple):
    """Frames overlap by half. Unless it is said otherwise, times count samples."""

    bins: int
    window: int  # frames that are searched at a time
    margin: int  # frames
    pause: float  # frames
    is_pause_given: bool  # and so holds for signals of any width
    onset: int
    settle: int
    settles_all: bool  # whether any signal, and not only raised noise, becomes the floor
    outage: int
    false_alarms: float  # for each sample

    @property
    def hop(self) -> int:
        return self.bins // 2

    @classmethod
    def of(
        cls,
        rate: float | None,
        false_alarms: float,
        least_bins: int = 0,
        merge: int | None = None,
        settle: int | None = None,
    ) -> Self:
        per_second = rate or ASSUMED_RATE
        bins = min(max(_power_of_two(per_second * _LONGEST_FRAME), _FEWEST_BINS), BINS)
        bins = max(bins, _power_of_two(2 * least_bins - 1))
        timely = _power_of_two(2 * rate * _LONGEST_WINDOW / bins) if rate else _FRAMES[1] // 2
        window = min(max(timely, _FRAMES[0]), _FRAMES[1], max(_MOST_CELLS // bins, 32))
        pause = per_second * LONGEST_PAUSE if merge is None else merge
        return cls(
            bins,
            window,
            margin=min(_MARGIN, window // 2),
            pause=2 * pause / bins,
            is_pause_given=merge is not None,
            onset=round(per_second * ONSET_AFTER),
            settle=round(per_second * SETTLE_AFTER) if settle is None else settle,
            settles_all=settle is not None,
            outage=max(round(per_second * OUTAGE), 4 * bins),
            false_alarms=false_alarms,
        )


def _power_of_two(most: float) -> int:
    return 1 << max(int(most).bit_length() - 1, 0)
