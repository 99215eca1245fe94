"""What the page and the report cost: `python -m benchmarks.reviewing`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import best_times, heading, noise, row
from renyiflow.blocks import ArraySource, FileSource, Monitor, WebView
from renyiflow.events import iso_time
from renyiflow.viewer.pictures import Window

RATE = 2e6


def write_log(path, count):
    """Of a hundred emitters, as a live monitor writes it."""
    rng = np.random.default_rng(0)
    frequencies = 433e6 + 2e4 * rng.integers(100, size=count) + rng.normal(0, 500, count)
    with path.open("w") as file:
        for number, frequency in enumerate(frequencies.round(1).tolist()):
            start, seconds = number * 1_000_000, number / 2
            event = {
                "kind": "signal", "channel": 0, "start": start, "stop": start + 20_000,
                "seconds": seconds, "duration": 0.01, "time": iso_time(1.8e9 + seconds),
                "frequency": frequency, "band": [frequency - 4e3, frequency + 4e3],
                "trigger": "level", "change": 20.1, "score": 900.0, "power": -20.0,
                "noise": -40.0, "snr": 20.0, "id": f"{number:012x}",
            }  # fmt: skip
            print(json.dumps(event), file=file)


def reports(folder):
    heading("The whole command, in seconds", "Events", "Table", "CSV", "HTML")
    for count in 1000, 100_000, 1_000_000:
        write_log(log := folder / "events.jsonl", count)
        command = [sys.executable, "-m", "renyiflow", "report", log]
        calls = {
            str(extra): lambda given=command + extra: subprocess.run(
                given, check=True, capture_output=True
            )
            for extra in ([], ["-o", folder / "a.csv"], ["-o", folder / "a.html"])
        }
        row(f"{count:,}", *best_times(calls, rounds=2).values())


def pages(folder):
    x = noise(1 << 25, iq=True)

    def watched():
        view = WebView("127.0.0.1:0")
        (ArraySource(x, RATE) | view.tap | Monitor() | view).run()

    times = best_times({"bare": lambda: (ArraySource(x, RATE) | Monitor()).run(), "page": watched})
    heading("The monitor, in million samples/s", "Alone", "With the page")
    row(*(len(x) / each / 1e6 for each in times.values()))

    x.tofile(path := folder / "a.cf32")
    view = WebView("127.0.0.1:0", recording=(source := FileSource(path, rate=RATE)).recording)
    (source | view.tap | Monitor() | view).run()
    heading("A picture of 1,200 by 400, in ms", "Seconds shown", "Power", "Entropy")
    for seconds in 0.01, 1, 8, 16:
        window = Window(0, seconds, -RATE / 2, RATE / 2, 1200, 400)
        calls = {
            of: lambda of=of, at=window: view.scene.picture(of, at) for of in ("power", "entropy")
        }
        row(seconds, *(1e3 * each for each in best_times(calls, rounds=3).values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        reports(Path(name))
        pages(Path(name))
