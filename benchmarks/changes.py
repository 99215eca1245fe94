"""The monitor on real channels, beside River's ADWIN: `python -m benchmarks.changes`.

SKAB needs RENYIFLOW_TEST_DATA.
"""

import os
from pathlib import Path

import numpy as np
from river.drift import ADWIN

from benchmarks.timing import best_times, heading, noise, row
from renyiflow import blocks as b
from tests.scenes import events_of
from tests.sensors import CHANGES, STEADY, skab_scores

BEFORE, AFTER, RUNS = 10_000, 5000, 40


def adwin_alarms(x):
    detector, alarms = ADWIN(), []
    for index, value in enumerate(x.tolist()):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(index + 1)
    return alarms


def our_alarms(x, false_alarms):
    """An onset ends at the sample on which it is raised."""
    return [event["stop"] for event in events_of(x, "onset", false_alarms=false_alarms)]


def delays(rng):
    steady = rng.normal(size=4_000_000)
    count = len(adwin_alarms(steady))
    rate = max(count, 1) / len(steady)
    columns = "Change", "Monitor", "Monitor, default rate", "ADWIN"
    heading(f"Median delay in samples, asking for ADWIN's {rate:.1g} false alarms", *columns)
    detectors = lambda x: our_alarms(x, rate), lambda x: our_alarms(x, 1e-9), adwin_alarms
    row("None: alarms in 4 million samples", *(len(each(steady)) for each in detectors))
    for name, change in CHANGES.items():
        runs = rng.normal(size=(RUNS, BEFORE + AFTER))
        runs[:, BEFORE:] = change(runs[:, BEFORE:], rng)
        waits = (
            np.median([min((at for at in alarms(x) if at > BEFORE), default=np.inf) for x in runs])
            for alarms in detectors
        )
        row(name, *("never" if np.isinf(each) else round(each - BEFORE) for each in waits))


def speed(count=1 << 24):
    x = noise(count)
    few, detector = x[: 1 << 18].tolist(), ADWIN()

    def theirs():
        for value in few:
            detector.update(value)

    def played(make, channels):
        return lambda: (b.ArraySource(x.reshape(channels, -1)) | make()).run()

    calls = {"ADWIN": theirs}
    for channels in 1, 64, 4096:
        for make in b.ChangeSearch, b.Monitor:
            calls[f"{make.__name__}, {channels:,} channel(s)"] = played(make, channels)
    times = best_times(calls)
    times["ADWIN"] *= count / len(few)
    heading(f"{count:,} samples in all", "What", "Million samples/s", "Ratio")
    for name, seconds in times.items():
        row(name, count / seconds / 1e6, f"{times['ADWIN'] / seconds:.0f}×")


def false_alarms(rng):
    columns = "Of 1,000 tables, with a baseline of 400", "In 10 million samples, 100 asked"
    heading("Events on steady channels", "Noise", *columns)
    for name, make in STEADY.items():
        tables = events_of(make((1000, 1000), rng), "signal", baseline=400, false_alarms=1e-6)
        long = events_of(make((50, 200_000), rng), "signal", false_alarms=100 / 200_000)
        row(name, len(tables), len(long))


if __name__ == "__main__":
    if data := os.environ.get("RENYIFLOW_TEST_DATA"):
        heading("SKAB", "F1", "False alarms")
        row(*skab_scores(Path(data, "sensors", "skab")))
    delays(np.random.default_rng(0))
    false_alarms(np.random.default_rng(0))
    speed()
