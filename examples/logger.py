"""Draws the events in a made-up logger's table: `python examples/logger.py PICTURE`."""

import sys

import numpy as np
from matplotlib.figure import Figure

from renyiflow.blocks import ArraySource, Collect, Monitor

NAMES = ["Pressure (bar)", "Vibration (mm/s)", "Temperature (°C)"]

rng = np.random.default_rng(0)
table = rng.normal([3.2, 1.0, 60], [0.05, 0.1, 0.2], (1000, 3))
table[600:800, 0] -= 0.3
table[700:900, 1] = rng.normal(1.0, 0.3, 200)
table[:, 2] += 0.05 * rng.normal(size=1000).cumsum()

found = Collect()
(ArraySource(table.T, rate=1, names=NAMES) | Monitor(baseline=400) | found).run()

figure = Figure((9, 5), layout="constrained")
plots = figure.subplots(3, sharex=True)
for plot, column, name in zip(plots, table.T, NAMES, strict=True):
    plot.plot(column, linewidth=0.7)
    plot.axvspan(0, 400, color="0.92")
    plot.set(ylabel=name, xlim=(0, 1000))
for event in found.events:
    if event["kind"] == "signal":
        plots[event["channel"]].axvspan(event["start"], event["stop"], color="C1", alpha=0.25)
        plots[event["channel"]].set_title(event["summary"], loc="right", fontsize=10)
plots[0].set_title("The baseline", loc="left", fontsize=10)
plots[-1].set_xlabel("Time (s)")
figure.savefig(sys.argv[1] if sys.argv[1:] else "logger.png", dpi=100)
