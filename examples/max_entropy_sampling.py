"""Densities in one and two dimensions, before and after maximum-entropy sampling.

python examples/max_entropy_sampling.py PICTURE
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from renyiflow import kde

BOX, BANDWIDTH = (-1, 1), 0.25
NODES = np.linspace(*BOX, 100)


def draw_line(plot, given, new):
    plot.fill_between(NODES, kde.grid_density(np.vstack([given, new]), BOX, BANDWIDTH), alpha=0.4)
    plot.set(xlim=BOX, ylim=(0, 1.7), ylabel="Density")
    draw_points(
        plot, *(np.pad(each, [(0, 0), (0, 1)], constant_values=0.1) for each in (given, new))
    )


def draw_plane(plot, given, new):
    density = kde.grid_density(np.vstack([given, new]), BOX, BANDWIDTH)
    plot.contourf(NODES, NODES, density.T, np.linspace(0, 1, 21), cmap="Blues", extend="max")
    draw_points(plot, given, new)


def draw_points(plot, given, new):
    plot.plot(*given.T, "o", color="black", markeredgecolor="white", label="Given")
    plot.plot(*new.T, "*", color="C1", markersize=13, label="New")


figure = Figure((8, 6.5), layout="constrained")
plots = figure.subplots(2, 2, height_ratios=[1, 1.7])
cluster = np.array([(-0.6, 0.6), (-0.5, 0.2), (-0.2, 0.4), (0.3, -0.5)])
cases = (draw_line, np.array([[-0.3]]), 3), (draw_plane, cluster, 12)
for row, (draw, given, count) in zip(plots, cases, strict=True):
    chosen = kde.max_entropy_sample(given, count, BOX, BANDWIDTH)
    for plot, new in zip(row, (chosen[:0], chosen), strict=True):
        draw(plot, given, new)
        entropy, _ = kde.entropy_and_gradient(np.vstack([given, new]), BOX, BANDWIDTH)
        plot.set_title(f"{entropy:.3f} nats, of {given.shape[1] * np.log(2):.3f} possible")
plots[0, 1].legend()
figure.savefig(sys.argv[1] if sys.argv[1:] else "sampling.png", dpi=100)
