"""A block in the middle of a chain never changes the answer silently."""

import datetime
import random
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from renyiflow import blocks as b
from renyiflow.errors import WiringError
from renyiflow.flowgraphs import Block, Decimation, Flowgraph, Tag, check_block
from tests.reference import draw, true_entropy
from tests.scenes import burst, noise, quantised

RATE, TUNING, START, STOP = 1.6e6, 100e6, 100_000, 120_000
NOON = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC).timestamp()


def band(hertz=500e3, seed=0, steps=4):
    """8-bit noise, with one burst unless `hertz` is None."""
    rng = np.random.default_rng(seed)
    x = noise(200_000, rng)
    if hertz is not None:
        x[START:STOP] += burst("tone", 10, rng, hertz / RATE, STOP - START)
    return quantised(x, steps)


def tuned(samples, frequency=TUNING, **settings):
    tags = [Tag(0, "frequency", frequency), Tag(0, "time", NOON)]
    return b.ArraySource(samples, RATE, tags=tags, **settings)


def collect(*links):
    Flowgraph(*links, kept := b.Collect()).run()
    return kept


def only_event(*links):
    (event,) = collect(*links).events
    assert abs(event["start"] - START) < 3000 and abs(event["stop"] - STOP) < 3000
    return event


def seconds_of(event):
    return datetime.datetime.fromisoformat(event["time"]).timestamp()


class DropStart(Block):
    def __init__(self, count):
        self.count = count

    def work(self, chunk):
        yield chunk.part(max(self.count - chunk.start, 0))


class Recut(Block):
    def work(self, chunk):
        yield chunk.part(0, chunk.length // 3 + 1)
        yield chunk.part(chunk.length // 3 + 1)


class Gain(Block):
    def update(self, samples):
        return 0.01 * samples


def passing(chunks):
    for chunk in chunks:
        yield chunk.with_samples(chunk.samples.copy())


@pytest.mark.parametrize("kind", ["gaussian", "complex"])
@pytest.mark.parametrize(
    "between", [lambda: b.Map(lambda s: s), lambda: np.negative, lambda: DropStart(77)]
)
def test_coarse_noise_reads_right_behind_a_scaler_and_a_function(kind, between):
    source = b.ArraySource(np.round(1.5 * draw(kind, 60_000)) / 128)
    readings = collect(source, b.Scaler(), between(), b.Entropy()).samples
    assert (
        abs(readings[0, 5000:].mean() - true_entropy(kind, 0.5 ** (0.5 * (kind == "complex"))))
        < 0.2
    )


@pytest.mark.parametrize("steps", [0.2, 4])
@pytest.mark.parametrize(
    "gain",
    [lambda: lambda s: 0.01 * s, lambda: lambda s: 100 * s + 3, Gain, lambda: b.FirFilter([0.01])],
)
def test_a_gain_after_health_changes_no_event(gain, steps):
    x = band(steps=steps)
    x[START:STOP] = band()[START:STOP]
    only_event(b.ArraySource(x), b.Health(), gain(), b.Statistics(), b.Detector())


def test_a_floor_that_is_lost_is_named(caplog):
    only_event(b.ArraySource(band()), b.Health(), lambda s: s.real, b.Statistics(), b.Detector())
    assert caplog.text.count("hides the quantiser's floor") == 1


@pytest.mark.parametrize("place", range(4))
def test_dropping_the_start_keeps_the_tuning_and_the_time(place):
    chain = [b.Health(), b.Channeliser(16), b.Statistics(64), b.Detector()]
    chain.insert(place, DropStart(5))
    event = only_event(tuned(band()), *chain)
    assert event["frequency"] == 100.5e6
    assert seconds_of(event) == pytest.approx(NOON + event["start"] / RATE, abs=2e-6)


@pytest.mark.parametrize("busy", [0, 1])
def test_stacked_statistics_give_the_event_on_its_own_channel_and_tuning(busy):
    inputs = [
        tuned(band(500e3 if number == busy else None, number), 1e8 * (number + 1))
        | b.Health()
        | b.Statistics()
        for number in range(2)
    ]
    event = only_event(b.Stack(*inputs), b.Detector())
    assert (event["channel"], event["frequency"]) == (busy, 1e8 * (busy + 1))


def test_stacked_monitors_keep_and_renumber_their_events():
    monitors = (tuned(band(seed=seed)[:110_000]) | b.Monitor(16) for seed in range(2))
    events = collect(b.Stack(*monitors)).events
    assert [(each["channel"], each["unfinished"]) for each in events] == [(13, True), (29, True)]


@pytest.mark.parametrize(
    ("pick", "channel"),
    [
        (lambda s: s[12:15], 1),
        (lambda s: s[13], 0),
        (lambda s: s[::-1], 2),
        (lambda s: s[[2, 13, 7]], 1),
        (lambda s: 3 * np.roll(s, 1, axis=0), 14),
    ],
)
def test_picked_channels_keep_their_frequencies(pick, channel):
    chain = b.Health(), b.Channeliser(16), pick, b.Statistics(64), b.Detector()
    event = only_event(tuned(band(), chunk_length=30_000), *chain)
    assert (event["channel"], event["frequency"]) == (channel, 100.5e6)


def test_mixed_channels_have_no_frequency():
    chain = b.Channeliser(16), lambda s: s[12] + s[13], b.Statistics(64), b.Detector()
    assert "frequency" not in only_event(tuned(band()), *chain)


def test_some_of_the_statistics_are_refused():
    with pytest.raises(WiringError, match="needs all 5 statistics"):
        collect(tuned(band()), b.Statistics(), lambda s: s[:3], b.Detector())


def test_a_shift_counts_without_a_tuning():
    chain = b.FrequencyShift(-500e3), b.FirFilter(decimation=4), b.Monitor(4)
    assert only_event(b.ArraySource(band(), RATE), *chain)["frequency"] == pytest.approx(
        500e3, abs=10
    )


def test_resampling_is_refused_unless_it_is_described():
    def careless(chunks):
        for chunk in chunks:
            yield chunk.with_samples(chunk.samples[:, ::2])

    def careful(chunks):
        halving = Decimation(2)
        for chunk in chunks:
            yield halving.output(chunk, chunk.samples[:, halving.kept(chunk)])

    def by_hand(chunks):
        for chunk in chunks:
            yield chunk.with_samples(chunk.samples[:, 1::2], rate=RATE / 2, start=chunk.start // 2)

    with pytest.raises(WiringError, match="100,000 samples in place of 200,000"):
        collect(tuned(band()), careless)
    for resample in careful, by_hand:
        event = only_event(tuned(band()), resample, b.Monitor())
        assert event["seconds"] == event["start"] / RATE


@pytest.mark.parametrize("join", [b.Stack, b.Add])
@pytest.mark.parametrize("length", [7, 1000])
def test_branches_with_different_delays_are_lined_up(join, length):
    source = b.ArraySource(np.eye(1, 500, 200), tags=[Tag(200, "mark", 1)], chunk_length=length)
    kept = collect(source, join(b.FirFilter(np.hanning(101)), b.FirFilter(np.hanning(11))))
    peaks = kept.indices[kept.samples.argmax(axis=1)] - kept.chunks[0].delay
    assert_array_equal(peaks, 200)
    assert kept.samples.max() == pytest.approx(2 if join is b.Add else 1)
    assert kept.tags == [Tag(200, "mark", 1)]


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize(("jump", "is_late"), [(STOP + 300, False), (START, True)])
def test_an_event_beside_a_jump_in_time_has_its_own_time(channels, jump, is_late):
    tags = [Tag(0, "time", NOON), Tag(jump, "time", NOON + 3 * 3600)]
    event = only_event(b.ArraySource(band(), RATE, tags=tags), b.Monitor(channels))
    assert abs(seconds_of(event) - NOON - 3 * 3600 * is_late) < 0.1


@pytest.mark.parametrize(
    ("rate", "tags"),
    [(None, []), (1e9, []), (1e9, [Tag(0, "time", 0.25)]), (None, [Tag(0, "time", 3)])],
)
def test_a_live_stream_without_a_real_time_gets_that_of_arrival(rate, tags):
    began = time.time()
    source = b.ArraySource(band(), rate, tags=tags, chunk_length=1000)
    source.is_live = True
    event = only_event(source, b.Timestamp(), b.Monitor())
    assert began - 1 < seconds_of(event) < time.time() + 1


def test_a_tables_names_reach_its_events(folder):
    x = draw("gaussian", (20_000, 2))
    x[9000:12_000, 1] *= 9
    np.savetxt("log.csv", x, delimiter=",", header="Flow,Pressure", comments="")
    events = collect(b.FileSource("log.csv"), lambda s: s[::-1], b.Monitor()).events
    named = [(event["kind"], event["channel"], event["name"]) for event in events]
    assert named == [("onset", 0, "Pressure"), ("signal", 0, "Pressure")]


HARMLESS = [
    lambda: lambda s: s,
    lambda: np.copy,
    lambda: lambda s: s[np.arange(len(s))],
    lambda: b.Map(lambda s: 4 * s[::-1]) | (lambda s: s[::-1] / 4),
    lambda: passing,
    lambda: DropStart(0),
    lambda: b.Head(10**9),
    lambda: b.Callback(id),
    lambda: [b.Collect()],
    lambda: b.Stack(np.copy),
    Recut,
]
CHAINS = [
    lambda: [b.Health(), b.Channeliser(16), b.Statistics(64), b.Detector()],
    lambda: [
        b.Health(),
        b.FrequencyShift(-4e5),
        b.FirFilter(None, 2),
        b.Statistics(),
        b.Detector(),
    ],
    lambda: [b.Scaler(), b.Entropy(every=500)],
]


@pytest.mark.parametrize("seed", range(30))
def test_harmless_blocks_at_random_places_change_nothing(seed):
    rng, make = random.Random(seed), CHAINS[seed % len(CHAINS)]
    x = band(seed=seed, steps=rng.choice([0.3, 1.5, 20]))
    x[START:STOP] = band()[START:STOP]
    chain = make()
    for extra in rng.choices(HARMLESS, k=4):
        chain.insert(rng.randrange(len(chain) + 1), extra())
    expected = collect(tuned(x, names=["mast"]), *make())
    found = collect(tuned(x, names=["mast"], chunk_length=rng.randrange(3000, 90_000)), *chain)
    assert found.events == expected.events and (expected.events or len(make()) == 2)
    assert found.tags == expected.tags
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.samples, expected.samples, atol=1e-5)


class Swap(Block):
    def update(self, samples):
        return np.tanh(samples[::-1]) + 1


class Misrated(Block):
    def work(self, chunk):
        yield chunk.with_samples(chunk.samples, decimation=2)


class Misnamed(Block):
    def work(self, chunk):
        yield chunk.replace(samples=chunk.samples[:1])


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (Swap, "comes from input 0 is described as input 1"),
        (Misrated, "rate and its decimation disagree"),
        (Misnamed, "1 rows have the description of 2"),
    ],
)
def test_the_check_sees_an_untrue_description(block, words):
    with pytest.raises(AssertionError, match=words):
        check_block(block)


@pytest.mark.parametrize("length", [1, 50])
def test_reordered_carriers_keep_their_names(length):
    x = np.exp(1j * np.outer([0.1, 0.2, 0.3], np.arange(1, 101)))
    chunks = b.ArraySource(x, names="abc", chunk_length=length) | (lambda x: x[[2, 0, 1]])
    assert {chunk.stream.names for chunk in chunks} == {("c", "a", "b")}


@pytest.mark.parametrize("join", [b.Stack, b.Add])
def test_a_fan_in_keeps_the_time_of_its_first_input(join):
    other = b.ArraySource(band(None, 1), RATE, tags=[Tag(0, "time", NOON + 3600)])
    event = only_event(join(tuned(band()), other), b.Monitor())
    assert seconds_of(event) == pytest.approx(NOON + START / RATE, abs=0.01)


def test_a_sum_keeps_the_tuning_of_its_first_input():
    event = only_event(b.Add(tuned(band()), tuned(band(None, 1), 2 * TUNING)), b.Monitor())
    assert event["frequency"] == pytest.approx(TUNING + 500e3, abs=10)


def test_a_recording_with_no_rate_cannot_date_an_event():
    assert "time" not in only_event(b.ArraySource(band(), tags=[Tag(0, "time", NOON)]), b.Monitor())


def test_a_recorded_channel_has_its_own_frequency(folder):
    collect(tuned(band()), b.Channeliser(4), lambda x: x[3:], b.SigMFSink("one"))
    assert Tag(0, "frequency", TUNING + RATE / 4) in b.FileSource("one.sigmf-meta").tags


def test_tags_follow_a_change_of_rate():
    def halve(chunks):
        for chunk in chunks:
            yield chunk.with_samples(chunk.samples[:, ::2], start=chunk.start // 2, rate=RATE / 2)

    source = b.ArraySource(np.zeros(1000), RATE, tags=[Tag(600, "mark", 1)], chunk_length=200)
    assert [tag.index for chunk in source | halve for tag in chunk.tags] == [300]


@pytest.mark.parametrize(("pace", "tags"), [(0.1, 1), (1, 2)])
def test_late_samples_keep_their_time_while_they_catch_up(pace, tags, monkeypatch):
    now = [1.8e9]
    monkeypatch.setattr(time, "time", lambda: now[0])

    def arriving():
        for second in range(20):
            now[0] = max(now[0] + pace + 5 * (second == 5), 1.8e9 + second + 1)
            yield np.zeros(100)

    source = b.IterableSource(arriving(), 100, live=True, chunk_length=100)
    assert len(collect(source, b.Timestamp()).tags) == tags
