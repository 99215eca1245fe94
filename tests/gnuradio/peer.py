"""GNU Radio flowgraphs, for a Python that has it to run: `peer.py NAME ARGUMENTS-AS-JSON`."""

import json
import os
import sys
import time

import numpy as np
import pmt
from gnuradio import blocks, gr, zeromq

ITEM, CHANNELS, LENGTH = gr.sizeof_gr_complex, 2, 20_000


def send(address, socket, pass_tags, key):
    """Plays a ramp round and round, until standard input closes."""
    moment = pmt.make_tuple(pmt.from_uint64(1_700_000_000), pmt.from_double(0.25))
    facts = {
        "rx_time": moment,
        "rx_freq": pmt.from_double(433.92e6),
        "rx_rate": pmt.from_double(25e4),
    }
    tags = [
        gr.tag_utils.python_to_tag((7, pmt.intern(name), value, pmt.PMT_F))
        for name, value in facts.items()
    ]
    ramp = blocks.vector_source_c(
        (np.arange(LENGTH * CHANNELS) * (1 - 1j)).tolist(), True, CHANNELS, tags
    )
    sink = getattr(zeromq, f"{socket}_sink")(
        ITEM, CHANNELS, address, 100, pass_tags, -1, *[key] * bool(key)
    )
    graph = gr.top_block()
    graph.connect(ramp, blocks.throttle(ITEM * CHANNELS, 5e5), sink)
    graph.start()
    sys.stdin.read()


def _radio_tags(index, seconds):
    moment = pmt.make_tuple(pmt.from_uint64(int(seconds)), pmt.from_double(seconds % 1))
    facts = {"rx_time": moment, "rx_freq": pmt.from_double(1e8), "rx_rate": pmt.from_double(1e6)}
    return [
        gr.tag_utils.python_to_tag((index, pmt.intern(name), value, pmt.PMT_F))
        for name, value in facts.items()
    ]


def _overflowing_radio():
    """Tags as gr-uhd does: at the start, at a retune, and after it has lost 250,000 samples."""
    moments = {0: 0.0, 30_000: 0.03, 70_001: 0.320001}
    tags = [tag for at, seconds in moments.items() for tag in _radio_tags(at, 1.7e9 + seconds)]
    tags.append(gr.tag_utils.python_to_tag((65_000, pmt.intern("burst"), pmt.PMT_T, pmt.PMT_F)))
    return blocks.vector_source_c(np.arange(100_000) * 1j, False, 1, tags)


def overflow(address):
    graph = gr.top_block()
    graph.connect(_overflowing_radio(), zeromq.push_sink(ITEM, 1, address, 100, True, -1))
    graph.start()
    sys.stdin.read()


def tune_through(address, rate, tunings):
    """At its true pace: a second at each tuning, with a tone of 0.1 s that is 50 kHz above it."""
    x = np.random.default_rng(int(rate)).normal(0, 0.01, (len(tunings), rate, 2)) @ [1, 1j]
    burst = np.arange(rate // 2, rate * 6 // 10)
    x[:, burst] += 0.1 * np.exp(2j * np.pi * 50e3 / rate * burst)
    facts = [(0, "rx_rate", rate), *((at * rate, "rx_freq", f) for at, f in enumerate(tunings))]
    tags = [
        gr.tag_utils.python_to_tag((at, pmt.intern(name), pmt.from_double(value), pmt.PMT_F))
        for at, name, value in facts
    ]
    graph = gr.top_block()
    source = blocks.vector_source_c(x.ravel(), False, 1, tags)
    sink = zeromq.push_sink(ITEM, 1, address, 100, True, -1)
    graph.connect(source, blocks.throttle(ITEM, rate, True), sink)
    graph.start()
    sys.stdin.read()


def record_meta(is_detached, relative_rate):
    sink = blocks.file_meta_sink(
        ITEM,
        "a.dat",
        1e6,
        relative_rate,
        blocks.GR_FILE_FLOAT,
        True,
        20_000,
        pmt.make_dict(),
        is_detached,
    )
    graph = gr.top_block()
    plain = blocks.vector_source_c(np.arange(100_000) * 1j)
    graph.connect(_overflowing_radio() if relative_rate == 1 else plain, sink)
    graph.run()
    sink.close()


def receive(address, socket, pass_tags, key):
    source = getattr(zeromq, f"{socket}_source")(
        ITEM, CHANNELS, address, 100, pass_tags, -1, *[key] * bool(key)
    )
    graph, sink = gr.top_block(), blocks.vector_sink_c(CHANNELS)
    graph.connect(source, sink)
    graph.start()
    while sink.nitems_read(0) < LENGTH:  # its sources never end by themselves
        time.sleep(0.01)
    np.save("received.npy", np.reshape(sink.data(), (-1, CHANNELS)).T)
    print(json.dumps([[tag.offset, str(tag.key), pmt.to_python(tag.value)] for tag in sink.tags()]))


def receive_message(address):
    graph, store = gr.top_block(), blocks.message_debug()
    graph.msg_connect(zeromq.pull_msg_source(address, 100, False), "out", store, "store")
    graph.start()
    while not store.num_messages():
        time.sleep(0.01)
    message = store.get_message(0)
    print(json.dumps([pmt.is_pdu(message), pmt.to_python(message)], default=np.ndarray.tolist))


def send_pdus(address):
    pdu = pmt.cons(pmt.to_pmt({"freq": 1e8}), pmt.init_f32vector(2, [1.5, -2]))
    graph = gr.top_block()
    graph.msg_connect(
        blocks.message_strobe(pdu, 20), "strobe", zeromq.push_msg_sink(address, 100, True), "in"
    )
    graph.start()
    sys.stdin.read()


def channelise(channels, taps):
    from gnuradio.filter import pfb

    graph, bank = gr.top_block(), pfb.channelizer_ccf(channels, taps, 1.0)
    sinks = [blocks.vector_sink_c() for _ in range(channels)]
    graph.connect(blocks.vector_source_c(np.load("given.npy").tolist()), bank)
    for channel, sink in enumerate(sinks):
        graph.connect((bank, channel), sink)
    graph.run()
    np.save("received.npy", [sink.data() for sink in sinks])


def host(every, scale):
    """Our blocks, on the (channels, time) samples in given.npy."""
    from renyiflow.gnuradio import hosting

    x = np.load("given.npy")
    iq, channels = np.iscomplexobj(x), len(x)
    source = (blocks.vector_source_c if iq else blocks.vector_source_f)(
        x.T.ravel().tolist(), False, channels
    )
    ours, sink = hosting.entropy(iq, channels, every, scale), blocks.vector_sink_f(channels)
    graph = gr.top_block()
    graph.connect(source, ours, sink)
    graph.run()
    np.save("received.npy", np.reshape(sink.data(), (-1, channels)).T)


def watch(kind, has_output):
    """Our monitor or gate, on given.npy. Prints its events and its output's tags."""
    from renyiflow.gnuradio import hosting

    x = np.load("given.npy")
    iq = np.iscomplexobj(x)
    tuning = gr.tag_utils.python_to_tag((0, pmt.intern("rx_freq"), pmt.from_double(1e8), pmt.PMT_F))
    source = (blocks.vector_source_c if iq else blocks.vector_source_f)(x, False, 1, [tuning])
    ours, store = getattr(hosting, kind)(iq, rate=1e5), blocks.message_debug()
    graph, sink = gr.top_block(), (blocks.vector_sink_c if iq else blocks.vector_sink_f)()
    graph.connect(source, ours, *[sink] * has_output)
    graph.msg_connect(ours, "events", store, "store")
    graph.run()
    np.save("received.npy", sink.data())
    events = [pmt.to_python(store.get_message(at)) for at in range(store.num_messages())]
    tags = [[tag.offset, str(tag.key), pmt.to_python(tag.value)] for tag in sink.tags()]
    print(json.dumps([events, tags]))


def diverge(reference):
    from renyiflow.gnuradio import hosting

    graph, sink = gr.top_block(), blocks.vector_sink_f()
    source = blocks.vector_source_c(np.load("given.npy"))
    graph.connect(source, hosting.divergence(reference, every=10), sink)  # in no variable
    graph.run()
    np.save("received.npy", sink.data())


def broadcast(recording, audio):
    """The chain of benchmarks/broadcast.py, in its quickest blocks. Prints the time it took."""
    from gnuradio import analog, filter
    from scipy import signal

    def low_pass(factor):
        return signal.firwin(20 * factor + 1, 1 / factor, window=("kaiser", 5.0))

    # Flipping the top bit makes the bytes signed, and so saves two passes over floats.
    chain = [
        blocks.file_source(gr.sizeof_char, recording),
        blocks.add_const_bb(128),
        blocks.interleaved_char_to_complex(False, 128),
        filter.fir_filter_ccf(10, low_pass(10)),
        analog.quadrature_demod_cf(240e3 / (2 * np.pi * 75e3)),
        analog.fm_deemph(240e3, 75e-6),
        filter.fir_filter_fff(5, low_pass(5)),
        blocks.wavfile_sink(audio, 1, 48_000, blocks.FORMAT_WAV, blocks.FORMAT_FLOAT),
    ]
    graph = gr.top_block()
    graph.connect(*chain)
    start = time.perf_counter()
    graph.run()
    print(time.perf_counter() - start)
    chain[-1].close()


if __name__ == "__main__":
    globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    sys.stdout.flush()
    os._exit(0)  # a running flowgraph would keep the process alive
