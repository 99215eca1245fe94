import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from renyiflow import blocks as b
from renyiflow.dsp.filtering import low_pass
from renyiflow.errors import ParameterError
from renyiflow.flowgraphs import Tag, check_block
from renyiflow.flowgraphs.chunk import join
from tests.reference import draw


def through(block, x, rate=None, chunk_length=777, **settings):
    return join(list(b.ArraySource(x, rate, chunk_length=chunk_length, **settings) | block))


def tone(cycles, length):
    return np.exp(2j * np.pi * cycles * np.arange(length))


@pytest.mark.parametrize("kind", ["complex", "gaussian"])
@pytest.mark.parametrize("channels", [1, 2, 7, 64])
@pytest.mark.parametrize("is_wide", [False, True])
def test_channeliser_is_mixing_filtering_and_decimating(kind, channels, is_wide):
    x, taps = draw(kind, (2, 80_000)), signal.firwin(5 * channels + 3, 0.4 / channels)
    x = x if is_wide else x.astype("c8" if kind == "complex" else "f4")
    phases = channels if kind == "complex" else 2 * channels
    out = through(b.Channeliser(channels, taps), x, chunk_length=50_001)
    offset = -(channels // 2) if kind == "complex" else 0.5
    assert_allclose(out.centres, np.tile((np.arange(channels) + offset) / phases, 2))
    assert (out.delay, out.decimation) == ((len(taps) - 1) / 2, phases)
    for row in {0, channels // 2, channels - 1, 2 * channels - 1}:
        mixed = x[row // channels] * tone(-out.centres[row], x.shape[1])
        expected = signal.lfilter(taps, 1, mixed)[phases - 1 :: phases]
        assert_allclose(out.samples[row], expected, atol=1e-9 if is_wide else 2e-6)


@pytest.mark.parametrize("channels", [4, 64, 65_536])
def test_no_power_is_lost_on_an_edge_and_little_leaks_past_it(channels):
    for place in 0, 0.25, 0.5:
        out = through(
            b.Channeliser(channels), tone(place / channels, 13 * channels), chunk_length=None
        )
        powers = np.abs(out.samples[:, -1]) ** 2
        assert powers[channels // 2 : channels // 2 + 2].sum() == pytest.approx(1, abs=0.06)
        assert powers[channels // 2 - 1] < 1e-7
    assert_allclose(powers[channels // 2 : channels // 2 + 2], 0.5, atol=0.001)


def test_the_default_prototype_is_80_db_down_a_third_of_a_channel_past_the_edge():
    cycles, response = signal.freqz(low_pass(32), worN=8192, fs=32)
    assert np.abs(response[cycles > 0.5 + 1 / 3]).max() < 1e-4


@pytest.mark.parametrize("kind", ["complex", "gaussian"])
@pytest.mark.parametrize("taps", [draw("gaussian", 1), draw("gaussian", 50), draw("complex", 9)])
@pytest.mark.parametrize("decimation", [1, 3, 100])
def test_fir_filter_is_scipys(kind, taps, decimation):
    x = draw(kind, (3, 40_000))
    expected = signal.lfilter(taps, 1, x)[:, decimation - 1 :: decimation]
    assert_allclose(
        through(b.FirFilter(taps, decimation), x, chunk_length=35_000).samples, expected, atol=1e-9
    )


def test_nan_spreads_no_further_than_the_taps():
    x = np.ones(100)
    x[40] = np.nan
    assert_array_equal(
        np.flatnonzero(np.isnan(through(b.FirFilter([1, 2, 3]), x).samples)), [40, 41, 42]
    )


def test_a_shift_moves_the_signal_and_its_tuning():
    x, tags = tone(0.1, 10_000), [Tag(0, "frequency", 1e6)]
    out = through(b.FrequencyShift(-100), x, 1000, chunk_length=4500, tags=tags)
    assert_allclose(out.samples, 1, atol=1e-9)
    assert out.tags == (Tag(0, "frequency", 1e6 + 100),)


@pytest.mark.parametrize("make", [lambda: b.Channeliser(5), lambda: b.FirFilter([1j, 2], 3)])
def test_filters_conform_on_iq_too(make):
    check_block(make, draw("complex", (2, 700)))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b.Channeliser(65_537), "65,536"),
        (lambda: b.Channeliser(4, [1j]), "real"),
        (lambda: b.FirFilter([]), "taps"),
        (lambda: b.FirFilter([np.nan]), "finite"),
        (lambda: through(b.FrequencyShift(1000), np.ones(9)), "beyond half the rate"),
    ],
)
def test_bad_settings_are_named(make, words):
    with pytest.raises(ParameterError, match=words):
        make()
