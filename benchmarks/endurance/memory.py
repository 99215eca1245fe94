"""Whether the live monitor's memory levels off: `python -m benchmarks.endurance.memory [HOURS]`.

The page's events and the noise floors of earlier tunings take over half an hour to reach their
limits. So hours of the endurance run's signal are sent as fast as the monitor can take them.
"""

import sys
import tempfile

import numpy as np

from benchmarks.endurance.radio import RATE, Faults
from benchmarks.endurance.rig import Rig
from benchmarks.timing import heading, row
from renyiflow import blocks as b

PARTS = 8
ALLOWED = 20  # MiB from the second quarter to the last, as the allocator comes and goes by that

hours = float(*sys.argv[1:] or [4])
with tempfile.TemporaryDirectory() as folder, Rig(folder) as rig:
    rig.start_monitor("--socket", "pull", "--frame", "4096")
    graph = (
        b.Scenario("tone", rate=RATE, length=round(hours * 3600 * RATE))
        | Faults(0, length=lambda life, period: 1000)
        | b.ZmqSink(rig.address, socket="push", pass_tags=True)
    )
    usage = [rig.monitor.memory_info().rss / 2**20 for _ in graph]

heading("The monitor's memory", "Up to minute", "Median MiB", "Most MiB")
for number, part in enumerate(np.array_split(usage, PARTS), 1):
    row(round(number * hours * 60 / PARTS), np.median(part), part.max())
_, second, _, last = map(np.median, np.array_split(usage, 4))
assert last <= second + ALLOWED, "memory goes on growing"
