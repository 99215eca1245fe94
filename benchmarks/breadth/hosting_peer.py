"""For GNU Radio's own Python: prints the samples a second of a block that it hosts."""

import sys
import time

import numpy as np
from gnuradio import blocks, gr

from renyiflow.gnuradio import hosting


def rate(name, length):
    samples = np.random.default_rng(0).standard_normal(1 << 17).view(complex).tolist()
    graph, block = gr.top_block(), getattr(hosting, name)()
    sink = blocks.null_sink(block.output_signature().sizeof_stream_item(0))
    graph.connect(blocks.vector_source_c(samples, True), blocks.head(8, length), block, sink)
    start = time.perf_counter()
    graph.run()
    return length / (time.perf_counter() - start)


print(max(rate(sys.argv[1], 1 << 24) for _ in range(3)))
