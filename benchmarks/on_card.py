"""All that a short loan of a GPU should show: `python -m benchmarks.on_card`.

The steps print as they go, most important first. Each is stopped when its time is up, so the whole
ends within eight minutes.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

from renyiflow.devices import load_cupy
from renyiflow.errors import DeviceError

TESTS = "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"
FIRST = "every_guard or cut_in_time or one_kernel or literal_equations or same_events or again"
ON_CARD = "card and not forwards and not backwards"
# Each step must have ended so many seconds after the start.
STEPS = [
    ("The main tests", 110, [*TESTS, "tests/gpu", "-k", f"{ON_CARD} and ({FIRST})"]),
    ("The benchmark", 340, ["benchmarks.gpu"]),
    ("The other tests", 420, [*TESTS, "tests/gpu", "-k", f"{ON_CARD} and not ({FIRST})"]),
    ("compute-sanitizer", 465, [*TESTS, "tests/gpu/test_compiling.py", "-k", "sanitizer"]),
]


def run(module, seconds):
    # Its own process group, so that compute-sanitizer is stopped with it.
    with subprocess.Popen([sys.executable, "-u", "-m", *module], process_group=0) as step:
        try:
            return "failed" if step.wait(seconds) else "ended well"
        except subprocess.TimeoutExpired:
            os.killpg(step.pid, signal.SIGINT)  # at which pytest prints the failures so far
            with contextlib.suppress(subprocess.TimeoutExpired):
                step.wait(3)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(step.pid, signal.SIGKILL)
            return "was stopped before its end"


def main():
    start, outcomes = time.monotonic(), {}
    for name, deadline, module in STEPS:
        print(f"\n## {name}, from {time.monotonic() - start:.0f} s", flush=True)
        is_missing = name == "compute-sanitizer" and not shutil.which(name)
        seconds = start + deadline - time.monotonic()
        outcomes[name] = "is not installed" if is_missing else run(module, seconds)
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return not set(outcomes.values()) <= {"ended well", "is not installed"}


if __name__ == "__main__":
    try:
        load_cupy()
    except DeviceError as error:
        sys.exit(f"nothing was run: {error}")
    sys.exit(main())
