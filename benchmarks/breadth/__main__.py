"""Every streaming feature, input, interface, reader and sink.

python -m benchmarks.breadth [inputs|interfaces|files] [FEATURE...]
"""

import importlib
import sys

from benchmarks.breadth.features import FEATURES

part, names = sys.argv[1:2], sys.argv[2:]
for name in part or ("inputs", "interfaces", "files"):
    chosen = {name: FEATURES[name] for name in names or FEATURES}
    importlib.import_module(f"benchmarks.breadth.{name}").main(chosen)
