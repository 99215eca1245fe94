"""The running density of a tone that comes and goes in noise.

python examples/density_over_time.py PICTURE
"""

import sys

import numpy as np

from renyiflow.blocks import Add, Bursts, Density, NoiseSource, PlotSink, ToneSource

levels = np.linspace(-2, 2, 200)
tone = ToneSource(1234, rate=48_000) | Bursts(period=40_000, duration=20_000)
noise = NoiseSource("laplacian", 0.25, rate=48_000, length=100_000)
plot = PlotSink(sys.argv[1] if sys.argv[1:] else "density.png", "A tone in noise", levels=levels)
(Add(tone, noise) | Density(levels, sigma=0.05, forgetting=0.0005, every=100) | plot).run()
