"""The live monitor under every fault: `python -m benchmarks.endurance [MINUTES [FOLDER]]`.

To have a disk really fill, give a folder on one with under 1 GiB free. It takes 12 MB a minute.
"""

import sys
import tempfile

import numpy as np

from benchmarks.endurance.audit import audit
from benchmarks.endurance.rig import endure
from benchmarks.timing import heading, row

minutes, parent = [*sys.argv[1:], *[20, None][len(sys.argv) - 1 :]]
with tempfile.TemporaryDirectory(dir=parent) as folder:
    rig = endure(folder, 60 * float(minutes))
    heading(f"After {minutes} minutes", "What", "Count")
    for name, count in audit(rig).items():
        row(name, f"{count:,}")

heading("The monitor's longest run", "Quarter", "Most MiB", "Most open files")
quarters = [each.max(axis=0) for each in np.array_split(max(rig.usage, key=len), 4)]
for number, (megabytes, files) in enumerate(quarters, 1):
    row(number, megabytes, int(files))
# One more file is open while a checkpoint is being written.
assert all(quarters[3] <= quarters[1] + [5, 1]), "memory or open files have grown"
