import csv
import datetime
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import sigmf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import renyiflow as rf
from renyiflow import blocks as b
from renyiflow.flowgraphs import Tag, check_block
from renyiflow.flowgraphs.chunk import join
from renyiflow.formats import decimals
from renyiflow.viewer.overview import Overview
from tests.reference import draw

pytestmark = pytest.mark.usefixtures("folder")

# These need a peer, and have their own tests.
LINKED = {name for name in b.__all__ if ".network." in getattr(b, name).__module__} | {"WebView"}
CASES = {
    "AdaptiveFilter": b.AdaptiveFilter,
    "JointEntropy": b.JointEntropy,
    "Add": lambda: b.Add(b.Scaler(), np.abs),
    "ArraySource": lambda: b.ArraySource(
        np.arange(90), tags=[Tag(40, "time", 1.0)], chunk_length=7
    ),
    "Bursts": lambda: b.Bursts(50, 20),
    "AnnotationSink": lambda: (
        (source := b.FileSource("in.cs16", chunk_length=11))
        | b.Health()
        | b.AnnotationSink("out.sigmf-meta", source)
    ),
    "Channeliser": lambda: b.Channeliser(3),
    "Clips": lambda: b.Clips(b.Health(), "clips"),
    "Detector": lambda: b.Statistics(32) | b.Detector(0.01),
    "EventSink": lambda: (
        b.Scenario(length=150_000, chunk_length=20_000) | b.Monitor() | b.EventSink("events")
    ),
    "FirFilter": lambda: b.FirFilter(decimation=3),
    "FrequencyShift": lambda: b.FrequencyShift(1234.5),
    "BandSearch": b.BandSearch,
    "ChangeSearch": b.ChangeSearch,
    "Divergence": lambda: b.Stack(b.Map(np.real) | b.Divergence(np.arange(9) / 4, every=3)),
    "MutualInformation": lambda: b.MutualInformation([(0, 0)], every=3),
    "Health": b.Health,
    "Combine": lambda: b.Combine(np.multiply, b.Entropy(every=7), b.FirFilter(decimation=2)),
    "FmDemodulator": lambda: b.FrequencyShift(1e4) | b.FmDemodulator(4e5),
    "Gate": lambda: b.Gate(b.FirFilter(decimation=5), above=0.5, before=3, after="4 us"),
    "IirFilter": lambda: b.IirFilter.dc_blocker(1e4),
    "Resample": lambda: b.Resample(44_100),
    "Resample by a whole ratio": lambda: b.Resample(250e3),
    "Resample up": lambda: b.Resample(np.pi * 1e6),
    "WavSink": lambda: b.WavSink("out.wav"),
    "Entropy mean": lambda: b.Entropy(every=13, reduce="mean"),
    "Entropy max": lambda: b.Entropy(every=130, reduce="max"),
    "Select by band": lambda: b.Channeliser(4) | b.Select(band=(434e6, 434.1e6)),
    "Select": lambda: b.Select([0, 0]),
    "Monitor": lambda: b.Monitor(2, frame=32),
    "Statistics": lambda: b.Statistics(32, only="shape"),
    "Timestamp": lambda: b.NoiseSource(length=90, chunk_length=7) | b.Timestamp(),
    "Callback": lambda: b.Callback(id),
    "Collect": b.Collect,
    "CsvSink": lambda: b.CsvSink("out.csv"),
    "Density": lambda: b.Density([-1, 0, 2], 0.3, 0.3, every=9),
    "Entropy": b.Entropy,
    "Entropy every": lambda: b.Entropy(every=13),
    "Entropy exact": lambda: b.Entropy(rf.ExactEntropy(), every=3),
    "FileSource": lambda: b.FileSource("in.cs16", frequency=1e6, chunk_length=11),
    "Head": lambda: b.Head(300),
    "IterableSource": lambda: b.IterableSource(iter(range(90)), chunk_length=7),
    "Map": lambda: b.Map(np.tanh),
    "NoiseSource": lambda: b.NoiseSource(iq=True, channels=2, length=90, chunk_length=7),
    "NpySink": lambda: b.NpySink("out.npy"),
    "PlotSink": lambda: b.PlotSink("out.png"),
    "RawSink": lambda: b.RawSink("out.bin", "ri16_be"),
    "Scaler": b.Scaler,
    "Scenario": lambda: b.Scenario(length=150_000, chunk_length=20_000),
    "Throttle": b.Throttle,
    "TruthSink": lambda: b.Scenario(length=150_000, chunk_length=20_000) | b.TruthSink("truth"),
    "SigMFSink": lambda: b.SigMFSink("out"),
    "Stack": lambda: b.Stack(b.Scaler() | b.Entropy(), b.Entropy()),
    "Tee": lambda: b.Tee(b.Scaler() | b.NpySink("out.npy"), b.Head(5)),
    "ToneSource": lambda: b.ToneSource(0.1, length=90, chunk_length=7),
}


@pytest.mark.parametrize("name", sorted({*CASES, *b.__all__} - LINKED))
def test_conformance(name):
    np.arange(200, dtype="i2").tofile("in.cs16")
    check_block(CASES[name], result=lambda block: getattr(block, "samples", None))


def samples_of(graph):
    return join(list(graph)).samples


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("gaussian", stats.norm(0, 3)),
        ("laplacian", stats.laplace(0, 4.5**0.5)),
        ("uniform", stats.uniform(-(27**0.5), 108**0.5)),
    ],
)
def test_noise_has_its_distribution_however_it_is_cut(name, distribution):
    whole = samples_of(b.NoiseSource(name, 3, iq=True, channels=2, length=20_000))
    cut = samples_of(b.NoiseSource(name, 3, iq=True, channels=2, length=20_000, chunk_length=333))
    assert_array_equal(whole, cut)
    assert stats.kstest(whole[1].imag, distribution.cdf).pvalue > 0.01


def test_tone_bursts():
    found = samples_of(
        b.ToneSource(-100, 2, iq=True, rate=800, length=40, chunk_length=7) | b.Bursts(10, 3)
    )
    index = np.arange(40)
    assert_allclose(found[0], 2 * np.exp(-2j * np.pi * index / 8) * (index % 10 >= 7), atol=1e-6)


def test_an_iterable_may_reuse_its_buffer():
    def driver(buffer):
        for value in range(3):
            buffer[:] = value
            yield buffer

    assert_array_equal(samples_of(b.IterableSource(driver(np.empty(2)))), [[0, 0, 1, 1, 2, 2]])


@pytest.mark.parametrize("kind", ["laplacian", "complex"])
def test_scaler_gives_zero_mean_and_unit_variance(kind):
    x = (draw(kind, (2, 100_000)) + 10) * [[1e-7], [1e7]]
    x[:, 50] = np.nan
    y = samples_of(b.ArraySource(x) | b.Scaler())
    assert_array_equal(np.flatnonzero(np.isnan(y[0])), [50])
    assert_allclose(y[:, 100:].mean(axis=1), 0, atol=0.01)
    assert_allclose(y[:, 100:].var(axis=1), 1, atol=0.015)


def test_every_gives_the_reading_after_each_group():
    x = draw("complex", (2, 1050))
    found = samples_of(b.ArraySource(x, chunk_length=77) | b.Entropy(every=100, window=20))
    assert_allclose(found, rf.ForgettingEntropy(window=20).update(x)[:, 99::100], atol=1e-6)


def test_density_is_read_after_each_group():
    x, estimator = draw("gaussian", (2, 250)), rf.RunningDensity(0.2)
    estimator.update(x[:, :200])
    found = samples_of(b.ArraySource(x, chunk_length=77) | b.Density([0, 1, 2], 0.2, every=100))
    assert found.shape == (6, 2)
    assert_allclose(found[:, 1], estimator.at([0, 1, 2]).ravel())


def test_csv_keeps_every_digit():
    x = draw("complex", (2, 5))
    (b.ArraySource(x, 4) | b.CsvSink("x.csv")).run()
    header, *rows = csv.reader(Path("x.csv").read_text().splitlines())
    assert header == ["sample", "seconds", "signal_0_i", "signal_0_q", "signal_1_i", "signal_1_q"]
    assert_array_equal(np.float64(rows[3]), [3, 0.75, *x[:, 3].copy().view(float)])


def test_csv_keeps_large_integers():
    values = [10**10, 2**53 + 1, -1_700_000_000_123_456_789]
    (b.ArraySource(values) | b.CsvSink("x.csv")).run()
    assert [int(line.split(",")[1]) for line in Path("x.csv").read_text().split()[1:]] == values


def test_fast_decimals_are_pythons():
    values = np.r_[
        0, -0.9999999, 9.9999996, 1e17, draw("gaussian", 2000) * np.geomspace(1e-8, 1e9, 2000)
    ]
    text = bytes(decimals.as_csv(np.array([values] * 3), [0, 6, 9])).decode()
    assert text == "".join(f"{value:.0f},{value:.6f},{value:.9f}\n" for value in values)


@pytest.mark.parametrize("shape", [(0,), (100,), (3, 100)])
def test_npy_is_what_numpy_reads(shape):
    x = draw("gaussian", shape)
    (b.ArraySource(x, chunk_length=30) | b.NpySink("x.npy")).run()
    assert_array_equal(np.load("x.npy"), x, strict=True)


def test_sigmf_is_what_the_sigmf_package_reads():
    x = draw("complex", (2, 100)).astype("c8")
    noon = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC).timestamp()
    tags = [Tag(0, "frequency", 1e6), Tag(40, "time", noon)]
    (b.ArraySource(x, 48e3, tags=tags, chunk_length=30) | b.SigMFSink("x.sigmf-meta")).run()
    recording = sigmf.fromfile("x.sigmf-meta")
    recording.validate()
    assert_array_equal(recording.read_samples().T, x)
    assert recording.get_captures()[1] == {
        "core:sample_start": 40,
        "core:frequency": 1e6,
        "core:datetime": "2026-01-01T12:00:00.000000Z",
    }
    assert set(tags) < set(join(list(b.FileSource("x"))).tags)


def test_an_overview_is_the_same_as_reducing_the_whole():
    x, overview = draw("gaussian", (2, 16 * 1500)), Overview()
    for start in range(0, x.shape[1], 777):
        overview.add(start, x[:, start : start + 777])
    columns = x.reshape(2, 1500, 16)
    assert_allclose(overview.means[:, :1500], columns.mean(axis=2), atol=1e-12)
    assert_array_equal(overview.lows[:, :1500], columns.min(axis=2))
    assert_array_equal(overview.highs[:, :1500], columns.max(axis=2))


@pytest.mark.parametrize("channels", [1, 1500])
def test_the_plot_draws_something_in_colour(channels):
    source = b.NoiseSource(channels=channels, length=500)
    (source | b.Entropy() | b.PlotSink("h.png", r"$\not{maths$")).run()
    assert (np.ptp(matplotlib.image.imread("h.png")[..., :3], axis=2) > 0.2).sum() > 1000


@pytest.mark.parametrize("shape", [(16, 16), (300, 1000), (4096, 33), (17, 5000)])
def test_many_channels_are_interleaved(shape):
    x = np.random.default_rng(0).integers(-128, 128, shape) / 128
    (b.ArraySource(x) | b.NpySink("x.npy") | b.RawSink("x", "u8") | b.CsvSink("x.csv")).run()
    assert_array_equal(np.load("x.npy"), x)
    assert_array_equal(np.fromfile("x", np.uint8), x.T.ravel() * 128 + 128)
    assert_array_equal(np.loadtxt("x.csv", delimiter=",", skiprows=1)[:, 1:], x.T)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", np.longdouble])
@pytest.mark.parametrize("stored", ["u1", "<i2", ">i2", "<i4"])
def test_integer_formats_round_and_saturate(stored, dtype, folder):
    x, limits = np.array([0.25, -0.5, 3, -3, np.nan, -np.inf], dtype), np.iinfo(stored)
    name = f"r{stored[-2]}{limits.bits}" + "_be" * (">" in stored)
    (b.ArraySource(x) | b.RawSink("a.bin", name)).run()
    half, middle = 2 ** (limits.bits - 1), (limits.min + limits.max + 1) // 2
    expected = [middle + half // 4, middle - half // 2, limits.max, limits.min, middle, limits.min]
    assert np.fromfile("a.bin", stored).tolist() == expected
