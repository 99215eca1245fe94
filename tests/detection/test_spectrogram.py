import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from renyiflow.detection.band import spectrogram
from tests.scenes import noise


@pytest.mark.parametrize("bins", [128, 256, 1024, 8192])
def test_it_is_scipys(bins):
    x = noise(20 * bins, np.random.default_rng(0))
    powers, frames = np.empty((39, bins), np.float32), np.zeros(39, spectrogram.FRAME)
    spectrogram.transform(x, 0, powers, frames)
    settings = {"detrend": False, "return_onesided": False}
    _, times, expected = signal.spectrogram(x, 1, "hann", bins, bins // 2, **settings)
    assert_allclose(powers, np.fft.fftshift(expected.T, 1), rtol=1e-3, atol=1e-5)
    assert_allclose(frames["centre"], times)
    hops = np.abs(x[bins // 4 : -bins // 4].reshape(39, -1)) ** 2
    assert_allclose(frames["kurtosis"], np.mean(hops**2, 1) / np.mean(hops, 1) ** 2, rtol=1e-4)
