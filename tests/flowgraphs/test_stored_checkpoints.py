"""A checkpoint of each released format must go on resuming. Never write these files again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import renyiflow as rf
from renyiflow import blocks as b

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
    assert 0 < np.load("h.npy").shape[1] < expected.shape[1]
    assert graph().run("checkpoint").resumed
    np.testing.assert_allclose(np.load("h.npy"), expected, rtol=0, atol=1e-4)


def monitor():
    """Stored in the middle of a signal, with one more in its log."""
    scene = b.Scenario("tone", length=200_000, rate=1e6, frequency=1e8, chunk_length=8192)
    filtered = scene | b.FrequencyShift(1e3) | b.FirFilter(decimation=2) | b.Monitor(4)
    return filtered | b.EventSink("events.jsonl")


@pytest.mark.parametrize("version", sorted(STORED.glob("monitor-*")), ids=lambda path: path.name)
def test_a_monitor_resumes_to_the_events_of_an_unbroken_run(version, folder):
    def logged():
        events = map(json.loads, Path("events.jsonl").read_text().splitlines())
        return [(event["kind"], event["frequency"], round(event["start"], -4)) for event in events]

    monitor().run()
    expected = logged()
    shutil.copytree(version, folder, dirs_exist_ok=True)
    assert 0 < len(logged()) < len(expected)
    assert monitor().run("checkpoint").resumed
    assert logged() == expected
