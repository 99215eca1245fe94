"""The sender: `python -m benchmarks.endurance.radio ADDRESS LIFE LEDGER`, until it is killed.

It plays tones in noise. Every period has a burst of NaN whose length names the period, and every
fourth begins with a retune, so the monitor's log can be checked with no help from the monitor.
"""

import sys

import numpy as np

from renyiflow import blocks as b
from renyiflow.flowgraphs import Block, Tag

RATE, PERIOD, BURST_AT = 1e6, 1 << 18, 1 << 12
LIVES = 8  # of the sender, which the lengths tell apart
_RETUNE_EVERY = 4


def burst_length(life, period):
    return 1 + life + LIVES * period


def burst_named(length):
    """The life and period."""
    return divmod(length - 1, LIVES)[::-1]


def tuning(life, period):
    return 400e6 + 1e6 * life + 1e3 * (period // _RETUNE_EVERY)


class Faults(Block):
    def __init__(self, life, length=burst_length):
        self.life, self.length = life, length

    def work(self, chunk):
        period, within = divmod(chunk.start, PERIOD)
        place = within + np.arange(chunk.length) - BURST_AT
        is_spoilt = (place >= 0) & (place < self.length(self.life, period))
        is_retuned = not chunk.start % (PERIOD * _RETUNE_EVERY)
        tags = [Tag(chunk.start, "frequency", tuning(self.life, period))] * is_retuned
        yield chunk.with_samples(np.where(is_spoilt, np.nan, chunk.samples), tags=tuple(tags))


if __name__ == "__main__":
    address, life, ledger = sys.argv[1:]
    scene = b.Scenario("tone", rate=RATE, seed=int(life))
    graph = scene | Faults(int(life)) | b.Throttle() | b.ZmqSink(address, pass_tags=True)
    with open(ledger, "wb", buffering=0) as file:  # noqa: PTH123
        for chunk in graph:
            file.write(b"%d\n" % chunk.stop)
