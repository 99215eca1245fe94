"""What the detector remembers of a channel, and the settings that all channels share.

Each statistic is tested against a *baseline*. A test that passes its threshold *fires*, and firings
that follow closely make a *detection*. Times count frames.
"""

from typing import NamedTuple

import numpy as np

WATCHED = "level", "shape", "spectrum", "offset"
LEVEL, SHAPE, SPECTRUM, OFFSET = range(COUNT := len(WATCHED))
IDLE, OPEN, CLOSED = range(3)  # a detection's status. A closed one waits to be reported

OPENING = 7  # frames, from which a baseline is made
SILENCE = -3000.0  # dB, for a constant frame
DRIFTS = (0.5, 1.5)  # of the cumulative sums, in deviations: half the change that each is best at

_SUMS = (COUNT, 2, len(DRIFTS))
CHANNEL = np.dtype(
    [
        ("floor", "f8"),  # dB, below which a level is the quantiser's
        # The baseline, the one before it, and frames towards the next
        ("mean", "f8", COUNT), ("spread", "f8", COUNT), ("learned", "i8"), ("born", "i8"),
        ("former", "f8", COUNT), ("generation", "i8"),
        ("recent", "f8", (OPENING, COUNT)), ("recent_at", "i8", OPENING), ("gathered", "i8"),
        # The tests
        ("sums", "f8", _SUMS), ("moves", "f8", _SUMS), ("since", "i8", _SUMS),
        # The latest detection
        ("status", "i8"), ("start", "i8"), ("stop", "i8"), ("is_lasting", "?"),
        ("moved", "f8", COUNT), ("evidence", "f8", COUNT), ("frames", "f8", COUNT),
        ("excess", "f8"), ("firings", "i8"), ("silent_firings", "i8"),
        # For merging
        ("is_waiting", "?"), ("is_member", "?"),
    ],
    align=True,
)  # fmt: skip


class Config(NamedTuple):
    spreads: tuple[float, ...]  # of white noise: no learned spread is less
    thresholds: tuple[float, ...]  # of each sum, and then of a single frame
    least_pause: int  # that ends a detection: its own length, within these bounds
    most_pause: int
    settle: int  # the length at which a detection becomes the baseline
    width: int  # of a bank of neighbouring channels
    is_iq: bool  # at the source. Then a signal adds power, whereas in FM audio it takes some away
