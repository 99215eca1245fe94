"""Each way in, on all cores: `python -m benchmarks.interfaces`."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import renyiflow as rf
from benchmarks.timing import best_times, heading, kind, noise, row
from renyiflow.blocks import ArraySource, Entropy, Scaler

ESTIMATORS = {
    "Eq. 7, L = 100": partial(rf.ForgettingEntropy.paper, 0.002, 100, 0.1),
    "Defaults": rf.ForgettingEntropy,
}
SAMPLES = 1 << 23


def on_threads(count, call):
    rf.set_threads(count)
    call()
    rf.set_threads(None)


def steady(count, call):
    """Timed on its own, because an operating system may be slow to spread threads over cores."""
    return best_times({0: partial(on_threads, count, call)}, rounds=8)[0]


def flowgraph(make, x):
    (ArraySource(x) | Entropy(make())).run()


def cores_and_flowgraphs():
    columns = "Estimator", "Samples", "Channels", "1 core", "2 cores", "Gain", "Flowgraph, 2 cores"
    heading("Million samples/s", *columns)
    for name, make in ESTIMATORS.items():
        for iq, channels in (False, 1), (False, 4096), (True, 1), (True, 4096):
            x = noise((channels, SAMPLES // channels), iq)
            calls = partial(make().update, x), partial(flowgraph, make, x)
            runs = (1, calls[0]), (2, calls[0]), (2, calls[1])
            passes = [[steady(*run) for run in runs] for _ in range(3)]
            one, two, graph = x.size / np.min(passes, axis=0) / 1e6
            row(name, kind(iq), channels, one, two, f"{two / one:.2f}×", graph)


def small_calls():
    heading(
        "µs a call, defaults",
        "Channels × samples",
        "`update`",
        "`Scaler | Entropy`".replace("|", r"\|"),
    )
    for channels, length in (1, 1), (1, 64), (1, 4096), (4096, 1), (4096, 64):
        x, estimator = noise((channels, 200 * length)), rf.ForgettingEntropy()
        pieces = np.split(x, 200, axis=1)
        calls = {
            "update": lambda: [estimator.update(piece) for piece in pieces],  # noqa: B023
            "graph": lambda: (ArraySource(x, chunk_length=length) | Scaler() | Entropy()).run(),  # noqa: B023
        }
        row(f"{channels} × {length}", *(took / 200 * 1e6 for took in best_times(calls).values()))


def command(line, **variables):
    """The seconds and peak MiB of one run."""
    timed = "import atexit; from renyiflow.cli import main; "
    timed += "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
    start = time.perf_counter()
    arguments = [sys.executable, "-c", timed, *line.split()]
    result = subprocess.run(arguments, env=os.environ | variables, capture_output=True, check=True)
    peak = int(result.stdout.split(b"VmHWM:")[1].split()[0]) // 1024
    return time.perf_counter() - start, peak


def command_line(folder):
    heading("The command line, on cu8", "Samples", "Options", "Seconds", "Peak MiB")
    rng = np.random.default_rng(0)
    block = np.clip(rng.normal(128, 8, 2 * 10**5), 0, 255).astype(np.uint8).tobytes()
    for power in 5, 7, 8:
        with Path(folder, f"{power}.cu8").open("wb") as file:
            file.writelines([block] * 10 ** (power - 5))
    row("", "`--help`", *min(command("--help") for _ in range(3)))
    first = command(f"entropy {folder}/5.cu8 -o {folder}/h.npy", NUMBA_CACHE_DIR=f"{folder}/cache")
    row("1e5", "`-o h.npy`, compiling", *first)
    thinned = "--every 1000 -o h.csv"
    cases = [(5, "-o h.npy"), (5, "-o h.csv --plot h.png"), (7, "-o h.npy"), (7, "-o h.csv")]
    for power, options in [*cases, (7, thinned), (8, thinned), (8, f"--scale {thinned}")]:
        line = f"entropy {folder}/{power}.cu8 {options.replace(' h.', f' {folder}/h.')}"
        row(f"1e{power}", f"`{options}`", *min(command(line) for _ in range(3)))


if __name__ == "__main__":
    cores_and_flowgraphs()
    small_calls()
    with tempfile.TemporaryDirectory() as scratch:
        command_line(scratch)
