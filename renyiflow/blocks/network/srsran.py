"""A relay between the two ends of srsRAN's ZeroMQ radio."""

import collections
import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zmq

from renyiflow.blocks.network.endpoint import Endpoint
from renyiflow.blocks.network.live import POLL, LiveSource
from renyiflow.flowgraphs import Chunk
from renyiflow.formats.datatypes import Datatype

MAX_BACKLOG_BYTES = 256 << 20


class SrsranRelay(LiveSource):
    """Passes every request and reply between a receiver and a transmitter, and plays a copy.

    A second client of the transmitter would steal samples, so the receiver is pointed at `listen`
    instead. The link has its own thread and never waits for the flowgraph: one that falls behind
    gets a gap.

    Args:
        address: The transmitter's tx_port.
        listen: Where to bind, for the receiver's rx_port.
    """

    datatype, channels, awaited = Datatype.named("cf32"), 1, "srsRAN's two ends"

    def __init__(
        self,
        address: str,
        listen: str,
        *,
        rate: float | None = None,
        frequency: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(address, rate, frequency, idle_timeout, None)
        self._transmitter = Endpoint(address, zmq.DEALER, bind=False)
        self._receiver = Endpoint(listen, zmq.REP, bind=True, options={zmq.LINGER: 200})
        # Replies; between them, counts of samples left out, or None where the link broke.
        self._backlog: collections.deque[memoryview | int | None] = collections.deque()
        self._bytes_in = self._bytes_out = 0  # each is written by one thread only
        self._has_arrived, self._is_closing = threading.Event(), threading.Event()
        self._resources = contextlib.ExitStack()

    def open(self) -> None:
        with contextlib.ExitStack() as resources:
            resources.enter_context(self._transmitter)
            resources.enter_context(self._receiver)
            self._link = resources.enter_context(ThreadPoolExecutor(1)).submit(self._relay)
            resources.callback(self._is_closing.set)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def _relay(self) -> None:
        left_out = 0
        while not self._is_closing.is_set():
            self._receiver.wait(POLL)
            self._receiver.news()
            if not ((request := self._receiver.take()) and (reply := self._fetch(request))):
                continue
            self._receiver.offer(reply)
            if self._bytes_in - self._bytes_out + len(reply[-1]) > MAX_BACKLOG_BYTES:
                left_out += len(reply[-1]) // self.datatype.size
                continue
            self._bytes_in += len(reply[-1])
            self._backlog.extend([left_out, reply[-1]] if left_out else reply[-1:])
            left_out = 0
            self._has_arrived.set()

    def _fetch(self, request: list[memoryview]) -> list[memoryview] | None:
        """The transmitter's reply. If it restarts meanwhile, it is asked again.

        Should the first request arrive after all, its reply just waits here for the next one.
        """
        is_asked = False
        while not self._is_closing.is_set():
            if is_asked and (reply := self._transmitter.take()):
                return reply[1:] or [memoryview(b"")]
            news = self._transmitter.news()
            self._backlog.extend([None] * news.count(Endpoint.LEFT))
            if self._transmitter.peers and (Endpoint.JOINED in news or not is_asked):
                is_asked = self._transmitter.offer([b"", *request])
            self._transmitter.wait(POLL if is_asked else POLL / 10)
        return None

    def receive(self) -> Iterator[Chunk]:
        if self._link.done():
            self._link.result()
        if not self._backlog:
            self._has_arrived.wait(POLL)
        self._has_arrived.clear()
        pieces, size = list[memoryview](), 0
        while self._backlog and size < self.length_for(1) * self.datatype.size:
            item = self._backlog[0]
            is_samples = isinstance(item, memoryview) and len(item) % self.datatype.size == 0
            if pieces and not is_samples:
                break
            self._backlog.popleft()
            if isinstance(item, int):
                self.lose(item)
            elif item is None:
                self.break_off("the transmitter went away")
            else:
                self._bytes_out += len(item)
                if is_samples:
                    pieces.append(item)
                    size += len(item)
                else:
                    self.losses.messages += 1
                    self.break_off("a reply was not whole cf32 samples")
        if size:
            yield self.emit(self.datatype.decode(np.frombuffer(b"".join(pieces), np.uint8), 1))
