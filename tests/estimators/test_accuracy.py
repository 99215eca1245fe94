"""The defaults against the sum over all pairs, on signals that are far from white."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import renyiflow as rf
from renyiflow import blocks as b
from tests.conftest import public_data
from tests.reference import draw, in_pieces, true_entropy, weighted_entropy

WAVES = {
    "carrier": lambda phase: np.exp(1j * phase),
    "sine": np.sin,
    "square": lambda phase: np.sign(np.sin(phase)),
}
PERIODS = np.r_[4, 32, np.exp(np.random.default_rng(15).uniform(np.log(3), np.log(20_000), 8))]


def mean_error(x, first=5000, count=6, forgetting=0.002):
    """At random times from `first` on, with the width that the estimator had then."""
    estimator, errors, done = rf.ForgettingEntropy(forgetting), [], 0
    for stop in np.unique(np.random.default_rng(0).integers(first + 1, x.shape[-1], count)):
        reading = estimator.update(x[None, ..., done:stop])[0, -1]
        errors.append(reading - weighted_entropy(x[..., :stop], estimator.sigma[0], forgetting))
        done = stop
    return np.mean(errors)


@pytest.mark.parametrize("wave", WAVES)
@pytest.mark.parametrize("period", PERIODS.round(2))
def test_periodic_signals(wave, period):
    assert abs(mean_error(WAVES[wave](2 * np.pi * np.arange(60_000) / period + 0.3))) < 0.2


@pytest.mark.parametrize("period", PERIODS[::3].round(2))
def test_two_periodic_dimensions(period):
    phase = 2 * np.pi * np.arange(60_000) / period + 0.3
    assert abs(mean_error(np.array([np.sin(phase), 1e3 * np.cos(1.7 * phase)]))) < 0.2


def test_two_carriers_jointly():
    assert abs(mean_error(np.exp(2j * np.pi * np.arange(60_000) / [[240], [171]]))) < 0.2


@pytest.mark.parametrize("forgetting", [0.005, 0.01, 0.05])
def test_a_carrier_with_a_short_memory(forgetting):
    carrier = np.exp(2j * np.pi * np.arange(20_000) / 240)
    assert abs(mean_error(carrier, count=30, forgetting=forgetting)) < 0.2


@pytest.mark.parametrize("name", ["ecg_1000", "ecg_360", "pulse_250", "seismic"])
def test_sensors(name):
    for row in np.atleast_2d(np.load(public_data("sensors") / f"{name}.npy"))[:2]:
        assert abs(mean_error(row, count=12)) < 0.2


def test_the_first_burst_of_each_recording(recordings):
    for entry in json.loads((recordings / "manifest.json").read_text()):
        for start, stop in entry.get("bursts", [])[:1]:
            form = "cu8" if entry["file"].endswith(".bin") else None
            (b.FileSource(recordings / entry["file"], form) | (sink := b.Collect())).run()
            assert abs(mean_error(sink.samples[0, :stop], start + 64)) < 0.2, entry["file"]


def test_frequent_impulses():
    x = draw("gaussian", 100_000) * np.where(
        np.random.default_rng(1).random(100_000) < 0.05, 100, 1
    )
    assert rf.ForgettingEntropy().update(x)[5000:].mean() == pytest.approx(1.37, abs=0.2)


@pytest.mark.parametrize(("kind", "most"), [("gaussian", 0.03), ("complex", 0.04)])
def test_noise_on_white_data(kind, most):
    assert rf.ForgettingEntropy().update(draw(kind, 500_000))[5000:].std() < most


@pytest.mark.parametrize("forgetting", [1e-5, 1e-12])
def test_the_history_is_bounded_however_long_the_memory(forgetting):
    estimator = rf.ForgettingEntropy(forgetting)
    reading = estimator.update(draw("gaussian", 2_000_000))[-1]
    assert reading == pytest.approx(true_entropy("gaussian"), abs=0.1)
    assert estimator.state()["history"].size < 70_000


OPENINGS = {
    "loud": lambda x: 100 * x,
    "quiet": lambda x: x / 1000,
    "silent": np.zeros_like,
    "stuck and loud": lambda x: np.round(x) * 50,
}


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("kind", ["laplacian", "complex", "carrier"])
@pytest.mark.parametrize("length", [5000, 60_000])
def test_exact_entropy_ends_right_however_the_stream_opens(opening, kind, length):
    x = np.exp(0.0123j * np.arange(300_000)) if kind == "carrier" else draw(kind, 300_000)
    x[:length] = OPENINGS[opening](x[:length])
    readings = rf.ExactEntropy().update(x)
    # A few heavy values are weighed only as well as the reservoir's few thousand samples allow.
    assert readings[-1] == pytest.approx(rf.entropy(x), abs=0.12 if "stuck" in opening else 0.1)
    assert_allclose(in_pieces(rf.ExactEntropy().update, x, longest=30_000), readings, atol=1e-6)


@pytest.mark.parametrize("kind", ["gaussian", "complex"])
def test_exact_entropy_is_swayed_by_neither_long_silence_nor_a_coarse_ending(kind):
    x = draw(kind, 200_000)
    for changed in np.r_[np.zeros(198_000), x[:2000]], np.r_[x[:-4000], 10 * x[-4000:].round()]:
        assert rf.ExactEntropy().update(changed)[-1] == pytest.approx(rf.entropy(changed), abs=0.1)


def test_exact_entropy_notices_a_late_end_to_a_loud_opening():
    x = draw("gaussian", 250_000) * np.where(np.arange(250_000) < 140_000, 100, 1)
    assert rf.ExactEntropy().update(x)[-1] == pytest.approx(rf.entropy(x), abs=0.1)


def test_a_data_frame_is_taken_by_its_columns():
    x = draw("gaussian", (2, 3000))
    table = pd.DataFrame({"flow": x[0], "level": x[1]})
    assert_array_equal(rf.ForgettingEntropy().update(table), rf.ForgettingEntropy().update(x))
    (chunk,) = b.ArraySource(table)
    assert chunk.stream.names == ("flow", "level")


@pytest.mark.parametrize(
    "take", [rf.ForgettingEntropy().update, rf.ExactEntropy(1).update, rf.entropy, b.ArraySource]
)
def test_a_transposed_array_is_pointed_out(take):
    with pytest.warns(UserWarning, match="pass their transpose"):
        take(draw("gaussian", (500, 3)))


def test_a_dead_channel_has_no_entropy_in_the_monitors_output(folder):
    x = draw("gaussian", (2, 4096)) * [[1], [0]]
    (b.ArraySource(x) | b.Monitor() | b.CsvSink("h.csv")).run()
    table = pd.read_csv("h.csv")
    assert table.iloc[:, -1].isna().all()
    assert table.iloc[:, -2].notna().all()


def test_the_filter_cancels_hum_and_leaves_the_ecg():
    ecg = np.atleast_2d(np.load(public_data("sensors") / "ecg_360.npy"))[0]
    ecg, phase = (ecg - ecg.mean()) / ecg.std(), 2 * np.pi * 60 / 360 * np.arange(len(ecg))
    error = rf.MinimumEntropyFilter().update(np.sin(phase), ecg + 2**0.5 * np.cos(phase)).error
    assert np.mean((error - ecg)[len(ecg) // 2 :] ** 2) < 10**-2.5


@pytest.mark.parametrize("hiss", [1e-2, 1e-5])
def test_the_filter_does_not_magnify_a_first_burst_by_fitting_hiss(hiss):
    x = draw("gaussian", 10_000) * np.where(np.arange(10_000) < 8000, hiss, 1)
    echo = lfilter(draw("gaussian", 16, 1) / 4, 1, x)
    miss = rf.MinimumEntropyFilter().update(x, echo + 0.1 * draw("gaussian", 10_000, 2))[0] - echo
    assert miss[8000:].std() < 0.6 * echo[8000:].std()
