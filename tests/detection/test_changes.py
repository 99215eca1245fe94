"""One event for each change in a real channel, and none for what is steady."""

import json
import logging
import time
from pathlib import Path

import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

from renyiflow import blocks as b
from renyiflow.cli import app
from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Chunk, Tag, check_block
from tests.scenes import covered, events_of
from tests.sensors import CHANGES, STEADY, correlated, skab_scores


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def right(events, start, stop, within):
    """How many channels have one event, and that in the right place."""
    channels = [event["channel"] for event in events]
    return sum(
        channels.count(e["channel"]) == 1
        and max(abs(e["start"] - start), abs(e["stop"] - stop)) <= within
        for e in events
    )


@pytest.mark.parametrize("offset", [0, 1000, -1e9])
@pytest.mark.parametrize(
    ("rise", "within"),
    [(np.full(20_000, 100), 0), (np.full(20_000, 1), 50), (np.linspace(0, 50, 20_000), 256)],
    ids=["100 deviations", "one", "ramp"],
)
def test_a_change_of_mean_is_one_event_at_any_offset(rise, within, offset, rng):
    x = offset + rng.normal(size=(20, 30_240))
    x[:, 10_240:] += rise
    events = events_of(x)
    assert right(events, 10_240, 30_240, within) >= 19
    assert {(each["trigger"], each["unfinished"]) for each in events} == {("offset", True)}


@pytest.mark.parametrize(
    ("name", "trigger", "within"),
    [
        ("Mean by 2 deviations", "offset", 20),
        ("Deviation doubled", "level", 64),
        ("Deviation halved", "level", 64),
        ("To two values", "shape", 64),
        ("To uniform", "shape", 1000),
        ("To Laplacian", "shape", 1000),
    ],
)
def test_any_change_of_distribution_is_placed_and_named(name, trigger, within, rng):
    x = rng.normal(size=(20, 60_000))
    x[:, 35_000:45_000] = CHANGES[name](x[:, 35_000:45_000], rng)
    events = events_of(x)
    assert right(events, 35_000, 45_000, within) >= 18
    assert sum(each["trigger"] == trigger for each in events) >= 18


def test_a_tone_under_the_noise(rng):
    x = rng.normal(size=(10, 60_000))
    x[:, 35_000:39_096] += 0.5 * np.cos(rng.uniform(0.2, 3, (10, 1)) * np.arange(4096))
    assert right(events_of(x), 35_000, 39_096, 2000) >= 9


@pytest.mark.parametrize("name", STEADY)
def test_what_is_steady_is_normal(name, rng):
    assert not events_of(STEADY[name]((8, 100_000), rng))
    short = events_of(STEADY[name]((200, 1000), rng), baseline=400, false_alarms=2e-7)
    assert len(short) <= (3 if name in ("Random walk", "Correlated by 0.99") else 0)


@pytest.mark.parametrize("name", ["Gaussian", "Uniform", "Log-normal", "Hum", "Correlated by 0.9"])
def test_the_rate_of_false_alarms_is_a_bound(name, rng):
    assert len(events_of(STEADY[name]((10, 200_000), rng), false_alarms=1e-4)) <= 20


@pytest.mark.parametrize("name", ["ecg_360", "ecg_1000", "pulse_250"])
@pytest.mark.parametrize("first", [0, 3000, 7000])
def test_a_heartbeat_is_normal_and_its_loss_is_not(name, first, recordings, rng):
    x = np.load(recordings.parent / "sensors" / f"{name}.npy")[first:].astype(float)
    assert not events_of(x, "signal")
    x[20_000:26_000] = np.median(x) + x.std() * 0.01 * rng.normal(size=6000)
    is_flagged = covered(events_of(x, "signal"), len(x))
    assert is_flagged[20_000:26_000].mean() > 0.8 and is_flagged.sum() < 8000


def test_skab(recordings):
    f1, false_alarms = skab_scores(recordings.parent / "sensors" / "skab")
    assert f1 >= 0.79 and false_alarms <= 0.135


def test_a_baseline_is_a_count_or_an_array(rng):
    x = correlated(0.6, (3, 1000), rng)
    x[1, 600:800] += 4
    (counted,) = events_of(x, baseline=391)
    (given,) = events_of(x[:, 391:], baseline=x[:, :391])
    assert (counted["channel"], counted["start"], counted["stop"]) == pytest.approx(
        (1, 600, 800), abs=8
    )
    assert (given["start"], given["stop"]) == pytest.approx((209, 409), abs=8)
    (whole,) = events_of(x[1, 600:800], baseline=x[0])
    assert (whole["start"], whole["stop"]) == pytest.approx((0, 200), abs=3)


def test_a_short_table_is_judged_by_its_first_third(rng):
    x = rng.normal(size=1000)
    x[600:] += 3
    assert right(events_of(x), 600, 1000, 8) == 1


def test_an_onset_comes_at_once_and_shares_its_id(rng):
    x = rng.normal(size=20_000)
    x[10_000:15_000] += 3
    chunks = b.ArraySource(x, chunk_length=16) | b.ChangeSearch()
    (heard, onset), (_, final) = [(chunk.stop, event) for chunk in chunks for event in chunk.events]
    assert (onset["kind"], final["kind"], onset["id"]) == ("onset", "signal", final["id"])
    assert heard <= 10_032 and "unfinished" not in final


def test_a_lasting_change_becomes_the_baseline_if_asked(rng):
    x = rng.normal(size=40_000)
    x[10_000:] += 5
    x[30_000:31_000] += 5
    lasting, later = events_of(x, settle=8000)
    assert lasting["lasting"] and lasting["stop"] == pytest.approx(18_000, abs=16)
    assert right([later], 30_000, 31_000, 3) == 1 and later["mean"] == pytest.approx(
        [5, 10], abs=0.2
    )


@pytest.mark.parametrize("step", [lambda x: 3 * x, lambda x: x + 100])
def test_a_burst_on_top_of_a_step(step, rng):
    x = rng.normal(size=60_000)
    x[30_000:31_000] *= 2
    x[10_000:50_000] = step(x[10_000:50_000])
    burst, whole = events_of(x)
    assert right([burst], 30_000, 31_000, 50) == right([whole], 10_000, 50_000, 50) == 1


def test_a_long_merge_keeps_the_ends(rng):
    x = rng.normal(size=200_000)
    x[10_000:11_000] += 3
    x[40_000:41_000] += 3
    assert right(events_of(x, merge=50_000), 10_000, 41_000, 32) == 1


@pytest.mark.parametrize("baseline", [None, 5000])
def test_a_smooth_cycle_may_neither_jump_nor_leave_its_range_far_behind(baseline, rng):
    times = np.arange(30_000)
    x = np.round(20 + 5 * np.sin(2 * np.pi * times / 1440) + 0.1 * rng.normal(size=30_000), 1)
    x[12_000:] += 6
    x[25_000:] += np.linspace(0, 100, 5000)
    jump, *_, ramp = events_of(x, baseline=baseline)
    assert jump["start"] == 12_000 and jump["change"] == pytest.approx(6, abs=0.5)
    assert 25_000 <= ramp["start"] < 27_500 and ramp["unfinished"]


def test_a_lesser_change_is_a_tail_only_if_it_follows_at_once(rng):
    x = rng.normal(size=(3, 20_000))
    x[:, 8000:12_000] += 20
    x[0, 13_500:14_500] += 4
    x[1, 12_000:18_000] += 4
    x[2, 12_000:12_500] += 4
    found = sorted((e["channel"], e["start"], e["stop"]) for e in events_of(x, baseline=5000))
    expected = [(0, 8000, 12_000), (0, 13_500, 14_500), (1, 8000, 18_000), (2, 8000, 12_000)]
    np.testing.assert_allclose(found, expected, atol=20)


@pytest.mark.parametrize("chunk_length", [500, None])
def test_a_change_after_a_dropout_is_its_own(chunk_length, rng):
    x = 10 + rng.normal(size=20_000)
    x[8000:14_000] = 3
    x[14_000:14_200] += 8
    events = events_of(b.ArraySource(x, chunk_length=chunk_length), settle=3000)
    assert [(e["kind"], e["start"], e["stop"]) for e in events] == [
        ("stuck", 8000, 14_000),
        ("signal", 14_000, 14_200),
    ]


def test_a_quantised_step_is_no_clipping(rng):
    x = np.round(20 + 0.03 * rng.normal(size=(20, 5000)), 1)
    x[:, 3000:3500] += 1
    assert {each["kind"] for each in events_of(x, baseline=1000)} == {"signal"}


def test_a_column_that_starts_late_is_warned_of_and_then_watched(caplog, rng):
    x = rng.normal(size=2000)
    x[:500], x[1000:1500] = np.nan, x[1000:1500] + 10
    assert right(events_of(x, "signal", baseline=400), 1000, 1500, 1) == 1
    assert "too few valid samples" in caplog.text


def test_a_data_frames_baseline_is_matched_by_name(rng):
    table = pandas.DataFrame(rng.normal([3, 20], size=(2000, 2)), columns=["P", "T"])
    assert not events_of(b.ArraySource(table[1000:]), baseline=table[:1000][["T", "P"]])


@pytest.mark.parametrize("length", [100, 1000])
def test_a_short_table_resumes(length, folder, rng):
    x = rng.normal(size=length)
    x[-20:] += 50
    for _ in range(2):
        (b.ArraySource(x) | b.Monitor() | b.EventSink("e.jsonl")).run("checkpoint")
        events = map(json.loads, Path("e.jsonl").read_text().splitlines())
        assert [(e["kind"], e["start"]) for e in events] == [
            ("onset", length - 20),
            ("signal", length - 20),
        ]


def test_missing_samples_are_no_change_and_hide_none(rng):
    x = 50 + rng.normal(size=(3, 30_000))
    x[0, 9000::3], x[1, 12_000:14_000], x[2, :5000] = np.nan, np.inf, np.nan
    x[:, 20_000:25_000] += 3
    events = events_of(x, "signal")
    assert right(events, 20_000, 25_000, 10) == len(events) == 3


def test_a_stuck_sensor_is_reported_once(rng):
    x = rng.normal(size=30_000)
    x[10_000:12_000], x[20_000:20_200] = 0.3, -0.1
    assert [(e["kind"], round(e["start"], -2)) for e in events_of(x)] == [
        ("stuck", 10_000),
        ("signal", 20_000),
    ]


def test_a_switch_that_never_moved_in_its_baseline():
    (event,) = events_of(np.repeat([0, 1, 0], [700, 100, 300]), baseline=400)
    assert (event["start"], event["stop"], event["mean"]) == (700, 800, [0, 1])


def test_from_a_table_to_words(folder, rng):
    table = rng.normal([3.2, 40, 7], [0.05, 1, 1], (1000, 3))
    table[600:800, 0] -= 1.1
    table[500:900, 1] = rng.normal(40, 4, 400)
    table[700:, 2] += 10
    np.savetxt(
        "log.csv", table, "%.4f", ",", header="Pressure (bar),Flow [l/min],Spare", comments=""
    )
    command = "monitor log.csv --baseline 400 --columns flow,Pressure --events e.jsonl -o h.csv"
    for _ in range(2):  # the second run knows the first one's outputs
        assert CliRunner().invoke(app, [*command.split(), "--plot", "h.png"]).exit_code == 0
    events = [
        e
        for e in map(json.loads, Path("e.jsonl").read_text().splitlines())
        if e["kind"] == "signal"
    ]
    pressure, flow = (each["summary"].split() for each in events)
    assert [each["name"] for each in events] == ["Pressure (bar)", "Flow [l/min]"]
    assert " ".join(pressure[:5] + pressure[6::2]) == "Pressure: the mean fell from to bar"
    assert " ".join(flow[:6] + flow[7::2]) == "Flow: the standard deviation rose from to l/min"
    numbers = [float(words[at]) for words in (pressure, flow) for at in (-4, -2)]
    assert numbers == pytest.approx([3.2, 2.1, 1, 4], rel=0.1)
    assert Path("h.csv").read_text().startswith("sample,entropy_Flow_l_min,entropy_Pressure_bar\n")


@pytest.mark.parametrize(
    ("run", "error", "message"),
    [
        (lambda x: b.Monitor(baseline=5), ParameterError, "baseline"),
        (lambda x: b.Monitor(4, baseline=500), ParameterError, "own channels"),
        (lambda x: b.Monitor(baseline=x.T), ParameterError, "channels, time"),
        (lambda x: events_of(x, baseline=x[:2]), WiringError, "has 2 channels"),
        (lambda x: events_of(x + 1j, baseline=100), WiringError, "I/Q"),
        (lambda x: events_of(x, baseline=10**9), ParameterError, "may hold"),
        (lambda x: events_of(b.ArraySource(x) | b.Select("a")), WiringError, "no channel 'a'"),
    ],
)
def test_refusals(run, error, message, rng):
    with pytest.raises(error, match=message):
        run(rng.normal(size=(3, 500)))


def test_a_baseline_longer_than_the_input_is_warned_of(caplog, rng):
    with caplog.at_level(logging.WARNING):
        assert not events_of(rng.normal(size=300), baseline=400)
    assert "none was tested" in caplog.text


@pytest.mark.parametrize("baseline", [None, 333])
def test_events_do_not_depend_on_chunks_or_checkpoints(baseline, rng):
    x = rng.normal(size=(2, 30_000)).astype(np.float32)
    x[0, 5000:9000] += 2
    x[1, 7000:] *= 3
    x[1, 13_000:13_500] += 9
    x[0, 20_000:20_300] -= 4

    def found(lengths):
        events, start, state = [], 0, None
        for piece in np.split(x, np.union1d(np.cumsum(lengths), [15_000]).astype(int), axis=1):
            block = b.ChangeSearch(baseline=baseline, settle=10_000)
            state and block.restore(state)
            tags = (Tag(start + 500, "gap", 500),) * (start == 15_000)
            chunk = Chunk(piece, 100, start + 500 * (start >= 15_000), tags)
            events += [event for output in block.work(chunk) for event in output.events]
            state, start = block.state(), start + piece.shape[1]
        return events + [event for output in block.drain() for event in output.events]

    whole = found([])
    assert [round(e["start"], -2) for e in whole if e["kind"] == "signal"] == [
        5000,
        *[13_000] * (not baseline),
        7000,
        20_500,
    ]
    assert found(rng.integers(0, 500, 110)) == whole
    check_block(b.ChangeSearch, x[:, 3000:8000])


@pytest.mark.parametrize(
    ("value", "kind", "within"), [(0.5, "stuck", 270), (np.nan, "invalid", 70)]
)
def test_a_live_sensor_that_fails_is_reported_while_it_is_down(value, kind, within, rng):
    x = rng.normal(size=80_000)
    x[3000:73_000] = value
    source = b.IterableSource(np.split(x, 8000), 1.0, live=True)
    told = [(source.position, event) for chunk in source | b.Monitor() for event in chunk.events]
    assert {event["kind"] for _, event in told} == {kind}
    assert told[0][0] <= 3000 + within
    assert np.diff([when for when, _ in told]).max() <= 70
    assert sum(event["samples"] for _, event in told) == 70_000
    assert [each["samples"] for each in events_of(b.ArraySource(x, 1.0))] == [70_000]


def places(x, **settings):
    events = events_of(b.ArraySource(x, **settings), "signal")
    return sorted((each["start"], each["stop"]) for each in events)


@pytest.mark.parametrize("length", [3000, 5000, 20_000])
@pytest.mark.parametrize("change", [lambda x: x + 5, lambda x: 8 * x])
def test_a_change_within_the_first_baseline_is_found_afterwards(change, length, rng):
    burst, step = rng.normal(size=(2, length))
    burst[500:700], step[1200:] = change(burst[500:700]), change(step[1200:])
    np.testing.assert_allclose(places(burst), [(500, 700)], atol=16)
    np.testing.assert_allclose(places(step), [(1200, min(length, 8192))], atol=16)
    burst[rng.random(length) < 0.05] = np.nan
    np.testing.assert_allclose(places(burst), [(500, 700)], atol=16)
    assert places(burst, chunk_length=700) == places(burst)


@pytest.mark.parametrize("kind", STEADY)
def test_looking_back_finds_nothing_in_what_is_steady(kind, rng):
    assert not events_of(STEADY[kind]((100, 3000), rng))


@pytest.mark.parametrize("stop", [2100, 2500, 5000])
def test_a_change_may_straddle_the_end_of_the_first_baseline(stop, rng):
    x = rng.normal(size=30_000)
    x[1000:stop] += 10
    np.testing.assert_allclose(places(x), [(1000, stop)], atol=4)


@pytest.mark.parametrize("length", [2047, 2048, 2049, 2500, 2943, 2944])
def test_a_step_is_found_whatever_the_length_of_a_short_file(length, rng):
    x = rng.normal(size=length)
    x[1200:] += 20
    assert places(x) == [(1200, length)]


def test_a_late_step_among_thousands_of_channels_is_one_event(rng):
    x = rng.standard_normal((4200, 3000), np.float32)
    x[7, 1900:] += 20
    assert places(x) == [(1900, 3000)]


def test_a_glitch_at_the_end_of_the_first_baseline_is_one_event(rng):
    for start in range(2020, 2050, 2):
        x = rng.normal(size=4000)
        x[start : start + 5] += 30
        np.testing.assert_allclose(places(x), [(start, start + 5)], atol=16)


def test_a_step_does_not_take_the_start_of_a_burst_in_the_first_baseline(rng):
    x = rng.normal(size=(8, 4000))
    x[:, 1950:2000] += 8
    x[:, 2100:] += 8
    steps = [each["start"] for each in events_of(x) if each["stop"] == 4000]
    np.testing.assert_allclose(steps, [2100] * 8, atol=2)


@pytest.mark.parametrize("start", [1800, 1903, 2000, 2040])
def test_a_step_late_in_the_first_baseline_is_placed_and_measured(start, rng):
    x = rng.normal(size=6000)
    x[start:] += 20
    signal = events_of(x)[-1]
    assert signal["start"] == start
    np.testing.assert_allclose(signal["mean"], [0, 20], atol=0.1)


@pytest.mark.parametrize("length", [200, 400])
@pytest.mark.parametrize("start_up", [lambda x: x + 20, lambda x: x / 100, np.zeros_like])
def test_a_start_up_is_no_event(start_up, length, rng):
    x = rng.normal(size=30_000)
    x[:length] = start_up(x[:length])
    assert not events_of(x)


def stairs(rng):
    x = rng.normal(size=30_000)
    for start, step in (3000, 10), (9000, 300), (16_000, 5):
        x[start:24_000] += step
    return x


def test_each_further_step_is_an_event_of_its_own(rng):
    x = stairs(rng)
    np.testing.assert_allclose(places(x), [(at, 24_000) for at in (3000, 9000, 16_000)], atol=8)
    onsets = events_of(x, "onset")
    assert {each["id"] for each in onsets} == {each["id"] for each in events_of(x)}
    assert max(each["stop"] - each["start"] for each in onsets) <= 32
    assert places(x, chunk_length=999) == places(x)


def test_steps_on_top_of_each_other_survive_a_checkpoint(rng, folder):
    def graph(length):
        x[:length].tofile("x.f64")
        return b.FileSource("x.f64") | b.Monitor() | b.EventSink("events.jsonl")

    x = stairs(rng)
    graph(18_000).run("checkpoint")
    graph(30_000).run("checkpoint")
    logged = map(json.loads, Path("events.jsonl").read_text().splitlines())
    assert sorted((e["start"], e["stop"]) for e in logged if e["kind"] == "signal") == places(x)


@pytest.mark.parametrize("power", [1, 2])
def test_a_drift_is_one_event_however_far_it_goes(power, rng):
    x = rng.normal(size=(10, 40_000))
    x[:, 5000:] += 10 + 10 * (np.arange(35_000) / 8000) ** power
    assert sorted(each["channel"] for each in events_of(x)) == [*range(10)]


@pytest.mark.parametrize("start", [100, 300, 1000])
def test_a_sensor_that_sticks_early_is_reported_once(start, rng):
    x = rng.normal(size=20_000)
    x[start:] = x[start]
    assert [(e["kind"], e["start"], e["stop"]) for e in events_of(x)] == [("stuck", start, 20_000)]


def test_a_thermometer_that_flickers_and_then_rests_is_not_stuck(rng):
    assert not events_of(np.r_[rng.integers(40, 42, 200), np.full(4800, 41)] / 2, "stuck")


def test_scattered_clipping_is_not_lost_on_a_slow_live_stream(rng):
    x = np.rint(46 * rng.normal(size=20_000)).clip(-127, 127) / 128
    events = events_of(b.IterableSource([x], 1.0, live=True), "clipping")
    assert sum(each["samples"] for each in events) >= np.sum(abs(x) == 127 / 128) - 10


def test_a_slow_live_iterable_is_not_waited_on():
    def readings():
        for value in range(3):
            time.sleep(0.15)
            yield value

    chunks = b.IterableSource(readings(), live=True)
    assert [(chunk.length, chunk.samples.dtype) for chunk in chunks] == [(1, float)] * 3
    assert [chunk.length for chunk in b.IterableSource(readings())] == [3]


@pytest.mark.parametrize("start", range(3000, 3016, 3))
def test_the_onset_of_a_large_step_names_the_mean(start, rng):
    x = rng.normal(size=(20, 4000))
    x[:, start:] += 20
    assert {each["trigger"] for each in events_of(x, "onset") if each["stop"] > start + 3} <= {
        "offset"
    }
