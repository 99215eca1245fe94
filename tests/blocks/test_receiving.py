"""The blocks of a receive chain, against SciPy on the whole array."""

import functools
import wave

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from scipy.io import wavfile

from benchmarks import broadcast
from renyiflow import blocks as b
from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Chunk, Clock, Tag, check_block
from tests.reference import draw

pytestmark = pytest.mark.usefixtures("folder")
KINDS = pytest.mark.parametrize("kind", ["gaussian", "complex"])
CUTS = pytest.mark.parametrize("cut", [None, 1013, 7])
NOON = 1.7e9


def collected(x, *blocks, rate=48e3, cut=None, **settings):
    source = b.ArraySource(x, rate, chunk_length=cut, **settings)
    functools.reduce(lambda a, z: a | z, [source, *blocks, result := b.Collect()]).run()
    return result


@KINDS
@CUTS
def test_iir_filter_is_sosfilt(kind, cut):
    x, sos = draw(kind, (3, 5000)), signal.ellip(7, 0.5, 70, 0.05, output="sos")
    assert_allclose(
        collected(x, b.IirFilter(sos), cut=cut).samples, signal.sosfilt(sos, x), 0, 1e-12
    )


def test_an_invalid_sample_does_not_spoil_an_iir_filter():
    x, sos = draw("gaussian", 3000), signal.butter(4, 0.1, output="sos")
    x[700] = 0
    expected = signal.sosfilt(sos, x)
    x[700], expected[700] = np.inf, np.nan
    assert_allclose(collected(x, b.IirFilter(sos), cut=500).samples[0], expected)


def gain_at(hertz, block, rate):
    tone = np.exp(2j * np.pi * hertz / rate * np.arange(40_000))
    return 20 * np.log10(abs(collected(tone, block, rate=rate).samples[0, -1]))


@pytest.mark.parametrize("hertz", [100, 2122, 15_000])
def test_deemphasis_is_that_of_the_circuit(hertz):
    circuit = -10 * np.log10(1 + (2 * np.pi * hertz * 75e-6) ** 2)
    assert gain_at(hertz, b.IirFilter.deemphasis(), 240e3) == pytest.approx(circuit, abs=0.12)


def test_dc_blocker():
    gains = [gain_at(hertz, b.IirFilter.dc_blocker(20), 8e3) for hertz in (1e-3, 20, 2000)]
    assert gains[0] < -80
    assert_allclose(gains[1:], [-3.01, 0], atol=0.01)


@pytest.mark.parametrize(
    ("sos", "message"),
    [
        (signal.butter(4, 0.1), "tf2sos"),
        (([1, 2], [1, 2, 3]), "tf2sos"),
        (signal.butter(5, 0.1), "tf2sos"),  # which has the shape of two sections
        ([1, 0, 0, 1, -1.5, 0], "unstable"),
        ([1, 0, 0, 1, np.nan, 0], "finite"),
    ],
)
def test_what_is_not_a_filter_is_refused(sos, message):
    with pytest.raises(ParameterError, match=message):
        b.IirFilter(sos)


def test_a_function_that_would_restart_its_filter_is_refused():
    sos, x = signal.butter(2, 0.1, output="sos"), draw("gaussian", 900)
    for function in (lambda s: signal.sosfilt(sos, s), functools.partial(signal.sosfilt, sos)):
        assert_allclose(collected(x, function).samples[0], signal.sosfilt(sos, x))
        with pytest.raises(WiringError, match="use IirFilter"):
            collected(x, function, cut=100)
    collected(x, lambda s: signal.sosfilt(sos, s, zi=np.zeros((1, 1, 2)))[0], cut=100)


@KINDS
@CUTS
@pytest.mark.parametrize(("up", "down"), [(1, 10), (147, 160), (3, 1), (24, 125), (1, 1), (1, 700)])
def test_resample_is_resample_poly(kind, cut, up, down):
    x = draw(kind, (2, 4001))
    result = collected(x, b.Resample(48e3 * up / down), cut=cut)
    expected = signal.resample_poly(x, up, down, axis=1)
    assert_allclose(result.samples, expected, rtol=0, atol=1e-12)
    assert_allclose(result.seconds, np.arange(expected.shape[1]) * down / up / 48e3, atol=1e-12)


@pytest.mark.parametrize("rate", [48e3 / np.pi, 48e3 * np.e, 48_000.05, 44_099])
def test_any_rate_keeps_a_tone_and_its_phase(rate):
    tone = np.exp(2j * np.pi * 1000 / 48e3 * np.arange(200_000)).astype(np.complex64)
    y = collected(tone, b.Resample(rate), cut=30_011).samples[0]
    assert (y.dtype, len(y)) == (np.complex64, np.ceil(len(tone) * rate / 48e3))
    assert_allclose(y[99:-99], np.exp(2j * np.pi * 1000 / rate * np.arange(len(y)))[99:-99], 2e-3)


@pytest.mark.parametrize("rate", [12e3, 44.1e3, 96e3])
def test_times_and_tunings_survive_resampling(rate):
    x = np.zeros(9000)
    x[6000] = 1
    tags = [Tag(0, "frequency", 1e6), Tag(13, "time", NOON), Tag(4001, "frequency", 2e6)]
    result = collected(x, b.FirFilter(decimation=2), b.Resample(rate), cut=1000, tags=tags)
    peak = result.samples[0].argmax()
    assert result.seconds[peak] == pytest.approx(6000 / 48e3, abs=0.51 / rate)
    since_tag = (result.times[peak] - np.datetime64(int(NOON), "s")) / np.timedelta64(1, "s")
    assert since_tag == pytest.approx(result.seconds[peak] - 13 / 48e3, abs=2e-6)
    clock = Clock()
    assert sum(map(clock.follow, result.chunks)) == 1
    assert clock.seconds(clock.tuning.index) == pytest.approx(4001 / 48e3, abs=2 / min(rate, 24e3))


def test_each_side_of_a_gap_is_resampled_in_its_place():
    x, block = draw("gaussian", 3000), b.Resample(32e3)
    x[1000:2001] = 0
    parts = Chunk(x[:1000], 48e3), Chunk(x[2001:], 48e3, 2001)
    chunks = [out for part in parts for out in block.work(part)] + [*block.drain()]
    indices = np.concatenate([chunk.source_indices() for chunk in chunks])
    assert_array_equal(indices, np.r_[:667, 1334:2000])
    found = np.concatenate([chunk.samples[0] for chunk in chunks])
    assert_allclose(found, signal.resample_poly(x, 2, 3)[indices], atol=1e-12)


@pytest.mark.parametrize("rate", [250e3, 300e3])
def test_a_monitor_behind_a_resampler_dates_its_events(rate):
    x = draw("complex", 1_000_000).astype(np.complex64)
    x[400_000:500_000] += np.exp(2j * np.pi * 0.03 * np.arange(100_000))
    tags = [Tag(0, "frequency", 1e8)]
    result = collected(x, b.Resample(rate), b.Monitor(), rate=1e6, tags=tags)
    (event,) = result.event_table().itertuples()
    assert_allclose([event.seconds, event.duration], [0.4, 0.1], atol=2e-3)
    assert event.frequency == pytest.approx(1e8 + 30e3, abs=300)


@CUTS
def test_fm_demodulator_gives_the_message(cut):
    message = np.sin(np.arange(3000) / 9)
    x = 1e-3 * np.exp(2j * np.pi * 5e3 / 48e3 * message.cumsum())
    result = collected(x, b.FmDemodulator(5e3), cut=cut, tags=[Tag(0, "frequency", 1e8)])
    assert_allclose(result.samples[0], message, atol=1e-12)
    assert "frequency" not in result.to_xarray().coords


def test_fm_of_silence_is_silent():
    x = np.array([0, -1, 0, -1j, 0, -1 - 1j, 0], complex)
    assert not collected(x, b.FmDemodulator(5e3)).samples.any()


@pytest.mark.parametrize(
    ("block", "kind", "rate", "message"),
    [
        (lambda: b.FmDemodulator(5e3), "gaussian", 48e3, "takes I/Q"),
        (lambda: b.FmDemodulator(5e3), "complex", None, "give the source a rate"),
        (lambda: b.Resample(5e3), "complex", None, "give the source a rate"),
        (b.IirFilter.deemphasis, "complex", None, "give the source a rate"),
        (lambda: b.WavSink("a.wav"), "complex", None, "give the source a rate"),
        (lambda: b.WavSink("a.wav"), "complex", 0.5, "Resample"),
        (lambda: b.Select(band=(1e3, 3e3)), "complex", 48e3, r"FrequencyShift\(-2000\)"),
    ],
)
def test_an_input_that_does_not_suit_is_refused(block, kind, rate, message):
    with pytest.raises(WiringError, match=message):
        collected(draw(kind, 100), block(), rate=rate)


def test_the_broadcast_chain_reaches_60_db():
    broadcast.record("station.cu8", seconds=0.5)
    broadcast.receiver("station.cu8", "audio.wav").run()
    rate, audio = wavfile.read("audio.wav")
    assert (rate, len(audio)) == (48_000, 24_000)
    assert broadcast.sinad(audio) > 60


@KINDS
def test_other_programs_read_our_wav(kind):
    x = (draw(kind, (2, 900)) / 9).astype("c8" if kind == "complex" else "f4")
    collected(x, b.WavSink("a.wav"), b.WavSink("b.wav", "s16"), cut=77)
    tracks = np.ascontiguousarray(x.T).view("f4")
    assert_array_equal(wavfile.read("a.wav")[1], tracks)
    assert_allclose(soundfile.read("b.wav")[0], tracks, atol=2**-16)
    with wave.open("b.wav") as file:
        assert (file.getframerate(), file.getnframes()) == (48_000, 900)


def test_a_wav_of_iq_plays_back():
    x = draw("complex", 900).astype("c8")
    collected(x, b.WavSink("a.wav"))
    (chunk,) = b.FileSource("a.wav")
    assert chunk.rate == 48e3
    assert_array_equal(chunk.samples[0], x)


def test_a_long_wav_is_rf64(folder):
    sink = b.WavSink("a.wav")
    sink.count = 1 << 31
    with (folder / "a.wav").open("wb") as file:
        file.truncate(file.write(sink.header(Chunk(np.empty(0), 48e3))) + 4 * sink.count)
    assert (soundfile.info("a.wav").format, soundfile.info("a.wav").frames) == ("RF64", 1 << 31)


def test_raw_samples_are_not_called_wav():
    with pytest.raises(ParameterError, match="use WavSink"):
        b.RawSink("a.wav", "s16")


def test_a_band_picks_the_channels_that_overlap_it():
    blocks = b.Channeliser(8), b.Select(band=(100.007e6, 100.015e6))
    result = collected(draw("complex", 900), *blocks, tags=[Tag(0, "frequency", 1e8)])
    assert_array_equal(result.to_xarray().frequency, [100.006e6, 100.012e6])
    with pytest.raises(WiringError, match="they reach from -27000 to 21000"):
        collected(draw("complex", 900), b.Channeliser(8), b.Select(band=(1e8, 2e8)))


@pytest.mark.parametrize("reduce", ["mean", "min", "max"])
@CUTS
def test_a_stretch_is_reduced(reduce, cut):
    x = draw("gaussian", (2, 3050))
    readings = collected(x, b.Entropy()).samples[:, :3000].reshape(2, -1, 100)
    result = collected(x, b.Entropy(every=100, reduce=reduce), cut=cut)
    assert_allclose(result.samples, getattr(np, f"nan{reduce}")(readings, axis=2), atol=1e-6)


def test_the_greatest_reading_shows_a_short_burst():
    x = draw("gaussian", 100_000)
    x[51_000:53_000] *= 4
    last, most = (collected(x, b.Entropy(every=10_000, reduce=how)) for how in ("last", "max"))
    assert np.ptp(last.samples[0, 1:]) < 0.15
    assert most.samples[0, 5] > np.median(most.samples) + 1


def test_a_whole_receiver_keeps_the_contract():
    def make():
        audio = b.Resample(250e3) | b.FmDemodulator(75e3) | b.IirFilter.deemphasis()
        return audio | b.Resample(48e3) | b.WavSink("a.wav")

    check_block(make, draw("complex", 2000))


def test_integer_sound_keeps_its_values():
    sound = np.int16(draw("gaussian", (2, 500)) * 3000)
    collected(sound, b.WavSink("a.wav", "s16"))
    assert_array_equal(wavfile.read("a.wav")[1], sound.T)


def test_names_reach_files(folder):
    x, names = draw("gaussian", (2, 500)), ["Flow", "Level"]
    both = b.Stack(b.Entropy(), b.Select("Level") | b.Entropy()) | b.CsvSink("both.csv")
    one = b.Select("Flow") | b.Entropy() | b.CsvSink("one.csv")
    collected(x, [both, one, b.SigMFSink("a")], rate=None, names=names)
    headers = [(folder / name).read_text().split()[0] for name in ("both.csv", "one.csv")]
    assert headers == ["sample,entropy_Flow,entropy_Level_1,entropy_Level_2", "sample,entropy_Flow"]
    assert b.FileSource("a").channel_names == ("Flow", "Level")
