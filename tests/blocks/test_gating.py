"""Gate and Combine, against masks and indices worked out on whole arrays."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from renyiflow import blocks as b
from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Chunk, Tag, check_block
from tests.blocks.test_receiving import CUTS, NOON, collected
from tests.reference import draw


def bursts(kind, length, *spans):
    x = draw(kind, length).astype("c8" if kind == "complex" else "f4")
    for start, stop in spans:
        tone = 6 * np.exp(0.7j * np.arange(stop - start))
        x[start:stop] += tone if kind == "complex" else tone.real
    return x


@CUTS
@pytest.mark.parametrize(
    ("limits", "test"),
    [
        ({"above": 1.8}, lambda h: h > 1.8),
        ({"below": 1.8}, lambda h: h < 1.8),
        ({"above": 1.5, "below": 2}, lambda h: (h > 1.5) & (h < 2)),
        ({"above": 2, "below": 1.5}, lambda h: (h < 1.5) | (h > 2)),
    ],
)
def test_readings_open_the_gate_for_their_stretch(limits, test, cut):
    x = bursts("gaussian", 12_000, (3000, 4000), (9000, 9500))
    readings = collected(x, b.Entropy(every=100)).samples[0]
    mask = ndimage.maximum_filter1d(test(readings).repeat(100), 61, origin=10)
    result = collected(x, b.Gate(b.Entropy(every=100), **limits, before=20, after=40), cut=cut)
    assert 0 < mask.mean() < 1
    assert_array_equal(result.indices, np.flatnonzero(mask))
    assert_array_equal(result.samples[0], x[mask])


@pytest.mark.parametrize(
    "smoother",
    [lambda: b.FirFilter(np.ones(201) / 201), lambda: b.Resample(4800), lambda: b.Resample(4410)],
)
def test_a_controls_delay_and_rate_are_allowed_for(smoother):
    x = np.zeros(6000)
    x[2000:3000] = 1
    indices = collected(x, b.Gate(np.abs | smoother(), above=0.5), cut=500).indices
    assert_allclose([indices[0], indices[-1], len(indices)], [2000, 2999, 1000], atol=11)


@pytest.mark.parametrize("kind", ["gaussian", "complex"])
@pytest.mark.parametrize("is_live", [False, True])
def test_the_monitor_opens_the_gate_for_its_events(kind, is_live, caplog):
    x = bursts(kind, 1_200_000, (200_000, 203_000), (400_000, 900_000), (1_150_000, 1_200_000))
    source = b.IterableSource(np.split(x, 120), 1e5, live=is_live)
    (source | b.Gate(b.Monitor(), before="1 ms", after=50) | (result := b.Collect())).run()
    mask, events = np.zeros(len(x), bool), result.event_table()
    for event in events.itertuples():
        mask[event.start - 100 : event.stop + 50] = True
    assert_allclose(events.start, [200_000, 400_000, 1_150_000], atol=300)
    assert_array_equal(result.indices, np.flatnonzero(mask))
    assert_array_equal(result.samples[0], x[mask])
    assert not caplog.records


def test_a_late_event_is_told_of(caplog):
    x = bursts("complex", 600_000, (200_000, 203_000))
    collected(x, b.Gate(b.Monitor(), wait=100), rate=1e6, cut=10_000)
    assert "raise its `wait`" in caplog.text


def test_events_may_come_with_the_input(caplog):
    x = bursts("gaussian", 9000, (5000, 6000))
    indices = collected(x, b.ChangeSearch(), b.Gate(), cut=1000).indices
    assert_allclose(indices[[0, -1]], [5000, 6000], atol=20)
    assert not caplog.records
    collected(x, b.Gate(), cut=1000)
    assert caplog.text.count("no search comes before Gate") == 1


def test_gating_by_events_keeps_the_contract():
    check_block(lambda: b.Gate(b.ChangeSearch(), after=9), bursts("gaussian", 3500, (2500, 2900)))


def test_time_and_tuning_are_known_behind_a_gate():
    x = np.r_[np.zeros(4800), np.ones(10)]
    tags = [Tag(0, "time", NOON), Tag(100, "frequency", 1e6)]
    result = collected(x, b.Gate(np.abs, above=0.5), cut=999, tags=tags)
    assert result.times[0] == np.datetime64(int(NOON), "s") + np.timedelta64(100, "ms")
    assert result.to_xarray().frequency == 1e6


def test_a_gate_holds_a_bounded_number_of_samples():
    source = b.NoiseSource(length=1 << 24, chunk_length=1 << 16)
    graph = source | b.Gate(np.abs | b.FirFilter(decimation=64), above=9, before=1000)
    tracemalloc.start()
    graph.run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (1 << 24)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b.Gate(b.Entropy()), "above= or below="),
        (lambda: b.Gate(b.Monitor(), before=0.01), '"10 ms"'),
        (lambda: b.Gate(b.NoiseSource(), above=0), "Combine"),
        (lambda: b.Combine(b.Entropy(), b.Entropy()), "a function and then"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ParameterError, WiringError), match=message):
        make()


@CUTS
def test_a_reading_is_combined_with_its_own_stretch(cut):
    x = draw("complex", (2, 3050))
    readings = collected(x, b.Entropy(every=100)).samples
    combined = b.Combine(lambda h, x: x * h, b.Entropy(every=100), np.asarray)
    result = collected(x, combined, cut=cut, names=["a", "b"])
    assert_allclose(result.samples, x[:, :3000] * readings.repeat(100, axis=1), atol=1e-6)
    assert (result.names, result.chunks[0].rate) == (("a", "b"), 48e3)


@pytest.mark.parametrize("rates", [(48e3, 44.1e3), (7, 1000), (1e3, 1e3)])
def test_sources_of_different_rates_meet_in_time(rates):
    clocks = (
        b.ArraySource(np.arange(2 * rate) / rate, rate, chunk_length=cut)
        for rate, cut in zip(rates, (997, 301), strict=True)
    )
    (b.Combine(lambda *both: np.vstack(both), *clocks) | (result := b.Collect())).run()
    assert result.seconds[-1] >= 2 - 1.01 / min(rates)
    assert_allclose(result.samples, [result.seconds] * 2, rtol=0, atol=0.501 / min(rates))


def test_a_filters_delay_is_taken_out():
    ramp = np.arange(3000.0)
    inputs = b.FirFilter(np.ones(41) / 41), b.Resample(12e3), np.asarray
    result = collected(ramp, b.Combine(lambda *all: np.vstack(all), *inputs), cut=400)
    assert_allclose(result.samples[0, 20:], ramp[20:2980], atol=1e-9)
    assert_allclose(result.samples[1, 50:-50], ramp[50:2930], atol=2.01)


def test_an_input_is_nan_in_its_gaps():
    x = np.r_[np.ones(50), np.zeros(100), np.ones(50)]
    result = collected(x, b.Combine(np.add, np.asarray, b.Gate(np.abs, above=0.5)), cut=30)
    assert_array_equal(result.samples[0], np.where(x, 2, np.nan))


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_the_inputs_does_not_matter(order):
    x, tags = np.r_[np.zeros(50), np.ones(50), np.zeros(50), np.ones(50)], [Tag(0, "time", NOON)]
    inputs = [b.Gate(np.abs, above=0.5), np.asarray, b.FirFilter([0.5, 0.5], 2)][::order]
    result = collected(x, b.Combine(lambda *all: sum(all), *inputs), cut=30, tags=tags)
    assert_array_equal(result.samples[0], np.where(x, 3, np.nan))
    assert result.times[0] == np.datetime64(int(NOON), "s")


def test_what_changes_while_the_gate_is_shut_is_recorded(folder):
    x = np.tile(np.arange(4000) >= 3000, 2).astype("f4")
    tags = [Tag(0, "time", NOON), Tag(0, "frequency", 1e8)]
    tags += [Tag(4000, "frequency", 2e8), Tag(4500, "time", NOON + 100)]
    collected(x, b.Gate(np.abs, above=0.5), b.SigMFSink("a"), rate=1e3, cut=999, tags=tags)
    recording = b.FileSource("a").recording
    assert recording.values_of("frequency")[-1] == 2e8
    assert recording.values_of("time")[-1] == NOON + 102.5


@pytest.mark.parametrize("is_combined", [False, True])
def test_events_of_a_resampled_chain_count_the_outputs_samples(is_combined):
    x, watching = bursts("complex", 600_000, (200_000, 230_000)), b.Resample(3e5) | b.Monitor()
    block = b.Combine(lambda x, _: x, np.asarray, watching) if is_combined else b.Gate(watching)
    (event,) = collected(x, block, rate=1e6).event_table().itertuples()
    assert_allclose([event.start, event.stop], [200_000, 230_000], atol=1000)


def test_the_last_reading_decides_for_the_rest():
    x = draw("gaussian", 2999)
    assert_array_equal(collected(x, b.Gate(b.Entropy(every=1000), above=-9)).samples[0], x)


def test_a_gap_takes_no_memory():
    gate = b.Gate(b.Entropy(every=300), above=-9)
    chunks = (Chunk(draw("gaussian", 1000), start=start) for start in (0, 3 * 10**9))
    assert sum(out.length for chunk in chunks for out in gate.work(chunk)) == 1800
