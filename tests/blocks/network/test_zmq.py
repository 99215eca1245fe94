"""Our ZeroMQ blocks against each other, and against bare sockets that misbehave."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sigmf
import zmq
from numpy.testing import assert_array_equal

from renyiflow import blocks as b
from renyiflow.blocks.network import endpoint, live, offsets, sending
from renyiflow.blocks.network.live import Losses
from renyiflow.errors import FormatError, ParameterError, WiringError
from renyiflow.flowgraphs import Chunk, Tag
from renyiflow.formats import gr_stream, pmt
from tests.conftest import free_address
from tests.reference import draw

PATIENCE = 20  # seconds; only a failing test waits so long
PATTERNS = pytest.mark.parametrize(
    ("sends", "receives"), [("pub", "sub"), ("push", "pull"), ("rep", "req")]
)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


@pytest.fixture
def bare():
    """Makes plain sockets. A publisher is returned once it has a subscriber."""
    context, kept = zmq.Context(), []

    def bound(kind, address):
        kept.append(socket := context.socket(kind))
        socket.rcvtimeo = socket.sndtimeo = PATIENCE * 1000
        socket.bind(address)
        if kind == zmq.XPUB:
            socket.recv()
        return socket

    yield bound
    context.destroy(linger=0)


def collect(source, count):
    sink = b.Collect()
    (source | b.Head(count) | sink).run()
    return sink


def source(address, format="f32", socket="pull", **settings):
    return b.ZmqSource(address, format, socket=socket, **({"idle_timeout": PATIENCE} | settings))


def frame(offset, count=10, tags=()):
    """Each sample is its own offset."""
    return gr_stream.header(offset, tags) + np.arange(offset, offset + count, dtype="f4").tobytes()


def feed(bare, address, messages, kind=zmq.PUSH):
    socket = bare(kind, address)
    for message in messages:
        socket.send_multipart(message if isinstance(message, list) else [message])
    return socket


@PATTERNS
@pytest.mark.parametrize("transport", ["tcp", "ipc"])
@pytest.mark.parametrize("sink_binds", [True, False])
def test_a_stream_arrives_whole(pool, folder, address, sends, receives, transport, sink_binds):
    address = address if transport == "tcp" else "ipc://link"
    x = draw("complex", (3, 200_000)).astype("c8")
    tags = [
        Tag(0, "time", 1.7e9 + 0.25),
        Tag(70_000, "frequency", 1e8),
        Tag(199_999, "note", {"a": 1}),
    ]
    sink = b.ZmqSink(address, socket=sends, bind=sink_binds, pass_tags=True, wait=True)
    sent = pool.submit((b.ArraySource(x, 48e3, tags=tags) | sink).run)
    receiver = source(address, "cf32", receives, bind=not sink_binds, channels=3)
    received = collect(receiver, x.shape[1])
    sent.result()
    assert_array_equal(received.samples, x)
    assert received.tags == [Tag(0, "rate", 48e3), *tags]
    assert (received.chunks[-1].rate, receiver.losses, sink.unsent) == (48e3, Losses(), 0)


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_slow_receiver_gets_the_end_of_a_stream(pool, folder, address, transport):
    address = address if transport == "tcp" else "ipc://link"
    sink = b.ZmqSink(address, socket="push")
    pool.submit((b.NoiseSource(length=200_000, chunk_length=1000) | sink).run)
    slow = source(address, idle_timeout=2, chunk_length=4000) | b.Callback(
        lambda _: time.sleep(0.01)
    )
    assert collect(slow, 200_000).samples.shape == (1, 200_000)


def test_gaps_and_restarts_are_tagged_counted_and_keep_indices_true(
    pool, bare, address, folder, caplog
):
    pool.submit(feed, bare, address, [frame(100), frame(110), frame(150), frame(0), frame(10)])
    receiver = source(address)
    received = collect(receiver | b.CsvSink("x.csv") | b.SigMFSink("x"), 50)
    assert_array_equal(received.indices, np.r_[100:120, 150:180])
    assert_array_equal(received.samples[0], np.r_[100:120, 150:160, 0:20])
    assert received.tags == [Tag(150, "gap", 30), Tag(160, "gap", None)]
    assert receiver.losses == Losses(gaps=1, samples=30, breaks=1)
    assert "lost 30 samples from index 120" in caplog.text
    assert_array_equal(np.loadtxt("x.csv", delimiter=",", skiprows=1)[:, 0], received.indices)
    recording = sigmf.fromfile("x")
    recording.validate()
    captures = [list(each.values()) for each in recording.get_captures()]
    assert captures == [[0, 100], [20, 150], [30, 160, True]]
    assert b.FileSource("x").tags == received.tags


def test_a_change_of_rate_keeps_time(pool, bare, address, folder):
    pool.submit(
        feed, bare, address, [frame(0, tags=[(0, "rate", 10)]), frame(10, tags=[(10, "rate", 100)])]
    )
    collect(source(address) | b.CsvSink("x.csv"), 20)
    assert_array_equal(
        np.loadtxt("x.csv", delimiter=",", skiprows=1)[[9, 10, 19], 1], [0.9, 1, 1.09]
    )


def test_bad_messages_are_skipped_and_counted(pool, bare, address):
    bad = [b"junk" * 5, frame(10)[:-1], frame(10, tags=[(10, "a", 1)])[:30], [b"two", frame(10)]]
    pool.submit(feed, bare, address, [frame(0), *bad, frame(20)])
    receiver = source(address)
    assert_array_equal(collect(receiver, 20).samples[0], np.r_[0:10, 20:30])
    assert receiver.losses == Losses(gaps=1, samples=10, messages=4)


def test_an_oversized_message_is_counted_and_the_link_mended(pool, bare, address):
    def send():
        socket = feed(bare, address, [frame(0), bytes(endpoint.MAX_MESSAGE_BYTES + 1)])
        while not received.done():
            time.sleep(0.05)
            if socket.poll(0, zmq.POLLOUT):
                socket.send(frame(20))

    receiver = source(address)
    received = pool.submit(collect, receiver, 20)
    send()
    assert_array_equal(received.result().indices, np.r_[0:10, 20:30])
    assert receiver.losses.messages == 1


@pytest.mark.parametrize(
    ("messages", "advice"),
    [
        ([bytes(12)] * 20, "not whole items of 8: check --format"),
        ([frame(10 * k) for k in range(10)], "sends items of 4 bytes, not 8"),
        ([pmt.dumps({"a": 1.5})] * 20, "PMT from a message block"),
    ],
    ids=["size", "offsets", "pmt"],
)
def test_a_wrong_setting_is_named(pool, bare, address, messages, advice):
    pool.submit(feed, bare, address, messages)
    with pytest.raises(FormatError, match=advice):
        source(address, "cf32").run()


def test_the_wrong_kind_of_socket_is_named(bare, address):
    bare(zmq.PUSH, address)
    with pytest.raises(FormatError, match="refuses a sub socket: check --socket"):
        source(address, socket="sub").run()


@pytest.mark.parametrize("key", ["ch1", None])
def test_keys_match_exactly_and_are_never_mixed(pool, bare, address, key, caplog):
    messages = [[name, np.full(4, len(name), "f4").tobytes()] for name in (b"ch1", b"ch10", b"ch1")]
    pool.submit(feed, bare, address, messages, zmq.XPUB)
    assert_array_equal(collect(source(address, socket="sub", key=key), 8).samples, 3)
    assert caplog.text.count("lost samples cannot be seen") == 1
    assert ("choose with --key" in caplog.text) == (key is None)


@PATTERNS
@pytest.mark.parametrize("pass_tags", [True, False])
def test_a_sender_may_start_late_and_restart(pool, address, sends, receives, pass_tags):
    received = pool.submit(collect, source(address, socket=receives), 20)
    for value in 1.0, 2.0:
        time.sleep(0.3)
        (
            b.ArraySource([value] * 10)
            | b.ZmqSink(address, socket=sends, pass_tags=pass_tags, wait=True)
        ).run()
    assert_array_equal(received.result().samples[0], [1] * 10 + [2] * 10)
    assert received.result().tags == [Tag(10, "gap", None)]


def test_resuming_counts_what_went_by_meanwhile(pool, bare, address, folder):
    for offset in 0, 500:
        sent = pool.submit(feed, bare, free := free_address(), [frame(offset)])
        receiver, sink = source(free, idle_timeout=1), b.Collect()
        (receiver | sink).run("state")
        sent.result()
    assert_array_equal(sink.indices, np.r_[0:10, 500:510])
    assert receiver.losses == Losses(gaps=1, samples=490)


def test_stacked_sockets_line_up_by_index(pool, bare):
    first, second = free_address(), free_address()
    pool.submit(feed, bare, first, [frame(0), frame(10), frame(20), frame(40)])
    pool.submit(feed, bare, second, [frame(5, 5), frame(20), frame(40)])
    received = collect(b.Stack(source(first), source(second)), 40)
    assert_array_equal(received.samples[0], received.indices)
    assert_array_equal(received.samples[1], np.r_[[np.nan] * 5, 5:10, [np.nan] * 10, 20:30, 40:50])


def test_stacked_sockets_that_count_differently_are_refused(pool, bare):
    first, second = free_address(), free_address()
    pool.submit(feed, bare, first, [frame(0)])
    pool.submit(feed, bare, second, [frame(10**9)])
    with pytest.raises(WiringError, match="from_zero"):
        b.Stack(source(first), source(second)).run()


def test_a_request_is_answered_with_no_more_than_it_asks(pool, address):
    pool.submit((b.ArraySource(np.arange(10)) | b.ZmqSink(address, socket="rep")).run)
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.connect(address)
        for request, expected in (np.uint32(3).tobytes(), range(3)), (b"", range(3, 10)):
            socket.send(request)
            assert_array_equal(np.frombuffer(socket.recv(), "f4"), expected)


@pytest.mark.parametrize("socket", ["pub", "push", "rep"])
def test_a_sink_with_no_receiver_can_be_stopped_and_says_what_was_left(
    pool, address, socket, caplog
):
    graph = b.ArraySource(np.ones(50)) | b.ZmqSink(address, socket=socket, wait=True)
    running = pool.submit(graph.run)
    time.sleep(0.3)
    graph.stop()
    assert running.result(PATIENCE).stopped
    assert "no receiver took the last 50 samples" in caplog.text


def test_a_stalled_receiver_does_not_hang_the_end(address, monkeypatch):
    monkeypatch.setattr(sending, "_LINGER", 0.2)
    with zmq.Context() as context, context.socket(zmq.PULL) as stalled:
        stalled.rcvhwm = 1
        stalled.connect(address)
        sink = b.ZmqSink(address, socket="push")
        (b.ArraySource(np.zeros(1 << 24, "f4")) | sink).run()
    assert 0 < sink.unsent < 1 << 24


def test_only_the_holder_of_the_key_is_served(pool, address, folder):
    for name in "ours", "theirs":
        endpoint.write_key(Path(name))
    assert Path("ours").stat().st_mode & 0o077 == 0
    pool.submit((b.ArraySource(np.ones(9)) | b.ZmqSink(address, wait=True, curve="ours")).run)
    for wrong in "theirs", None:
        with pytest.raises(FormatError, match="--curve key"):
            source(address, socket="sub", curve=wrong).run()
    assert_array_equal(collect(source(address, socket="sub", curve="ours"), 9).samples, 1)


def test_addresses(folder, bare, address):
    assert endpoint.resolve("tcp://:5555", bind=True) == "tcp://127.0.0.1:5555"
    Path("precious").touch()
    for wrong in "ipc://precious", "udp://127.0.0.1:1", "tcp://127.0.0.1", "tcp://:99999":
        with pytest.raises(ParameterError):
            b.ZmqSink(wrong)
    bare(zmq.PUSH, address)
    with pytest.raises(OSError, match=f"in use: '{address}'"):
        (b.ArraySource([1]) | b.ZmqSink(address)).run()
    with pytest.raises(FormatError, match="no samples came"):
        source(free_address(), idle_timeout=0.2).run()


def test_pdus_and_other_messages(pool, address):
    sink = b.ZmqMessageSink(address, pdu=True, wait=True)
    event = b.Callback(lambda _: sink.send({"kind": "signal"}))
    pool.submit((b.ArraySource(np.arange(9), 4) | event | sink).run)
    received = collect(b.ZmqMessageSource(address, idle_timeout=PATIENCE), 9)
    assert_array_equal(received.samples[0], range(9))
    facts = {"sample": 0, "seconds": 0, "channels": 1, "decimation": 1}
    assert received.tags == [Tag(0, "message", {"kind": "signal"}), Tag(0, "pdu", facts)]


@pytest.mark.parametrize("rejoined", [(0, 20), (20, 0)])
def test_stacked_sockets_stay_lined_up_across_a_restart(pool, bare, rejoined):
    addresses = free_address(), free_address()
    for address, stop, start in zip(addresses, (120, 140), rejoined, strict=True):
        pool.submit(
            feed,
            bare,
            address,
            [*map(frame, range(100, stop, 10)), *map(frame, range(start, 90, 10))],
        )
    received = collect(b.Stack(*(source(address, idle_timeout=1) for address in addresses)), 999)
    both = received.samples[:, np.isfinite(received.samples).all(axis=0)]
    after = both[:, both[1] < 100]
    assert after.shape[1] >= 50
    assert_array_equal(after[0], after[1])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize("taps", [[1.0], [0, 0, 0, 1.0, 0, 0, 0]])
def test_a_sender_that_has_gone_holds_up_no_other(pool, bare, order, taps, monkeypatch):
    monkeypatch.setattr(live, "TOGETHER", 0.2)
    lost, steady = free_address(), free_address()
    pool.submit(lambda: feed(bare, lost, [frame(0), frame(10)]).close())
    sender = pool.submit(feed, bare, steady, [*map(frame, range(0, 100, 10))])
    inputs = [source(lost) | b.FirFilter(taps), source(steady)]

    def come_back(chunk):
        if chunk.start <= 99 < chunk.stop:
            feed(bare, lost, [frame(0, 100)])
            sender.result().send(frame(100, 100))
            time.sleep(live.SPEAK_AFTER)  # until its next look

    received = collect(b.Stack(*inputs[order]) | b.Callback(come_back), 150)
    gone, kept = received.samples[order]
    assert_array_equal(kept, range(150))
    assert_array_equal(gone[:14], range(14))
    assert np.isnan(gone[20:100]).all()
    assert_array_equal(np.diff(gone[120:]), 1)


def test_separate_senders_restart_at_different_times_with_nothing_lost(pool, bare, monkeypatch):
    monkeypatch.setattr(offsets, "TOGETHER", 0)
    addresses = free_address(), free_address()
    early = [frame(0, 100), frame(0, 100), frame(100, 100)]
    pool.submit(feed, bare, addresses[0], early)
    late = pool.submit(feed, bare, addresses[1], [frame(0, 100)])

    def restart(chunk):
        late.result().send(frame(100 if chunk.stop == 100 else 0, 100))

    received = collect(b.Stack(*map(source, addresses)) | b.Callback(restart), 300)
    assert_array_equal(received.samples, [np.r_[0:100, 0:200], np.r_[0:200, 0:100]])


def test_a_second_sender_is_not_mixed_in(pool, address):
    running = pool.submit(source(address, bind=True).run)
    with zmq.Context() as context, context.socket(zmq.PUSH) as one, context.socket(zmq.PUSH) as two:
        for socket in one, two:
            socket.linger = 0
            socket.connect(address)
        while not running.done():
            with contextlib.suppress(zmq.Again):
                one.send(bytes(40), zmq.NOBLOCK)
            time.sleep(0.02)
    with pytest.raises(FormatError, match="two senders"):
        running.result()


@pytest.mark.parametrize(("sends", "receives"), [("pub", "sub"), ("push", "pull")])
def test_a_later_receiver_learns_the_rate(pool, folder, sends, receives, caplog):
    graph = (
        b.NoiseSource(rate=1e4) | b.Throttle() | b.ZmqSink("ipc://a", socket=sends, pass_tags=True)
    )
    pool.submit(graph.run)
    try:
        for _ in range(2):
            assert collect(source("ipc://a", socket=receives), 1000).chunks[-1].rate == 1e4
            time.sleep(0.2)
        with pytest.raises(OSError, match="in use"):
            (b.ArraySource([1]) | b.ZmqSink("ipc://a")).run()
    finally:
        graph.stop()
    assert ("a receiver left" in caplog.text) == (sends == "push")


def test_each_receiver_of_a_busy_pusher_learns_the_rate(pool, folder):
    sink = b.ZmqSink("ipc://a", socket="push", pass_tags=True)
    graph = b.NoiseSource(rate=1e4, chunk_length=20) | sink
    pool.submit(graph.run)
    try:
        for _ in range(20):
            assert collect(source("ipc://a"), 20_000).chunks[-1].rate == 1e4
            time.sleep(0.01)
    finally:
        graph.stop()


def test_a_publisher_that_may_drop_repeats_a_tuning_that_has_changed(address):
    context, sink = zmq.Context(), b.ZmqSink(address, pass_tags=True)
    tunings = {0: 1e6, 2: 2e6}
    sink.open()
    try:
        (subscriber := context.socket(zmq.SUB)).connect(address)
        subscriber.subscribe(b"")
        while not sink.has_newcomer:
            sink.ready()
        for at in range(5):
            tags = (Tag(at, "frequency", tunings[at]),) if at in tunings else ()
            sink.write(Chunk(np.zeros(1), start=at, tags=tags))
        messages = [gr_stream.parse(memoryview(subscriber.recv())) for _ in range(5)]
    finally:
        context.destroy(linger=0), sink.close()
    told = [[value for *_, value in message.tags] for message in messages]
    assert told == [[1e6], [], [2e6], [2e6], [2e6]]


def test_a_repeated_tuning_is_one_tag(pool, bare, address):
    tunings = {0: 1e6, 10: 1e6, 30: 2e6, 40: 2e6}
    frames = [frame(at, tags=[(at, "frequency", hertz)]) for at, hertz in tunings.items()]
    pool.submit(feed, bare, address, frames)
    tags = [Tag(0, "frequency", 1e6), Tag(30, "gap", 10), Tag(30, "frequency", 2e6)]
    assert collect(source(address), 40).tags == tags


@pytest.mark.parametrize(
    ("offset", "index", "lost"),
    [(900, 900, 890), (100, 500, None), (0, 500, None), (None, 500, None)],
)
def test_a_resumed_stream_is_numbered_past_the_events_that_were_kept(
    offset, index, lost, pool, bare, folder
):
    def run(message):
        address, received = free_address(), b.Collect()
        received.is_view = True
        pool.submit(feed, bare, address, [message])
        graph = source(address) | b.Health() | b.EventSink("log") | received
        (graph := graph | b.Callback(lambda _: graph.stop())).run("checkpoint")
        return received

    run(frame(0) if offset is not None else bytes(40))
    # As a run that was killed after its checkpoint leaves it.
    Path("log").write_text('{"kind": "signal", "channel": 0, "start": 400, "stop": 500}\n')
    assert run(frame(offset) if offset is not None else bytes(40)).indices[0] == index
    kept, gap = map(json.loads, Path("log").read_text().splitlines())
    assert (kept["stop"], gap["start"], gap["stop"], gap["samples"]) == (500, 10, index, lost)
