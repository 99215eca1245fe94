"""Chooses the frequencies and gains that a scanner should try next, away from those it has tried.

python examples/scanner_plan.py PICTURE
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from renyiflow import kde

RANGES = [(400, 1000), (0, 50)]  # MHz and dB
ALIKE = [50, 6]  # settings closer than this tell much the same

tried = np.array([(433.92, 20), (433.92, 30), (446.1, 25), (868.3, 30), (868.3, 40), (915, 35)])
figure = Figure((8, 4), layout="constrained")
plot = figure.subplots()
plot.plot(*tried.T, "o", color="black", label="Tried")
for sweep in 1, 2, 3:
    plan = kde.max_entropy_sample(tried, 6, RANGES, ALIKE)
    for frequency, gain in sorted(plan.tolist()):
        print(f"sweep {sweep}: {frequency:6.1f} MHz at {gain:2.0f} dB")
    plot.plot(*plan.T, "*sD"[sweep - 1], markersize=9, label=f"Sweep {sweep}")
    tried = np.vstack([tried, plan])
plot.set(xlim=RANGES[0], ylim=RANGES[1], xlabel="Frequency (MHz)", ylabel="Gain (dB)")
figure.legend(loc="outside upper center", ncols=4)
figure.savefig(sys.argv[1] if sys.argv[1:] else "scanner.png", dpi=100)
