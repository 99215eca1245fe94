"""All that a short loan of a GPU should show: `python -m benchmarks.on_card`.

The steps print as they go, most important first. Each is stopped when its time is up, so the whole
ends within eight minutes.
"""

import subprocess
import sys
import time

from renyiflow.devices import load_cupy
from renyiflow.errors import DeviceError

TESTS = "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"
FIRST = "every_guard or cut_in_time or one_kernel or literal_equations or same_events"
ON_CARD = "card and not forwards and not backwards"
# Each step must have ended so many seconds after the start.
STEPS = [
    ("The main tests", 110, [*TESTS, "tests/gpu", "-k", f"{ON_CARD} and ({FIRST})"]),
    ("The benchmark", 340, ["benchmarks.gpu"]),
    ("The other tests", 420, [*TESTS, "tests/gpu", "-k", f"{ON_CARD} and not ({FIRST})"]),
    ("compute-sanitizer", 465, [*TESTS, "tests/gpu/test_compiling.py", "-k", "sanitizer"]),
]


def main():
    start, outcomes = time.monotonic(), {}
    for name, deadline, module in STEPS:
        print(f"\n## {name}, from {time.monotonic() - start:.0f} s", flush=True)
        try:
            command = [sys.executable, "-u", "-m", *module]
            ended = subprocess.run(command, timeout=start + deadline - time.monotonic())
            outcomes[name] = "failed" if ended.returncode else "ended well"
        except subprocess.TimeoutExpired:
            outcomes[name] = "was stopped before its end"
    print("", *(f"{name} {outcome}." for name, outcome in outcomes.items()), sep="\n")
    return "failed" in outcomes.values()


if __name__ == "__main__":
    try:
        load_cupy()
    except DeviceError as error:
        sys.exit(f"nothing was run: {error}")
    sys.exit(main())
