"""One single-core worker against two: `python -m benchmarks.cluster`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import best_times, heading, row
from renyiflow.blocks import FileSource
from renyiflow.cluster import ClusterEntropy, scan
from renyiflow.cluster.connecting import connected

FILES, LENGTH = 8, 1 << 25


def main():
    samples = np.uint8(128 + 9 * np.random.default_rng(0).standard_normal(2 * LENGTH, np.float32))
    with (
        tempfile.TemporaryDirectory() as place,
        connected(1, None, 9) as one,
        connected(2, None, 9) as two,
    ):
        archive, long, log = (Path(place, name) for name in ("archive", "long.cu8", "log.jsonl"))
        archive.mkdir(), samples.tofile(archive / "0.cu8"), np.tile(samples, FILES).tofile(long)
        for number in range(1, FILES):
            os.link(archive / "0.cu8", archive / f"{number}.cu8")

        def afresh(call):
            Path(f"{log}.ledger").unlink(missing_ok=True)
            call()

        def command(workers):
            line = "scan", archive, "--channels", "64", "--events", log, "--workers", str(workers)
            subprocess.run(
                [sys.executable, "-m", "renyiflow", *line], check=True, capture_output=True
            )

        jobs = {
            "`scan`, 64 channels": lambda client: scan(archive, log, scheduler=client, channels=64),
            "One long track": lambda client: ClusterEntropy(
                FileSource(long), every=1000, scheduler=client
            ).run(),
            "`renyiflow scan`, with the cluster's start": lambda client: command(
                len(client.nthreads())
            ),
        }
        heading(
            f"Seconds for {FILES * LENGTH:,} cu8 samples", "Job", "1 worker", "2 workers", "Gain"
        )
        for name, job in jobs.items():
            calls = {
                client: lambda job=job, client=client: afresh(lambda: job(client))
                for client in (one, two)
            }
            times = best_times(calls, rounds=2, seconds=99)
            row(name, times[one], times[two], f"{times[one] / times[two]:.2f}×")


if __name__ == "__main__":
    main()
