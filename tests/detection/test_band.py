"""One right event for each signal in a band of I/Q samples, with no options."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from renyiflow import blocks as b
from renyiflow.flowgraphs import Chunk, Tag, check_block
from tests import bands, scenes
from tests.bands import broadcast_fm, coloured, flat, keyed, signals_in, tone
from tests.conftest import missing
from tests.scenes import events_of, noise


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def kilohertz(events):
    return [round(event["frequency"] / 1e3) for event in events]


def spans(events):
    return [(event["start"], event["stop"]) for event in events]


def test_scenes_of_another_maker(recordings):
    pairs = []
    for meta in (recordings.parent / "scenes").glob("*.sigmf-meta"):
        source = b.FileSource(meta)
        found = [bands.box_of(event, source.rate) for event in events_of(source, "signal")]
        pairs.append((bands.true_boxes(meta), found))
    assert len(pairs) >= 4 and bands.f1(pairs, 0.5) >= 0.9 and bands.f1(pairs, 0.75) >= 0.75


def test_real_captures(recordings):
    covered, counts, errors, idle = bands.capture_scores(recordings.parent / "captures")
    assert len(covered) >= 14 and covered.min() >= 0.9
    assert counts.mean() <= 1.4 and np.median(errors) <= 3e3 and idle <= 0.1


def test_two_meters_one_after_the_other(recordings):
    source = b.FileSource(recordings.parent / "captures" / "meters_912.6M_2359k.cu8")
    strong = [each for each in events_of(source, "signal") if each["snr"] > 18]
    offsets = [each["frequency"] - 912.6e6 for each in strong if 170_000 < each["start"] < 195_000]
    assert offsets == pytest.approx([290e3, -90e3], abs=10e3)


@pytest.mark.parametrize(
    ("name", "channels", "expected"),
    [
        ("early_burst.cu8", 1, [(0, 500, 10_500)]),
        ("weak_beside_strong.cu8", 16, [(5, 28_000, 40_000), (10, 20_000, 50_000)]),
    ],
)
def test_files_that_were_misjudged(name, channels, expected, recordings):
    events = events_of(
        b.FileSource(recordings.parent / "files" / name), "signal", channels=channels
    )
    assert [each["channel"] for each in events] == [each[0] for each in expected]
    np.testing.assert_allclose(spans(events), [each[1:] for each in expected], atol=1000)


@pytest.mark.parametrize("snr", [3, 15, 40])
@pytest.mark.parametrize(
    ("width", "length"), [(0, 30_000), (0.02, 100_000), (0.2, 6000), (0.5, 50_000)]
)
def test_measurements(width, length, snr, rng):
    x, decibels = noise(400_000, rng) * 0.01, snr - 40 + 10 * np.log10(max(width, 1 / 256))
    burst = flat(0.11, width, length, decibels, rng) if width else tone(0.11, length, decibels + 3)
    x[150_000 : 150_000 + length] += burst
    (event,) = signals_in(x, 1e6)
    band = max(width, 1 / 256) * 1e6
    assert event["frequency"] == pytest.approx(110e3, abs=0.06 * band)
    assert event["band"] == pytest.approx(
        [110e3 - band / 2, 110e3 + band / 2], abs=0.1 * band + 1500
    )
    power = 10 * np.log10(np.mean(np.abs(burst) ** 2))
    floor = -40 + 10 * np.log10(np.diff(event["band"])[0] / 1e6)
    assert (event["power"], event["noise"]) == pytest.approx((power, floor), abs=1)
    assert event["snr"] == pytest.approx(power - floor, abs=1)
    assert spans([event])[0] == pytest.approx(
        (150_000, 150_000 + length), abs=300 if snr > 3 else 3000
    )


@pytest.mark.parametrize("length", [100, 300, 900])
def test_a_burst_shorter_than_a_frame(length, rng):
    x, start = noise(300_000, rng), int(rng.integers(100_000, 200_000))
    x[start : start + length] += tone(0.2, length, 20)
    (event,) = signals_in(x, 2e6)
    assert spans([event])[0] == pytest.approx((start, start + length), abs=70)


@pytest.mark.parametrize("decibels", [-10, 20, 50])
def test_a_steady_carrier_is_announced_and_then_reported(decibels, rng):
    x = (noise(500_000, rng) + tone(0.2003, 500_000, decibels)).astype(np.complex64)
    chunks = b.ArraySource(x, 250e3, chunk_length=10_000) | b.Monitor()
    (heard, onset), (_, final) = [(c.stop * c.decimation, e) for c in chunks for e in c.events]
    assert (onset["kind"], final["kind"], final["unfinished"]) == ("onset", "signal", True)
    assert onset["id"] == final["id"] and heard <= 250_000
    assert spans([final])[0] == pytest.approx((0, 500_000), abs=600)
    assert (final["frequency"], final["power"]) == pytest.approx(
        (50_075, decibels), abs=0.5, rel=1e-3
    )


@pytest.mark.parametrize("rate", [48e3, 250e3, 1e6])
def test_a_carrier_of_five_seconds(rate, rng):
    x, start, length = noise(int(7 * rate), rng), int(rng.uniform(0.5, 1.5) * rate), int(5 * rate)
    x[start : start + length] += tone(-0.3, length, 5)
    chunks = b.ArraySource(x, rate, chunk_length=int(rate / 50)) | b.Monitor()
    (heard, onset), (_, final) = [(c.stop * c.decimation, e) for c in chunks for e in c.events]
    assert heard - start <= rate and onset["id"] == final["id"] and "unfinished" not in final
    assert spans([final])[0] == pytest.approx((start, start + length), abs=200)


@pytest.mark.parametrize(("hertz", "decibels"), [(2e3, 25), (250e3, 8), (-200e3, 40)])
def test_a_broadcast_station(hertz, decibels, rng):
    x = noise(3_000_000, rng) + broadcast_fm(hertz, 1e6, 3_000_000, decibels, rng)
    (event,) = signals_in(x, 1e6)
    assert event["duration"] > 2.99 and event["frequency"] == pytest.approx(hertz, abs=5e3)
    assert event["power"] == pytest.approx(decibels, abs=1)


def test_stations_side_by_side(rng):
    places = {-800e3: 20, -400e3: 10, 300e3: 30, 700e3: 20}
    stations = (broadcast_fm(at, 2.4e6, 3_000_000, level, rng) for at, level in places.items())
    events = signals_in(noise(3_000_000, rng) + sum(stations), 2.4e6)
    assert sorted(each["frequency"] for each in events) == pytest.approx(list(places), abs=10e3)


@pytest.mark.parametrize("strong", [(0, 1_000_000), (200_000, 800_000), (400_000, 450_000)])
def test_a_weak_burst_beside_a_strong_clean_carrier(strong, rng):
    x = noise(1_000_000, rng)
    x[slice(*strong)] += tone(0.1, strong[1] - strong[0], 50)
    x[400_000:450_000] += tone(0.225, 50_000, 25)
    assert sorted(kilohertz(signals_in(x, 1e6))) == [100, 225]


@pytest.mark.parametrize("kind", ["station", "sidelobes", "keyed"])
def test_a_weak_burst_near_a_signal_that_goes_on(kind, rng):
    length = 1_500_000
    if kind == "station":
        neighbour = broadcast_fm(0, 1e6, length, 0, rng)
    else:
        levels, period = ((-1, 1), 30) if kind == "sidelobes" else ((0, 1), 1000)
        neighbour = np.repeat(rng.choice(levels, length // period), period)
    x = noise(length + 100_000, rng)
    x[100_000:] += neighbour * tone(0.1, length, 30)
    x[1_007_000:1_027_000] += tone(0.3, 20_000, 12)
    found = [each for each in signals_in(x, 1e6) if each["snr"] > 10]
    assert [each["frequency"] for each in found] == pytest.approx([100e3, 300e3], abs=5e3)


@pytest.mark.parametrize("gain", [0.1, 3, 10])
def test_a_change_of_gain_hides_nothing(gain, rng):
    x = noise(2_500_000, rng)
    x[2_000_000:2_020_000] += tone(-0.05, 20_000, 0 if gain > 1 else 20)
    x[1_000_000:] *= gain
    assert kilohertz(signals_in(x, 1e6))[-1] == -50


@pytest.mark.parametrize(("rate", "length"), [(1e6, 420_000), (1e6, 1_300_000), (20e6, 620_000)])
def test_a_wide_signal_that_opens_the_stream_shows_itself_by_ending(rate, length, rng):
    x = noise(2_400_000, rng)
    x[:length] += flat(0.05, 0.55, length, 20, rng)
    x[2_000_000:2_020_000] += tone(0.1, 20_000, 0)
    wide, burst = signals_in(x, rate)
    assert spans([wide])[0] == pytest.approx((0, length), abs=600)
    assert wide["power"] == pytest.approx(20, abs=1) and burst["start"] > 1_999_000


def test_a_station_that_fills_most_of_the_band(rng):
    swing = 75 * tone(1 / 250, 500_000).real
    (event,) = signals_in(noise(500_000, rng) + 18 * np.exp(1j * swing), 250e3)
    assert event["band"] == pytest.approx([-76e3, 76e3], abs=3e3)


def test_packets_that_fill_the_band_are_timed_as_any_others(rng):
    x, starts = noise(2_600_000, rng), 800_000 + 80_000 * np.arange(20)
    for start in starts:
        x[start : start + 6000] += flat(0, 0.82, 6000, 30, rng)
    np.testing.assert_allclose(spans(signals_in(x, 20e6)), np.c_[starts, starts + 6000], atol=100)


def test_a_wide_burst_across_a_carrier(rng):
    x = noise(1_500_000, rng) + tone(0.12, 1_500_000, 10)
    x[700_000:760_000] += flat(0.1, 0.2, 60_000, 15, rng)
    carrier, burst = signals_in(x, 1e6)
    assert carrier["duration"] > 1.49 and burst["band"] == pytest.approx([0, 200e3], abs=5e3)


@pytest.mark.parametrize("pause", [0, 2000])
def test_hops(pause, rng):
    x, places = noise(600_000, rng), rng.permutation(np.arange(-380, 400, 40))
    for number, place in enumerate(places):
        x[100_000 + number * (10_000 + pause) :][:10_000] += tone(place / 1e3, 10_000, 10)
    assert kilohertz(signals_in(x, 1e6)) == list(places)


@pytest.mark.parametrize(("deviation", "baud"), [(50e3, 1e3), (20e3, 20e3), (5e3, 300)])
@pytest.mark.parametrize("decibels", [0, 25])
def test_the_tones_of_fsk_are_one_signal(deviation, baud, decibels, rng):
    bits = np.repeat(rng.permutation(np.arange(int(baud / 10)) % 2) * 2 - 1, round(1e6 / baud))
    x = noise(500_000, rng)
    x[200_000:][: len(bits)] += np.exp(2j * np.pi * np.cumsum(bits) * deviation / 1e6) * tone(
        0.1, len(bits), decibels
    )
    (event,) = signals_in(x, 1e6)
    assert event["band"][0] < 100e3 - deviation and 100e3 + deviation < event["band"][1]


def clipped(x, rail):
    return x.astype(np.complex64).view(np.float32).clip(-rail, rail).view(np.complex64)


@pytest.mark.parametrize("decibels", [3, 20, 35])
@pytest.mark.parametrize("factor", [1, 8])
def test_a_remote_control_is_one_event_at_any_rate(factor, decibels, rng):
    x, pulses = noise(200_000, rng), keyed(250e3, 0.4, rng)
    x[50_000:][: len(pulses)] += pulses * tone(0.17, len(pulses), decibels)
    (event,) = signals_in(signal.resample_poly(clipped(x, 20), factor, 1), factor * 250e3)
    assert (event["seconds"], event["duration"]) == pytest.approx(
        (0.2, len(pulses) / 250e3), abs=0.005
    )
    assert event["frequency"] == pytest.approx(42.5e3, abs=1e3)


@pytest.mark.parametrize(
    "name", ["tfa", "lacrosse", "upm", "waveman", "dsc", "brennstuhl_rcs_2044"]
)
def test_a_capture_gives_the_same_transmissions_at_a_higher_rate(name, recordings):
    (chunk,) = b.FileSource(recordings.parent / "captures" / f"{name}_433.92M_250k.cu8")
    found = [signals_in(signal.resample_poly(chunk.samples[0], by, 1), by * 250e3) for by in (1, 8)]
    slow, fast = (
        [e["seconds"] for e in each if e["start"] > 0 and e["snr"] > 12] for each in found
    )
    assert fast == pytest.approx(slow, abs=0.005)


@pytest.mark.parametrize("during", [slice(None), slice(200_000, 500_000)])
@pytest.mark.parametrize("rail", [np.inf, 40, 5])
def test_a_receivers_own_offset_image_and_harmonics_are_left_out(rail, during, rng):
    x = noise(700_000, rng)
    x[during] += tone(0.0731, len(x[during]), 35)
    assert kilohertz(signals_in(clipped(x + 0.03 * x.conj() + (2 - 1j), rail), 1e6)) == [73]


def test_a_burst_at_the_centre_or_at_a_mirror_image_is_no_artefact(rng):
    x = noise(900_000, rng) + tone(0.2, 900_000, 30) + 0.5
    x[300_000:350_000] += tone(-0.2, 50_000, 5)
    x[600_000:650_000] += 10
    assert kilohertz(signals_in(x, 1e6)) == [200, -200, 0]


def test_a_station_at_a_carriers_mirror_image_has_a_shape_of_its_own(rng):
    x = noise(1_000_000, rng) + tone(0.1, 1_000_000, 30)
    x += np.exp(3j * tone(1e-3, len(x)).real) * tone(-0.1, len(x), 13)
    assert sorted(kilohertz(signals_in(x, 1e6))) == [-100, 100]


def floors(length, rng):
    cycles, white = np.fft.fftfreq(length), np.fft.fft(noise(length, rng))
    yield "pink", coloured(length, 1, rng)
    yield "steeper", coloured(length, 1.5, rng)
    yield "sloping", np.fft.ifft(white * 10 ** (cycles * 15 / 20))
    yield "rippling", np.fft.ifft(white * 10 ** (np.sin(40 * cycles) * 3 / 20))
    yield "rolled off", np.fft.ifft(white * (1 + (cycles / 0.4) ** 16) ** -0.5)
    yield (
        "filtered",
        signal.lfilter(signal.firwin(101, 0.3, window="blackman"), 1, noise(length, rng)),
    )
    yield "oversampled", signal.resample_poly(noise(length // 8, rng), 8, 1)
    yield "breathing", noise(length, rng) * scenes.wander(length, rng)


def test_no_floor_is_a_signal_and_none_hides_one(rng):
    for name, x in floors(1 << 21, rng):
        assert not signals_in(x, 1e6), name
        x[1_000_000:1_030_000] += tone(0.03, 30_000, 3)
        assert kilohertz(signals_in(x, 1e6)) == [30], name


def test_a_sweep_keeps_the_floor_of_each_tuning(rng):
    """In its last visit, a weak signal fills the dwell. Only an earlier floor can show it."""
    dwell, levels = 40_000, [1, 30, 0.1]
    x = noise(9 * dwell, rng) * np.float32(np.tile(np.repeat(levels, dwell), 3))
    x[7 * dwell : 8 * dwell] += flat(0.1, 0.6, dwell, 33, rng)
    tags = [Tag(at * dwell, "frequency", 1e8 + 1e6 * (at % 3)) for at in range(9)]
    (event,) = events_of(b.ArraySource(x, 1e6, tags=tags))
    assert event["frequency"] == pytest.approx(101.1e6, abs=30e3)
    assert spans([event])[0] == pytest.approx((7 * dwell, 8 * dwell), abs=1000)


@pytest.mark.parametrize("first", [0, 30_000])
def test_exact_zeros_between_bursts_are_silence(first, rng):
    x, starts = np.zeros(1_900_000, np.complex64), first + 76_800 * np.arange(24)
    for start in starts:
        x[start : start + 7680] = flat(0, 0.6, 7680, -20, rng)
    events = events_of(b.ArraySource(x, 7.68e6))
    assert {each["kind"] for each in events} == {"signal"}
    np.testing.assert_allclose(spans(events), np.c_[starts, starts + 7680], atol=600)
    assert [each["power"] for each in events] == pytest.approx([-20] * 24, abs=1)


@pytest.mark.parametrize("length", [50_000, 200_000])
def test_among_zeros_the_noise_is_that_which_comes_with_a_burst(length, rng):
    x, starts = np.zeros(1_500_000, np.complex64), [100_000, 600_000, 1_100_000]
    for start in starts:
        x[start : start + length] = tone(0.1, length, 20) + noise(length, rng)
    events = signals_in(x, 1e6)
    assert [each["start"] for each in events] == pytest.approx(starts, abs=600)
    assert [each["snr"] for each in events] == pytest.approx([20 + 24] * 3, abs=1)


@pytest.mark.parametrize("gain", [2.0**-40, 2.0**31, 2.0**42])
@pytest.mark.parametrize("scenario", ["busy", "pulses"])
def test_the_units_of_the_samples_do_not_matter(scenario, gain):
    x = np.hstack([chunk.samples for chunk in b.Scenario(scenario, snr=0, length=300_000)])
    usual, scaled = (signals_in(x * each, 1e6) for each in (1, gain))
    assert len(scaled) == len(usual) >= 4
    np.testing.assert_allclose(spans(scaled), spans(usual), atol=50)


@pytest.mark.parametrize(("cycles", "decibels", "is_told"), [(0, 30, 1), (0, 0, 0), (0.1, 30, 0)])
def test_a_station_at_the_very_centre_earns_a_hint(cycles, decibels, is_told, rng, caplog):
    with caplog.at_level("INFO"):
        signals_in(tone(cycles, 400_000, decibels) + noise(400_000, rng), 1e6)
    assert caplog.text.count("tune a little to one side") == is_told


def test_loud_bursts_among_zeros(rng):
    x = np.zeros(600_000, np.complex64)
    x[100_000:150_000] = x[400_000:450_000] = flat(0, 0.6, 50_000, 186, rng)
    assert [each["power"] for each in signals_in(x, 1e6)] == pytest.approx([186] * 2, abs=1)


def test_a_busy_scenario_has_one_event_for_each_signal():
    found = b.Collect()
    (b.Scenario("busy", length=1 << 20, rate=1e6) | b.Monitor() | found).run()
    truths = [tag.value for tag in found.tags if tag.key == "truth"]
    assert len(found.events) == len(truths) == 128
    for truth in truths:
        hertz = 1e6 * truth["cycles_per_sample"]
        near = (e for e in found.events if e["band"][0] < hertz < e["band"][1])
        assert any(
            abs(e["start"] - truth["start"]) + abs(e["stop"] - truth["stop"]) < 3000 for e in near
        )


def test_rtl_433_decodes_a_clip_out_of_a_busy_band(recordings, folder, rng):
    """The sensor shares 2 MHz with a remote control, and with a station that drowns both."""
    if not shutil.which("rtl_433"):
        missing("rtl_433")

    def decoded(path, rate):
        command = ["rtl_433", "-F", "json", "-s", str(round(rate)), "-r", f"cf32:{path}"]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        return {(each["model"], each.get("id")) for each in map(json.loads, lines)}

    (chunk,) = b.FileSource(recordings.parent / "captures" / "lacrosse_433.92M_250k.cu8")
    chunk.samples.tofile("alone")
    sensor = signal.resample_poly(chunk.samples[0], 8, 1)
    x = 0.3 * noise(len(sensor), rng) + sensor * tone(0.2, len(sensor)) / 2
    x += broadcast_fm(-500e3, 2e6, len(x), 0, rng)
    pulses = keyed(2e6, 0.2, rng)
    x[400_000:][: len(pulses)] += pulses * tone(0.35, len(pulses), -6)
    x.astype(np.complex64).tofile("busy")
    source = b.ArraySource(x.astype(np.complex64), 2e6, tags=[Tag(0, "frequency", 433.5e6)])
    (source | b.Clips(b.Monitor(), "clips") | (found := b.Collect())).run()
    event = next(each for each in found.events if abs(each["frequency"] - 433.996e6) < 5e3)
    clip = b.FileSource(Path("clips", event["clip"]))
    assert clip.rate <= 250e3 and clip.recording.values_of("frequency") == [
        pytest.approx(event["frequency"])
    ]
    assert (
        decoded(clip.recording.files[0], clip.rate)
        == decoded("alone", 250e3)
        != decoded("busy", 2e6)
    )


def test_each_of_a_few_inputs_is_searched_by_itself(rng):
    x = noise(600_000, rng).reshape(2, -1) * np.float32([[1], [1e-4]])
    x[1, 100_000:150_000] += tone(-0.26, 50_000, -70)
    (event,) = events_of(b.ArraySource(x, 1e6), channels=8)
    assert (event["channel"], event["channels"], kilohertz([event])) == (10, [10, 10], [-260])


def test_without_a_rate_frequencies_are_in_cycles(rng):
    x = noise(100_000, rng)
    x[40_000:60_000] += tone(0.3, 20_000, 10)
    (event,) = events_of(x)
    assert event["cycles_per_sample"] == pytest.approx(0.3, abs=1e-4) and "frequency" not in event


def test_windows_onsets_and_retunes_do_not_depend_on_chunks_or_checkpoints():
    rng = np.random.default_rng(0)
    x = noise(30_000, rng) + tone(0.3, 30_000, 10)
    x[9000:12_000] += flat(-0.2, 0.1, 3000, 10, rng)
    x[15_000:15_600], x[20_000:20_300] = np.nan, x[20_000]
    tags = [Tag(0, "frequency", 1e6), Tag(24_000, "frequency", 2e6)]

    def found(lengths):
        block, events, start = b.BandSearch(), [], 0
        for piece in np.split(x.astype(np.complex64), np.cumsum(lengths)):
            own = tuple(tag for tag in tags if start <= tag.index < start + len(piece))
            chunk = Chunk(piece, 16e3, start, own)
            chunk = chunk.replace(stream=chunk.stream.after(t for t in tags if t.index < start))
            events += [event for output in block.work(chunk) for event in output.events]
            state, block, start = block.state(), b.BandSearch(), start + len(piece)
            block.restore(state)
        return events + [event for output in block.drain() for event in output.events]

    whole = found([])
    assert [each["kind"] for each in whole].count("onset") == 1 and len(whole) == 4
    assert found(rng.integers(0, 500, 110)) == whole
    check_block(b.BandSearch, x[8000:13_000].astype(np.complex64))
