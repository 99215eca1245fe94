"""Simulator → ZeroMQ → monitor on loopback, and the things that are done to it."""

import contextlib
import json
import resource
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

CHANNELS, FRAME = 16, 64
_SMALL_DISK = 1 << 30  # bytes free. One with more is not really filled
_PATIENCE = 120  # seconds, which allow for compiling
_ROOT = Path(__file__).parents[2]


class Rig(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        self.folder, self.lives = Path(folder).resolve(), 0
        self.open_files = []  # for each run of the monitor, their number over time
        self._invalid = self._read = 0
        self._rotated = []

    def _start(self, line, **settings):
        process = psutil.Popen([sys.executable, "-m", *line], cwd=_ROOT, **settings)
        self.enter_context(process)
        self.callback(lambda: process.poll() is None and process.kill())
        return process

    def start_radio(self):
        ledger = self.folder / f"sent-{self.lives}"
        self.radio = self._start(
            ["benchmarks.endurance.radio", self.address, str(self.lives), ledger]
        )
        self.lives += 1

    def start_monitor(self, *options):
        files = {"--events": "events.jsonl", "-o": "h.csv", "--checkpoint": "checkpoint"}
        line = f"renyiflow monitor {self.address} --format cf32 --channels {CHANNELS}".split()
        line += ["--listen", "127.0.0.1:0", *options]
        line += [each for option, name in files.items() for each in (option, self.folder / name)]
        self.monitor = self._start(line, stderr=subprocess.PIPE, text=True)
        self.open_files.append([])

    def events(self):
        logs = *self._rotated, self.folder / "events.jsonl"
        return [json.loads(line) for log in logs for line in log.read_text().splitlines()]

    def rotate_log(self):
        self._rotated.append(self.folder / f"events.jsonl.{len(self._rotated) + 1}")
        (self.folder / "events.jsonl").rename(self._rotated[-1])
        self._read = 0

    def run_for(self, seconds):
        """And until the monitor has found three more bursts, so that it is known to be working."""
        began, wanted = time.monotonic(), self._bursts_found() + 3
        while (passed := time.monotonic() - began) < seconds or self._bursts_found() < wanted:
            assert self.monitor.poll() is None, self.monitor.stderr.read()
            assert passed < seconds + _PATIENCE, "the monitor has stopped finding bursts"
            time.sleep(0.2)
            if self._bursts_found() >= wanted:
                self.open_files[-1].append(self.monitor.num_fds())

    def _bursts_found(self):
        with (
            contextlib.suppress(FileNotFoundError),
            (self.folder / "events.jsonl").open("rb") as log,
        ):
            log.seek(self._read)
            lines = log.read().rpartition(b"\n")[0]
            self._read, self._invalid = (
                self._read + len(lines),
                self._invalid + lines.count(b'"invalid"'),
            )
        return self._invalid

    def restart_radio(self):
        self.radio.kill(), self.radio.wait()
        self.start_radio()

    def kill_monitor(self):
        self.monitor.kill(), self.monitor.wait()
        self.start_monitor()

    def fill_disk(self):
        """Until the monitor gives up. On a large disk, a limit on file size stands in."""
        ballast = self.folder / "ballast"
        if shutil.disk_usage(self.folder).free < _SMALL_DISK:
            with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(1 << 16))
        else:
            self.monitor.rlimit(
                resource.RLIMIT_FSIZE, ((self.folder / "h.csv").stat().st_size,) * 2
            )
        last_words = self.monitor.communicate(timeout=_PATIENCE)[1]
        assert self.monitor.returncode == 1 and "Traceback" not in last_words, last_words
        assert f"error: {self.folder}" in last_words, last_words
        ballast.unlink(missing_ok=True)
        self.start_monitor()

    def stop(self):
        self.monitor.terminate(), self.monitor.communicate()
        self.radio.kill(), self.radio.wait()


def endure(folder, seconds):
    """Put a rig through every fault. The monitor's longest run takes 3/4 of the time."""
    with Rig(folder) as rig:
        rig.start_radio(), rig.start_monitor()
        for share, fault in [
            (0.0, rig.kill_monitor),  # before any checkpoint is due
            (0.25, rig.restart_radio),
            (0.15, rig.restart_radio),
            (0.1, rig.rotate_log),
            (0.25, rig.rotate_log),
            (0.0, rig.kill_monitor),  # whose checkpoint may know only the old log
            (0.05, rig.restart_radio),
            (0.0, rig.kill_monitor),  # likewise, since the break
            (0.1, rig.fill_disk),
            (0.1, rig.stop),
        ]:
            rig.run_for(share * seconds)
            fault()
    return rig
