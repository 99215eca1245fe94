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

heading("The monitor's longest run", "Quarter", "Most open files")
quarters = [each.max() for each in np.array_split(max(rig.open_files, key=len), 4)]
for number, files in enumerate(quarters, 1):
    row(number, files)
# One more is open while a checkpoint is being written.
assert quarters[3] <= quarters[1] + 1, "open files have grown"
