"""Pages to look at."""

import contextlib
import signal
import subprocess
import sys
import urllib.request

import numpy as np

from renyiflow import blocks as b
from renyiflow.flowgraphs import Tag
from tests.scenes import burst, noise

CHANNELS, BUSY = 4096, 3000
TITLE = "<img src=x onerror=alert(1)>"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def busy_bank():
    """A monitor that has been through its samples, with its page still up."""
    rng = np.random.default_rng(0)
    x = noise(1 << 23, rng)
    x[4_000_000:5_500_000] += burst("tone", -10, rng, (BUSY + 0.2) / CHANNELS - 0.5, 1_500_000)
    source = b.ArraySource(x, 2e6, tags=[Tag(0, "frequency", 100e6)])
    view = b.WebView("127.0.0.1:0", TITLE)
    with source | b.Monitor(CHANNELS) | view as graph:
        for _ in graph:
            pass
        yield view


@contextlib.contextmanager
def command(line):
    """The process, and the address of its page."""
    words = [sys.executable, "-m", "renyiflow", *line.split(), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(each for each in process.stderr if "http:" in each).split()[-1]
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()
