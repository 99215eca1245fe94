"""GNU Radio's channeliser, for its own Python. Each line of input asks for one timed run."""

import sys
import time

import numpy as np
from gnuradio import blocks, gr
from gnuradio.filter import pfb

CHANNELS, LENGTH = 64, 1 << 24


def seconds(taps, samples):
    graph, bank = gr.top_block(), pfb.channelizer_ccf(CHANNELS, taps, 1.0)
    graph.connect(blocks.vector_source_c(samples, True), blocks.head(8, LENGTH), bank)
    for channel in range(CHANNELS):
        graph.connect((bank, channel), blocks.null_sink(8))
    start = time.perf_counter()
    graph.run()
    return time.perf_counter() - start


if __name__ == "__main__":
    taps = np.kaiser(12 * CHANNELS, 8).tolist()
    samples = np.random.default_rng(0).standard_normal(1 << 17).view(complex).tolist()
    for _ in sys.stdin:
        print(seconds(taps, samples), flush=True)
