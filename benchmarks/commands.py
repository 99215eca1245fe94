"""Whole runs of the command line, from start to exit: `python -m benchmarks.commands`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import heading, row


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
    with tempfile.TemporaryDirectory() as scratch:
        command_line(scratch)
