"""What the monitor finds, and what it leaves alone."""

import json

import numpy as np
import pytest

from renyiflow import blocks as b
from renyiflow.blocks.monitor.monitor import SHORT_BURSTS
from renyiflow.errors import ParameterError, WiringError
from renyiflow.flowgraphs import Chunk, Flowgraph, Source, Tag, check_block
from tests import scenes
from tests.bands import is_carrier
from tests.scenes import BURST, burst, covered, events_of, noise


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def by_channel(channels, **settings):
    """The monitor without its search of the band, as it is for real samples and for many inputs."""
    bank = [b.Channeliser(channels)] * (channels > 1)
    return Flowgraph(b.Health(), *bank, b.Statistics(64 if bank else 256), b.Detector(**settings))


def near(event, start, stop, slack):
    return abs(event["start"] - start) <= slack and abs(event["stop"] - stop) <= slack


@pytest.mark.parametrize("channels", [1, 4])
def test_public_recordings(channels, recordings):
    entries = json.loads((recordings / "manifest.json").read_text())
    labelled = [entry for entry in entries if "idle" in entry]
    assert len(labelled) >= 6
    for entry in labelled:
        source = b.FileSource(recordings / entry["file"])
        found = events_of(source, "signal", channels=channels)
        events = [each for each in found if not is_carrier(each, source.length)]
        mask = covered(events, source.length)
        assert min(mask[start:stop].mean() for start, stop in entry["bursts"]) >= 0.9, entry["file"]
        assert np.concatenate([mask[a:z] for a, z in entry["idle"]]).mean() <= 0.03, entry["file"]
        assert len(events) <= 2 * len(entry["bursts"]), entry["file"]


@pytest.mark.parametrize("name", ["esaver.complex16s", "pwm.complex16s", "enocean.complex"])
def test_a_quiet_8_bit_channel_is_not_stuck(name, recordings):
    assert not events_of(b.FileSource(recordings / name), "stuck")


def test_short_bursts(recordings):
    entries = json.loads((recordings / "manifest.json").read_text())
    (frames,) = (entry["bursts"] for entry in entries if entry["file"] == "modes1.bin")
    source = b.FileSource(recordings / "modes1.bin", "cu8")
    mask = covered(events_of(source, "signal", **SHORT_BURSTS), source.length)
    assert np.mean([mask[start:stop].mean() > 0.5 for start, stop in frames]) >= 0.9
    # The recording is cut to be mostly bursts, of which only some are listed: its pauses tell more.
    (chunk,) = b.FileSource(recordings / "modes1.bin", "cu8")
    powers = chunk.samples[0, : source.length // 32 * 32].reshape(-1, 32).var(axis=1)
    assert mask[:-32:32][powers < np.percentile(powers, 10)].mean() < 0.1
    assert mask.mean() < 0.5


@pytest.mark.parametrize("channels", [1, 64])
def test_wandering_noise_is_no_event(channels, rng):
    white, gain = noise(1 << 24, rng), scenes.wander(1 << 24, rng)
    for x in (
        white * gain,
        scenes.coloured(white) * gain + np.complex64(3 + 1j),
        scenes.quantised(white * gain, 2),
        scenes.quantised(white * gain, 0.4),
    ):
        assert not events_of(x, channels=channels)


@pytest.mark.parametrize(
    ("name", "snr"),
    [("tone", -21), ("QPSK", -7), ("OOK, 25%", -13), ("pulses, 1%", -10), ("Gaussian", 1)],
)
def test_weak_bursts_are_found_once_each(name, snr, rng):
    x, starts = scenes.scene(name, snr, 40, rng)
    events = events_of(x)
    mask = covered(events, len(x))
    assert sum(mask[start : start + BURST].mean() > 0.5 for start in starts) >= 36
    assert len(events) <= 41


@pytest.mark.parametrize(("inputs", "channels"), [(1, 1), (1, 64), (64, 1)])
def test_false_alarms_are_near_and_below_the_rate_asked_for(inputs, channels, rng):
    x = noise(1 << 24, rng).reshape(inputs, -1)
    assert 20 < len(events_of(x, channels=channels, false_alarms=200 / x.shape[1])) < 200


def test_false_alarms_by_the_clock(rng):
    x = noise(1 << 21, rng)
    by_clock = events_of(b.ArraySource(x, 1000), false_alarms="6/minute")
    assert by_clock == events_of(b.ArraySource(x, 1000), false_alarms=1e-4) != []
    with pytest.raises(ParameterError, match="need a sample rate"):
        events_of(x, false_alarms="1/hour")


@pytest.mark.parametrize("place", [10, 10.5, -32, 31.3, 31.4])
@pytest.mark.parametrize("snr", [-15, 40])
def test_a_tone_is_one_event_at_its_time_and_frequency(place, snr, rng):
    x = noise(600_000, rng)
    x[300_000:400_000] += burst("tone", snr, rng, place / 64, 100_000)
    tags = [Tag(0, "frequency", 100e6), Tag(1000, "time", 1.7e9)]
    (event,) = events_of(b.ArraySource(x, 64e3, tags=tags), channels=64)
    assert near(event, 300_000, 400_000, 1024)
    assert abs(event["channel"] - 32 - place) <= 0.5
    assert (event["frequency"] - 100e6 - 1000 * place + 100) % 64e3 < 200
    assert event["band"][0] < event["frequency"] < event["band"][1]
    assert event["seconds"] == pytest.approx(event["start"] / 64e3)
    assert event["time"].startswith("2023-11-14T22:13:24.")


def test_the_filters_delay_is_taken_off(rng):
    x, taps = noise(300_000, rng), np.sinc(np.arange(-4000, 4001) / 8) * np.hanning(8001) / 8
    x[100_000:120_000] += burst("tone", 0, rng, 0.13, 20_000)
    graph = b.ArraySource(x) | b.Channeliser(8, taps) | b.Statistics(32) | b.Detector()
    (event,) = (event for chunk in graph for event in chunk.events)
    assert near(event, 100_000, 120_000, 512)


def test_real_samples_are_channelised_from_zero(rng):
    x = noise(500_000, rng).real
    x[200_000:300_000] += burst("tone", 0, rng, 0.3, 100_000).real
    (event,) = events_of(b.ArraySource(x, 48e3), channels=16)
    assert (event["channel"], event["frequency"]) == (9, 9.5 * 1500)


@pytest.mark.parametrize(("name", "snr"), [("Gaussian", 3), ("Gaussian", 30), ("QPSK", 5)])
def test_a_wide_signal_is_one_event_and_leaves_a_narrow_one_alone(name, snr, rng):
    x = noise(4 << 20, rng)
    x[2_000_000:2_500_000] += burst(name, snr, rng, 0.2, 500_000)
    x[1_500_000:3_500_000] += burst("tone", snr, rng, -0.3, 2_000_000)
    wide, narrow = events_of(x, channels=512)
    assert wide["channels"][1] - wide["channels"][0] > 60
    assert (narrow["channel"], near(narrow, 1_500_000, 3_500_000, 40_000)) == (102, True)


def test_inputs_that_are_many_channels_are_not_merged(rng):
    x = (
        noise(100 * 40_000, rng).reshape(100, -1)
        * np.float32(np.geomspace(1e-6, 1e6, 100))[:, None]
    )
    x[40:42, 20_000:25_000] *= 3
    x[70, 10_000:20_000] /= 3
    events = sorted(events_of(x), key=lambda event: event["channel"])
    assert [(each["channel"], round(each["change"], -1)) for each in events] == [
        (40, 10),
        (41, 10),
        (70, -10),
    ]


def test_a_lasting_change_becomes_the_baseline(rng):
    x = noise(1_200_000, rng)
    x[100_000:] *= 4
    x[1_000_000:1_010_000] *= 4
    change, later = events_of(x, settle=500_000)
    assert change["lasting"] and near(change, 100_000, change["stop"], 512)
    assert 600_000 <= change["stop"] < 600_000 + 2**18  # the end of a window
    assert near(later, 1_000_000, 1_010_000, 512) and "lasting" not in later


@pytest.mark.parametrize("channels", [1, 16])
def test_a_retune_starts_a_new_baseline(channels, rng):
    x = noise(400_000, rng)
    x[200_100:] = x[200_100:] * 10 + burst("tone", 30, rng, 0.1, 199_900)
    x[300_000:320_000] += burst("Gaussian", 34, rng, 0, 20_000)
    tags = [Tag(0, "frequency", 1e6), Tag(200_100, "frequency", 2e9)]
    event, carrier = events_of(b.ArraySource(x, 1e6, tags=tags), channels=channels)
    assert near(carrier, 200_100, 400_000, 0)
    assert near(event, 300_000, 320_000, 1500) and event["frequency"] > 1e9


@pytest.mark.parametrize("start", [0, 1100, 2000])
def test_a_recording_may_open_in_a_burst_or_be_mostly_one(start, rng):
    x = noise(120_000, rng)
    x[start:100_000] += burst("QPSK", 15, rng, length=100_000)[start:]
    (event,) = events_of(x)
    assert near(event, start, 100_000, 512)


def test_a_signal_at_the_end_is_reported_as_unfinished(rng):
    x = noise(50_000, rng)
    x[30_000:] *= 5
    (event,) = events_of(x)
    assert event["unfinished"] and near(event, 30_000, 50_000, 256)


class Lossy(Source):
    def __init__(self, x, start, stop):
        self.x, self.gap = x, (start, stop)

    def generate(self):
        start, stop = self.gap
        yield self.emit(self.x[:start])
        self.position = stop
        yield self.emit(self.x[stop:], [Tag(stop, "gap", stop - start or None)])


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("lost", [0, 10, 100_000])
def test_a_gap_is_a_gap_and_nothing_else(channels, lost, rng):
    x = noise(400_000, rng) + burst("tone", 40, rng, 0.11, 400_000)
    x[100_123 + lost :] *= -1
    gap, tone = events_of(Lossy(x, 100_123, 100_123 + lost), channels=channels)
    assert near(tone, 0, 400_000, 0) and tone["power"] == pytest.approx(40, abs=0.1)
    assert gap == {
        "kind": "gap",
        "channel": 0,
        "start": 100_123,
        "stop": 100_123 + lost,
        "samples": lost or None,
    }


@pytest.mark.parametrize("channels", [1, 16])
def test_faults_are_exact_and_are_not_signals_too(channels, rng):
    x = noise(400_000, rng)
    x[100_000:130_000] = x[100_000]
    x[200_000:220_000] = np.nan
    x[300_000:301_000:100] = np.inf
    events = events_of(x, channels=channels)
    assert [(each["kind"], each["start"], each["stop"], each["samples"]) for each in events] == [
        ("stuck", 100_000, 130_000, 30_000),
        ("invalid", 200_000, 220_000, 20_000),
        ("invalid", 300_000, 300_901, 10),
    ]


def with_three_bursts(rng, snr=15):
    x = noise(2_000_000, rng)
    for start in 500_000, 1_000_000, 1_500_000:
        x[start : start + 20_000] += burst("tone", snr, rng, 0.11, 20_000)
    return x


def short_starts(events):
    """Of the signals that are about as long as those bursts, to the nearest 100,000."""
    signals = (event for event in events if event["kind"] == "signal")
    return [round(e["start"], -5) for e in signals if 15_000 < e["stop"] - e["start"] < 70_000]


@pytest.mark.parametrize(
    ("channels", "every"), [(1, 97), (64, 1000), (256, 10_000), (1024, 50_000)]
)
def test_scattered_nan_does_not_blind_the_detector(channels, every, rng):
    x = with_three_bursts(rng, snr=-6)
    x[::every] = np.nan
    assert short_starts(events_of(x, channels=channels)) == [500_000, 1_000_000, 1_500_000]


@pytest.mark.parametrize(
    ("make", "lost", "found"),
    [
        (b.Monitor, 100, 3),
        (b.Monitor, 3000, 3),
        (b.Monitor, 7500, 0),
        (by_channel, 100, 3),
        (by_channel, 3000, 0),
    ],
)
def test_frequent_gaps_are_bridged_or_owned_up_to(make, lost, found, rng, caplog):
    x, monitor = with_three_bursts(rng), make(64)
    chunks = (Chunk(x[at : at + 8192 - lost], start=at) for at in range(0, len(x), 8192))
    outputs = [*(out for chunk in chunks for out in monitor.work(chunk)), *monitor.drain()]
    events = [event for out in outputs for event in out.events]
    assert len(short_starts(events)) == found
    assert ("signals are missed" in caplog.text) == (not found)


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize(
    ("stop", "gain", "extra"), [(5000, 0, 0), (8000, 3, 0), (8000, 0.3, 0), (200_000, 0.66, 1)]
)
def test_a_step_in_level_hides_nothing(channels, stop, gain, extra, rng):
    x = with_three_bursts(rng)
    x[:stop] *= gain
    events = events_of(x, channels=channels)
    assert short_starts(events) == [500_000, 1_000_000, 1_500_000]
    assert len(events) == 3 + extra


def test_the_old_baseline_comes_back_when_a_lasting_signal_ends(rng):
    x = with_three_bursts(rng)
    x[50_000:400_000] += burst("Gaussian", 10, rng, 0, 350_000)
    chunks = b.ArraySource(x) | by_channel(1, settle=200_000)
    events = [event for chunk in chunks for event in chunk.events]
    assert [event.get("lasting") for event in events] == [True, True, None, None, None]
    assert near(events[1], 400_000, 402_000, 2000)


def test_a_burst_within_the_opening_frames_hides_no_later_one(recordings):
    source = b.FileSource(recordings / "enocean.complex", start=1107)
    bursts = [event for event in events_of(source) if event["snr"] > 20]
    assert [event["start"] for event in bursts] == pytest.approx([2107, 20_430, 44_218], abs=1024)


def test_a_neighbour_with_its_own_timing_is_its_own_event(rng):
    x = noise(1_000_000, rng)
    x[200_000:900_000] += burst("tone", 20, rng, 4.1 / 16, 700_000)
    x[500_000:550_000] += burst("tone", 15, rng, 5.1 / 16, 50_000)
    assert [event["channel"] for event in events_of(x, channels=16)] == [13, 12]


@pytest.mark.parametrize("channels", [64, 1024])
def test_a_brief_wide_burst_is_one_event(channels, rng):
    x = noise(1 << 21, rng)
    x[500_000:600_000] *= 3
    assert len(events_of(x, channels=channels)) == 1


def test_each_input_has_its_own_floor(rng):
    assert not events_of(
        np.stack([scenes.quantised(noise(1 << 20, rng), 0.18), noise(1 << 20, rng)])
    )


@pytest.mark.parametrize("rail", ["8-bit", 0.37])
@pytest.mark.parametrize("is_real", [False, True])
def test_clipping(rail, is_real, rng):
    x = noise(100_000, rng) / 30
    x[40_000:50_000] *= 30
    x = scenes.quantised(x, 128 / 2**0.5) if rail == "8-bit" else x
    parts = x.view(np.float32).clip(*((-1, 127 / 128) if rail == "8-bit" else (-rail, rail)))
    (event,) = events_of(parts[::2] if is_real else parts.view(np.complex64), "clipping")
    assert near(event, 40_000, 50_000, 50)


def test_clean_tones_and_squares_are_no_fault():
    slow = np.sin(np.arange(200_000) / 300)
    for x in (
        np.round(slow * 100) / 128,
        np.sign(slow),
        0.5 * np.exp(0.2j * np.pi * np.arange(50_000)),
    ):
        assert not events_of(x, "clipping") + events_of(x, "stuck")


@pytest.mark.parametrize("channels", [1, 4])
def test_events_do_not_depend_on_chunks_or_checkpoints(channels, rng):
    x = scenes.quantised(noise(14_000, rng), 3)
    x[4000:5000] *= 4
    x[7000:7400], x[9000:9003] = x[7000], np.nan
    x[11_000:12_000] = (x[11_000:12_000].view(np.float32) * 40).clip(-1, 1).view(np.complex64)
    assert {event["kind"] for event in events_of(x, channels=channels, frame=32)} == {
        "signal",
        "stuck",
        "invalid",
        "clipping",
    }
    check_block(lambda: b.Monitor(channels, frame=32), x)


def test_a_detector_needs_statistics():
    with pytest.raises(WiringError, match="must follow Statistics"):
        (b.NoiseSource(length=9) | b.Detector()).run()
