"""What the benchmarks share: side-by-side timing, inputs and tables."""

import os
import time

import numpy as np


def use_cores(count):
    """Call this before importing a library that sizes a thread pool."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def best_times(calls, rounds=15, seconds=1.5):
    """The least time of each call after a warm-up. They take turns, so noise falls on all alike.

    A call leaves the turns once it has had its `seconds`.
    """
    times = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name, call in calls.items():
            if sum(times[name]) < seconds:
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: min(taken) for name, taken in times.items()}


def noise(shape, iq=False, seed=0):
    rng = np.random.default_rng(seed)
    real = rng.standard_normal(shape, np.float32)
    return real + 1j * rng.standard_normal(shape, np.float32) if iq else real


def kind(iq):
    return "I/Q" if iq else "real"


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    """A line of a Markdown table, with three significant digits."""
    texts = [
        (f"{cell:.3g}" if cell < 999 else f"{cell:,.0f}") if isinstance(cell, float) else str(cell)
        for cell in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)
