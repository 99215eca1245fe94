"""The other process in sockets.py: `socket_peers.py NAME ADDRESS`, until it is killed."""

import sys
import time

import numpy as np


def samples(count):
    return np.random.default_rng(0).standard_normal(2 * count, np.float32).view(np.complex64)


def our_sender(address):
    from renyiflow.blocks import ZmqSink
    from renyiflow.flowgraphs import Source

    class Repeat(Source):
        def generate(self, block=samples(1 << 20)):  # noqa: B008
            while True:
                yield self.emit(block)

    (Repeat() | ZmqSink(address, socket="push")).run()


def their_sender(address):
    from gnuradio import blocks, gr, zeromq

    graph = gr.top_block()
    graph.connect(
        blocks.vector_source_c(samples(1 << 16).tolist(), True), zeromq.push_sink(8, 1, address)
    )
    graph.run()


def their_receiver(address):
    """Prints the best rate over a few half seconds."""
    from gnuradio import blocks, gr, zeromq

    graph, sink = gr.top_block(), blocks.null_sink(8)
    graph.connect(zeromq.pull_source(8, 1, address), sink)
    graph.start()
    while not sink.nitems_read(0):
        time.sleep(0.1)
    marks = [(time.sleep(0.5), sink.nitems_read(0), time.perf_counter())[1:] for _ in range(9)]
    counts, seconds = np.diff(marks, axis=0).T
    print((counts / seconds)[2:].max(), flush=True)
    graph.wait()


def ticker(address):
    """Sends 256 samples every 5 ms, tagged with the time on a clock that processes share."""
    import zmq

    from renyiflow.formats.gr_stream import header

    socket, block = zmq.Context().socket(zmq.PUSH), samples(256).tobytes()
    socket.bind(address)
    for offset in range(0, 1 << 30, 256):
        socket.send(header(offset, [(offset, "sent", time.monotonic())]) + block)
        time.sleep(0.005)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
