"""Recursive filters as second-order sections, and two everyday designs."""

import math

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.dsp.filtering import working_type
from renyiflow.errors import ParameterError
from renyiflow.numerics.samples import Array
from renyiflow.numerics.threads import run_by_rows

MAX_SECTIONS = 256
_ON_CIRCLE = 1e-7  # by which rounding may move a double pole off the unit circle
_RESPONSE = 1 << 10, 1 << 21  # samples of an impulse response, at least and at most


def as_sections(sos: ArrayLike) -> Array:
    try:
        sections = np.atleast_2d(np.asarray(sos))
    except ValueError:  # such as (b, a) of different lengths
        sections = np.empty(0)
    is_table = sections.dtype.kind in "iufc" and sections.shape[1:] == (6,)
    if not (is_table and 1 <= len(sections) <= MAX_SECTIONS and (sections[:, 3] == 1).all()):
        raise ParameterError(
            f"sos is up to {MAX_SECTIONS} rows of (b0, b1, b2, 1, a1, a2): design the filter with "
            'output="sos", or convert it with scipy.signal.tf2sos(b, a)'
        )
    if not np.isfinite(sections).all():
        raise ParameterError("sos must be finite")
    if (radius := _pole_radius(sections)) > 1 + _ON_CIRCLE:
        raise ParameterError(f"this filter is unstable: it has a pole of radius {radius:.6g}")
    return sections.astype(np.result_type(sections, float))


def _pole_radius(sections: Array) -> float:
    return float(max(np.abs(np.roots(each[3:])).max(initial=0) for each in sections))


def impulse_response(sections: Array) -> Array:
    """Until it has died away. That of a filter that never forgets is taken to be its first tap."""
    from scipy import signal

    if (margin := 1 - _pole_radius(sections)) < _ON_CIRCLE:
        return np.prod(sections[:, :1], axis=0)
    length = int(np.clip(20 * len(sections) / margin, *_RESPONSE))
    return np.asarray(signal.sosfilt(sections, signal.unit_impulse(length)))


def filter_rows(sections: Array, samples: Array, memory: Array) -> Array:
    """Invalid samples count as zero, and come out as NaN. `memory` is updated in place."""
    from scipy import signal

    out = np.empty(samples.shape, working_type(samples, sections.dtype.kind == "c"))

    def work(rows: slice) -> None:
        is_valid = np.isfinite(some := samples[rows])
        is_clean = is_valid.all()
        some = some if is_clean else np.where(is_valid, some, 0)
        out[rows], memory[:, rows] = signal.sosfilt(sections, some, zi=memory[:, rows])
        if not is_clean:
            out[rows][~is_valid] = np.nan

    if samples.size:
        run_by_rows(work, *samples.shape)
    return out


def first_order(hertz: float, rate: float, is_high_pass: bool) -> Array:
    """A Butterworth section with half power at this frequency."""
    if hertz >= rate / 2:
        raise ParameterError(f"a corner at {hertz:g} Hz is not below half the rate of {rate:g}")
    slope = math.tan(math.pi * hertz / rate)
    zeros = [1, -1] if is_high_pass else [slope, slope]
    return np.divide([[*zeros, 0, slope + 1, slope - 1, 0]], slope + 1)
