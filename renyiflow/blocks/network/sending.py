"""The sending end of a ZeroMQ link. It may wait for a peer, but never past a stop."""

import collections
import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import zmq

from renyiflow.blocks.network.endpoint import Endpoint
from renyiflow.blocks.network.live import POLL, SPEAK_AFTER, Warnings
from renyiflow.errors import ParameterError
from renyiflow.flowgraphs import Chunk, Sink

logger = logging.getLogger(__name__)

MESSAGE_BYTES = 1 << 20  # what a stream is cut into
_KINDS = {"pub": zmq.XPUB, "push": zmq.PUSH, "rep": zmq.REP}
_MAX_QUEUED = 128  # messages for each peer
_LINGER = 3.0  # seconds with no progress, after which a finished run leaves its queue behind
_PARTING = 0.2  # the same, after a stop


class Sender(Sink):
    """Subclasses call `ready` and then `post`. Samples given up on are counted in `unsent`."""

    unit = "samples"

    def __init__(
        self,
        address: str,
        socket: str,
        bind: bool,
        key: str | None,
        wait: bool,
        curve: str | os.PathLike[str] | None,
    ) -> None:
        if socket not in _KINDS:
            raise ParameterError(f"a sink's socket is pub, push or rep, not {socket!r}")
        if key and socket != "pub":
            raise ParameterError("only a pub socket takes a key")
        options: dict[int, Any] = {zmq.SNDHWM: _MAX_QUEUED, zmq.LINGER: round(_PARTING * 1000)}
        if socket == "pub":
            options |= {zmq.XPUB_NODROP: wait, zmq.XPUB_VERBOSE: True}
        self._endpoint = Endpoint(address, _KINDS[socket], bind, curve, options)
        self.address, self.unsent = address, 0
        self._socket_name, self._wait, self._key = socket, wait, (key or "").encode()
        self.has_newcomer = False  # a receiver that has missed what was said before
        self._warnings, self._has_lost_one = Warnings(), False
        self._topics: set[bytes] = set()
        self._in_flight: collections.deque[tuple[zmq.MessageTracker, int]] = collections.deque()
        self._resources = contextlib.ExitStack()

    def open(self) -> None:
        self._resources.enter_context(self._endpoint)

    def _read_news(self) -> None:
        news = self._endpoint.news()
        if Endpoint.LEFT in news and (self._socket_name != "pub" or self._wait):
            self._has_lost_one = True
            self._warnings.say(
                "left", f"{self.address}: a receiver left, with whatever was queued for it"
            )
        # At the next arrival too, as what is sent just after a departure may still go that way.
        self.has_newcomer |= bool(news) and self._has_lost_one and self._socket_name != "pub"

    def _until(self, is_done: Callable[[], bool], event: int, awaited: str) -> bool:
        """False if the run was stopped first."""
        began, has_spoken = time.monotonic(), False
        while not is_done():
            if self.stopping.is_set():
                return False
            if time.monotonic() > began + SPEAK_AFTER and not has_spoken:
                logger.info("waiting for %s on %s", awaited, self.address)
                has_spoken = True
            self._read_news()
            self._pause(event)
        return True

    def _pause(self, event: int) -> None:
        if event:
            self._endpoint.socket.poll(round(POLL * 1000), event)
        else:
            time.sleep(0.001)

    def _has_subscriber(self) -> bool:
        while frames := self._endpoint.take():
            change = self._topics.add if any(frames[0][:1]) else self._topics.discard
            if self._key.startswith(topic := bytes(frames[0][1:])):
                change(topic)
                self.has_newcomer |= any(frames[0][:1])
        return bool(self._topics)

    def ready(self) -> memoryview | None:
        """Wait until a message may be sent. Gives a REQ's request, or None if the run stopped."""
        self._read_news()
        socket = self._endpoint.socket
        if self._socket_name == "rep":
            if not self._until(lambda: bool(socket.poll(0)), zmq.POLLIN, "a REQ receiver"):
                return None
            return (self._endpoint.take() or [memoryview(b"")])[0]
        is_unheard = self._socket_name == "pub" and not self._has_subscriber() and self._wait
        if is_unheard and not self._until(self._has_subscriber, zmq.POLLIN, "a subscriber"):
            return None
        return memoryview(b"")

    def post(self, payload: bytes | memoryview, count: int) -> bool:
        """Send one message that stands for `count` samples. False if the run stopped first."""
        frame = zmq.Frame(payload, track=True, copy=False)
        frames = [self._key, frame] if self._key else [frame]
        # A publisher always polls as ready, even when it is not to drop.
        event = 0 if self._socket_name == "pub" else zmq.POLLOUT
        if not self._until(
            lambda: self._endpoint.offer(frames), event, f"a receiver to take {self.unit}"
        ):
            return False
        self._still_queued()
        assert frame.tracker
        self._in_flight.append((frame.tracker, count))
        return True

    def _still_queued(self) -> int:
        while self._in_flight and self._in_flight[0][0].done:
            self._in_flight.popleft()
        return len(self._in_flight)

    def drain(self) -> Iterator[Chunk]:
        """Wait for the queue to empty, for as long as it moves."""
        began = moved = time.monotonic()
        before = None
        while True:
            backlog = self._still_queued(), self._endpoint.bytes_on_the_way()
            if backlog == before == (0, 0):  # twice, as a message may be between the two
                break
            if backlog != before:
                before, moved = backlog, time.monotonic()
            if time.monotonic() > (began + _PARTING if self.stopping.is_set() else moved + _LINGER):
                break
            time.sleep(0.002)
        self.unsent += sum(count for _, count in self._in_flight)
        yield from ()

    def close(self) -> None:
        self._resources.close()
        if self.unsent:
            logger.warning(
                "%s: no receiver took the last %s %s", self.address, f"{self.unsent:,}", self.unit
            )

    def parameters(self) -> dict[str, Any]:
        return {}

    def __str__(self) -> str:
        return f"{type(self).__name__}({self.address})"
