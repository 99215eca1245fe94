"""Power by frequency, or by channel, for the viewer's pictures."""

import numpy as np

from renyiflow.dsp.filtering import working_type
from renyiflow.numerics.samples import Array

_FLOOR = 1e-20  # so that silence has a level


def power_of_two(most: float, low: int, high: int) -> int:
    return min(max(1 << max(int(min(most, high)).bit_length() - 1, 0), low), high)


def decibels(samples: Array, size: int, hop: int, together: int) -> Array:
    """(band, time) levels in dBFS, each the mean of so many frames. A tone reads its own power.

    One channel gives its spectrum, lowest frequency first. Several give the power of each.
    """
    from scipy import fft

    samples = samples.astype(working_type(samples, False), copy=False)
    frames = np.lib.stride_tricks.sliding_window_view(samples, size, axis=1)[:, ::hop]
    frames = frames[:, : frames.shape[1] // together * together]
    with np.errstate(all="ignore"):
        if len(samples) > 1:
            powers = np.square(np.abs(frames)).mean(axis=2).T
        else:
            window = np.hanning(size + 2)[1:-1].astype(samples.real.dtype)
            is_iq = samples.dtype.kind == "c"
            window *= (1 if is_iq else 2**0.5) / window.sum()
            spectra = (fft.fft if is_iq else fft.rfft)(frames[0] * window, overwrite_x=True)
            powers = np.square(np.abs(spectra))
        means = powers.reshape(-1, together, powers.shape[1]).mean(axis=1).T
        is_spectrum_of_iq = len(samples) == 1 and samples.dtype.kind == "c"
        return 10 * np.log10((fft.fftshift(means, 0) if is_spectrum_of_iq else means) + _FLOOR)


def band_of_bins(band: tuple[float, float], count: int, is_iq: bool) -> tuple[float, float]:
    """Bins are centred on the band's lower edge and, for real samples, on its upper one too."""
    half = (band[1] - band[0]) / (count if is_iq else count - 1) / 2
    return band[0] - half, band[1] + (-half if is_iq else half)
