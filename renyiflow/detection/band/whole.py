"""The search of a whole array at once."""

from numpy.typing import ArrayLike

from renyiflow.detection.band.measurement import Signal
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.search import Search
from renyiflow.detection.rates import FALSE_ALARMS, FalseAlarms
from renyiflow.errors import ParameterError, require_positive
from renyiflow.numerics.samples import as_samples

_PIECE = 1 << 20  # samples, whose spectrogram is held at a time


def find_signals(
    x: ArrayLike, rate: float | None = None, false_alarms: float | str = FALSE_ALARMS
) -> list[Signal]:
    """Every signal in (time,) I/Q samples, in order of their starts.

    Args:
        rate: In Hz. It decides how long a pause may be.
        false_alarms: For each sample or, with a rate, text such as "2/hour".
    """
    samples = as_samples(x)
    if samples.ndim != 1 or samples.dtype.kind != "c":
        raise ParameterError(
            f"x must be one row of I/Q samples, not {samples.dtype} shaped {samples.shape}"
        )
    rate = None if rate is None else require_positive("rate", rate)
    search, found = Search(Plan.of(rate, FalseAlarms.parse(false_alarms).per_sample(rate))), []
    for start in range(0, len(samples), _PIECE):
        found += search.update(samples[start : start + _PIECE], start)
    return sorted(each for each in found + search.finish() if not each.is_onset)
