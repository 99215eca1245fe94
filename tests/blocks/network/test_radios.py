"""rtl_tcp and srsRAN, against stand-ins that follow their protocols."""

import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

from renyiflow.blocks import Callback, RtlTcpSource, SrsranRelay
from renyiflow.blocks.network import srsran
from renyiflow.errors import FormatError
from renyiflow.flowgraphs import Tag
from tests.blocks.network.test_zmq import PATIENCE, collect
from tests.conftest import free_address


def serve(listener, sessions, command_bytes):
    """Each session's pieces go to one connection. Returns the commands that came."""
    commands = []
    for pieces in sessions:
        with listener.accept()[0] as link:
            commands.append(link.recv(command_bytes, socket.MSG_WAITALL) if command_bytes else b"")
            for piece in pieces:
                link.sendall(piece)
                time.sleep(0.02)
    return commands


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(PATIENCE)
        yield (
            f"rtl_tcp://127.0.0.1:{listener.getsockname()[1]}",
            lambda *args: pool.submit(serve, listener, *args),
        )


def test_rtl_tcp_is_tuned_read_and_reconnected(server):
    address, start = server
    greeting = b"RTL0" + struct.pack(">II", 5, 29)
    # Cut inside the greeting and inside a sample; the first session dies in half a sample.
    served = start(
        [[greeting[:5], greeting[5:] + b"\x80", b"\xc0\x00\x80\xff"], [greeting + b"\x40\x80"]], 20
    )
    received = collect(
        RtlTcpSource(address, rate=2.4e6, frequency=1090e6, gain=49.6, idle_timeout=PATIENCE), 3
    )
    assert_array_equal(received.samples[0], [0.5j, -1, -0.5])
    assert received.tags == [Tag(0, "frequency", 1090e6), Tag(2, "gap", None)]
    for commands in served.result():
        assert list(struct.iter_unpack(">BI", commands)) == [
            (2, 2_400_000),
            (1, 1_090_000_000),
            (3, 1),
            (4, 496),
        ]


def test_something_else_on_the_port_is_named(server):
    address, start = server
    start([[b"HTTP/1.1 400 Bad Request"]], 0)
    with pytest.raises(FormatError, match="not an rtl_tcp server"):
        RtlTcpSource(address, idle_timeout=PATIENCE).run()


BLOCKS = np.arange(40_000).astype(np.complex64).reshape(40, -1)


def transmit(address, runs, link):
    """Each run of blocks is one life of the transmitter. The last lasts until `link` is done."""
    for blocks in runs:
        with zmq.Context() as context, context.socket(zmq.REP) as transmitter:
            transmitter.rcvtimeo = PATIENCE * 1000
            transmitter.bind(address)
            for block in blocks:
                assert transmitter.recv() == b"\xff"
                transmitter.send(block.tobytes())
            if blocks is runs[-1]:
                link.result()


def receive(address, halfway=lambda: None):
    with zmq.Context() as context, context.socket(zmq.REQ) as receiver:
        receiver.rcvtimeo, receiver.linger = PATIENCE * 1000, 0
        receiver.connect(address)
        blocks = []
        for number in range(len(BLOCKS)):
            if number == 30:
                halfway()
            receiver.send(b"\xff")
            blocks.append(np.frombuffer(receiver.recv(), np.complex64))
        return blocks


def test_the_relay_steals_nothing_even_when_the_transmitter_restarts(address):
    listen = free_address()
    with ThreadPoolExecutor(2) as pool:
        link = pool.submit(receive, listen)
        pool.submit(transmit, address, [BLOCKS[:15], BLOCKS[15:]], link)
        seen = collect(SrsranRelay(address, listen, idle_timeout=PATIENCE), BLOCKS.size)
    assert_array_equal(link.result(), BLOCKS)
    assert_array_equal(seen.samples[0], BLOCKS.ravel())
    assert seen.tags == [Tag(15_000, "gap", None)]


def test_a_stalled_monitor_gets_a_gap_and_the_link_goes_on(address, monkeypatch):
    monkeypatch.setattr(srsran, "MAX_BACKLOG_BYTES", 12 * BLOCKS[0].nbytes)
    listen, may_go_on, indices = free_address(), threading.Event(), []

    def stall(chunk):
        assert may_go_on.wait(PATIENCE)
        assert_array_equal(chunk.samples[0], chunk.source_indices())
        indices.append(chunk.stop)
        if chunk.stop == BLOCKS.size:
            graph.stop()

    with ThreadPoolExecutor(2) as pool:
        link = pool.submit(receive, listen, lambda: (may_go_on.set(), time.sleep(0.3)))
        pool.submit(transmit, address, [BLOCKS], link)
        relay = SrsranRelay(address, listen, idle_timeout=PATIENCE)
        (graph := relay | Callback(stall)).run()
    assert_array_equal(link.result(), BLOCKS)
    assert indices[-1] == BLOCKS.size
    assert relay.losses.samples > 0
