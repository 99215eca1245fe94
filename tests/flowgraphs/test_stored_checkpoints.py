"""A checkpoint of each released format must go on resuming. Never write these files again."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import renyiflow as rf
from renyiflow import blocks as b
from renyiflow.cluster.ledger import Ledger
from tests.flowgraphs import stored_runs as runs

STORED = Path(__file__).with_name("stored")


def graph():
    """Uses every kind of state that our blocks keep."""
    times = np.arange(900)
    np.int16(9000 * np.sin(times**1.5)).tofile("in.raw")
    source = b.Add(
        b.FileSource("in.raw", "s16", frequency=1e6, chunk_length=250),
        b.NoiseSource(deviation=0.01, chunk_length=300),
    )
    tracks = b.Stack(
        b.Scaler() | b.Entropy(every=50),
        b.Entropy(every=50, window=410),
        b.Entropy(rf.ExactEntropy(), every=50),
        b.Density([0.0], 0.1, every=50),
    )
    return (
        source | b.Head(850) | tracks | b.NpySink("h.npy") | b.CsvSink("h.csv") | b.SigMFSink("h")
    )


@pytest.mark.parametrize("version", sorted(STORED.glob("version-*")), ids=lambda path: path.name)
def test_resumes_to_the_output_of_an_unbroken_run(version, folder):
    graph().run()
    expected = np.load("h.npy")
    shutil.copytree(version, folder, dirs_exist_ok=True)
    stored = np.load("h.npy")
    assert stored.shape[1] == 6 < expected.shape[1]
    assert graph().run("checkpoint").resumed
    resumed = np.load("h.npy")
    np.testing.assert_array_equal(resumed[:, :6], stored)
    # The default estimator, in the first two rows, has changed since.
    np.testing.assert_allclose(resumed[:2, 6:], expected[:2, 6:], rtol=0, atol=0.15)
    np.testing.assert_allclose(resumed[2:, 6:], expected[2:, 6:], rtol=0, atol=1e-4)


def monitor():
    """Stored in the middle of a signal, with one more in its log."""
    scene = b.Scenario("tone", length=200_000, rate=1e6, frequency=1e8, chunk_length=8192)
    filtered = scene | b.FrequencyShift(1e3) | b.FirFilter(decimation=2) | b.Monitor(4)
    return filtered | b.EventSink("events.jsonl")


@pytest.mark.parametrize("version", sorted(STORED.glob("monitor-*")), ids=lambda path: path.name)
def test_a_monitor_resumes_to_the_events_of_an_unbroken_run(version, folder):
    def logged():
        events = map(json.loads, Path("events.jsonl").read_text().splitlines())
        # The stored run keeps its detector, which names a channel and measures no frequency.
        return [(event["kind"], event["channel"], round(event["start"], -4)) for event in events]

    monitor().run()
    expected = logged()
    shutil.copytree(version, folder, dirs_exist_ok=True)
    assert 0 < len(logged()) < len(expected)
    assert monitor().run("checkpoint").resumed
    assert logged() == expected


def searches():
    """Stored with a signal open in each search."""
    x = np.random.RandomState(0).normal(size=80_000)
    x[50_000:70_000] += 4 * np.cos(np.arange(20_000))
    x = x.astype(np.float32)
    real, band = x[::2].copy(), x.view(np.complex64)
    measures = b.Stack(
        b.Divergence(real[:999], every=500), b.MutualInformation([(0, 0)], every=500)
    )
    return b.ArraySource(np.c_[real + 0j, band].T, 16e3, chunk_length=4000) | [
        b.Select(0)
        | b.Map(np.real)
        | [b.Monitor() | b.EventSink("real.jsonl"), measures | b.NpySink("d.npy")],
        b.Select(1) | b.Monitor() | b.EventSink("band.jsonl"),
    ]


def test_version_3_resumes_to_the_output_of_an_unbroken_run(folder):
    searches().run()
    expected = outputs()
    assert all(len(each) > 1 for each in expected.values())
    shutil.copytree(STORED / "searches-version-3", folder, dirs_exist_ok=True)
    assert searches().run("checkpoint").resumed
    resumed = outputs()
    np.testing.assert_allclose(resumed.pop("d.npy"), expected.pop("d.npy"), atol=1e-4)
    assert resumed == expected


def layers(length):
    """Stored with a step open, and with a burst and a second step to come on top of it."""
    x = np.random.RandomState(0).normal(size=24_000).astype(np.float32)
    x[3000:21_000] += 10
    x[12_000:13_000] += 8
    x[17_000:21_000] += 20
    x[:length].tofile("x.f32")
    return b.FileSource("x.f32") | b.Monitor() | b.EventSink("layers.jsonl")


@pytest.mark.parametrize("version", sorted(STORED.glob("layers-*")), ids=lambda path: path.name)
def test_a_search_on_top_of_an_event_resumes(version, folder):
    layers(24_000).run()
    expected = outputs()
    assert len(expected["layers.jsonl"]) == 6
    shutil.copytree(version, folder, dirs_exist_ok=True)
    assert layers(24_000).run("checkpoint").resumed
    assert outputs() == expected


def outputs():
    """The tracks, and where each logged event lies."""
    found = {path.name: np.load(path) for path in Path().glob("*.npy")}
    found |= {
        path.name: np.loadtxt(path, delimiter=",", skiprows=1) for path in Path().glob("*.csv")
    }
    found |= {path.name: np.fromfile(path, "i2") for path in Path().glob("*.cs16")}
    for path in Path().glob("*.jsonl"):
        events = map(json.loads, path.read_text().splitlines())
        found[path.name] = [(e["kind"], e["start"], e["stop"]) for e in events]
    return found


# Tracks whose estimator has changed since, and how far apart the two may be on these signals.
CHANGED = {
    ("entropy_command", "h.csv"): 0.3,  # stored in a tone, which the released estimator misread
    ("estimators", "adaptive.npy"): 0.02,
    **{
        ("estimators", f"{name}.npy"): 0.05
        for name in ("defaults", "long-window", "joint", "users")
    },
}


@pytest.mark.parametrize("run", runs.RUNS, ids=lambda run: run.__name__)
def test_a_released_run_keeps_its_output_and_carries_on(run, folder):
    (folder / "unbroken").mkdir()
    with contextlib.chdir("unbroken"):
        run(1)
        unbroken = outputs()
    shutil.copytree(STORED / "46e80fb" / run.__name__, "resumed")
    with contextlib.chdir("resumed"):
        stored = outputs()
        run(1)
        resumed = outputs()
    assert resumed.keys() == unbroken.keys()
    for name, whole in resumed.items():
        if name.endswith(".jsonl"):
            # The stored run keeps its detector, whose times are good to a frame.
            assert [each[0] for each in whole] == [each[0] for each in unbroken[name]]
            times = ([each[1:] for each in events] for events in (whole, unbroken[name]))
            np.testing.assert_allclose(*times, atol=400)
            continue
        assert whole.shape == unbroken[name].shape
        before = stored.get(name, whole[..., :0])
        kept = tuple(map(slice, before.shape))
        np.testing.assert_array_equal(whole[kept], before)
        whole[kept] = unbroken[name][kept]
        tolerance = CHANGED.get((run.__name__, name), 1e-4)
        np.testing.assert_allclose(whole, unbroken[name], rtol=0, atol=tolerance, err_msg=name)


def test_a_released_monitors_clips_and_annotations_stay_whole(folder):
    shutil.copytree(STORED / "46e80fb" / "monitor_command", folder, dirs_exist_ok=True)
    clips = {path: path.read_bytes() for path in Path("clips").iterdir()}
    runs.monitor_command(1)
    assert {path: path.read_bytes() for path in clips} == clips
    events = list(map(json.loads, Path("events.jsonl").read_text().splitlines()))
    notes = json.loads(Path("notes.sigmf-meta").read_text())["annotations"]
    assert [each["core:sample_start"] for each in notes] == [each["start"] for each in events]
    lengths = [b.FileSource(Path("clips", event["clip"])).length for event in events]
    assert all(n >= e["stop"] - e["start"] for n, e in zip(lengths, events, strict=True))
    assert len(events) == len(runs.BURSTS)


def test_a_released_ledger_opens_whole(folder):
    shutil.copytree(STORED / "46e80fb" / "scan_command", folder, dirs_exist_ok=True)
    runs.record_archive()
    with contextlib.closing(sqlite3.connect("scan.jsonl.ledger")) as database:
        (settings,) = database.execute("SELECT settings FROM scanned").fetchone()
    with Ledger(Path("scan.jsonl.ledger"), Path("archive"), settings) as ledger:
        assert ledger.report("in.cu8").events == {"signal": 3}
        assert ledger.lines("in.cu8") == Path("scan.jsonl").read_bytes()
