"""The receiving end of a ZeroMQ link: whole messages, from a sender that may come and go."""

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import Any

import zmq

from renyiflow.blocks.network.endpoint import MAX_MESSAGE_BYTES, Endpoint
from renyiflow.blocks.network.live import POLL, LiveSource
from renyiflow.errors import FormatError, ParameterError

# A DEALER speaks for REQ, which could not ask again after its sender had died.
_KINDS = {"sub": zmq.SUB, "pull": zmq.PULL, "req": zmq.DEALER}
_MOST_FAILURES = 20  # before anything has parsed
_MOST_REFUSALS = 3


class Receiver(LiveSource):
    """Subclasses call `_prepare`, read `payloads`, and set `has_parsed` at the first good one."""

    _incidental = (*LiveSource._incidental, "socket", "bind", "curve")
    has_parsed = False

    def _prepare(
        self,
        socket: str,
        bind: bool,
        key: str | None,
        curve: str | os.PathLike[str] | None,
        request: int,
    ) -> None:
        if socket not in _KINDS:
            raise ParameterError(f"a source's socket is sub, pull or req, not {socket!r}")
        if key and socket != "sub":
            raise ParameterError("only a sub socket takes a key")
        self._key, self._is_keyed = key.encode() if key else None, bool(key)
        options: dict[int, Any] = {zmq.SUBSCRIBE: self._key or b""} if socket == "sub" else {}
        self._endpoint = Endpoint(self.address, _KINDS[socket], bind, curve, options)
        self._socket_name, self._bind, self._request = socket, bind, struct.pack("=I", request)
        self._resources = contextlib.ExitStack()
        self._refusals, self._is_asking, self._has_left = 0, False, False
        self._is_drained, self._complaint = False, ""
        sender = {"sub": "PUB", "pull": "PUSH", "req": "REP"}[socket]
        self.awaited = f"a {sender} sender" + (f" with the key {key!r}" if key else "")

    def open(self) -> None:
        self._resources.enter_context(self._endpoint)

    def close(self) -> None:
        self._resources.close()

    def sender_left(self) -> None:
        """Called once all that it sent has been read."""
        self.break_off("the connection was lost")

    def payloads(self) -> Iterator[memoryview]:
        """Wait a little for a first message, and then give those that are already here."""
        if not self._has_left:
            self._endpoint.wait(POLL)
        self._read_news()
        for _ in range(4096):  # so that a flood of useless messages cannot keep Ctrl-C out
            self._ask()
            if (frames := self._endpoint.take()) is None:
                self._is_drained = True
                return
            if self._socket_name == "req":
                self._is_asking = True
                self._ask()
            if (payload := self._payload_of(frames)) is not None:
                yield payload

    def _ask(self) -> None:
        if self._is_asking and self._endpoint.peers and self._endpoint.offer([b"", self._request]):
            self._is_asking = False

    def _read_news(self) -> None:
        if self._has_left and self._is_drained:
            self._has_left = False
            self.sender_left()
        for event in self._endpoint.news():
            if event == Endpoint.JOINED:
                self._refusals, self._is_asking = 0, self._socket_name == "req"
            elif event == Endpoint.LEFT:
                self._has_left = True
            elif event == Endpoint.OVERSIZED:
                self.skip(f"it passed the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
            elif not self._bind:
                self._refusals += 1
            else:  # anyone may knock on a bound socket, so it is no reason to stop
                text = f"refused a peer that is not {self.awaited}; check --socket and --curve"
                self.warnings.say("refusal", f"{self.address}: {text}")
        self._is_drained = False
        if self._refusals >= _MOST_REFUSALS and not self.has_begun:
            raise FormatError(self.diagnosis())

    def _payload_of(self, frames: list[memoryview]) -> memoryview | None:
        *envelope, payload = frames
        if len(envelope) > (self._socket_name != "pull"):
            self.skip(f"it has {len(frames)} frames")
            return None
        if self._socket_name != "sub":
            return payload
        key = bytes(envelope[0]) if envelope else b""
        if not self._is_keyed and not self.has_parsed:
            self._key = key
        if key == self._key:
            return payload
        if not self._is_keyed:  # two streams must never be mixed into one
            text = f"reading the key {self._key!r:.50} and not {key!r:.50}; choose with --key"
            self.warnings.say("keys", f"{self.address}: {text}", once=True)
        return None

    def skip(self, reason: str) -> None:
        self.losses.messages += 1
        self._complaint = reason
        if self.losses.messages >= _MOST_FAILURES and not (self.has_parsed or self.has_begun):
            raise FormatError(self.diagnosis())
        self.warnings.say(
            "message", f"{self.address}: skipped a message: {reason}", once=not self.has_parsed
        )

    def diagnosis(self) -> str:
        if self._complaint:
            return f"no message from {self.address} could be read: {self._complaint}"
        if self._refusals:
            return (
                f"{self.address} refuses a {self._socket_name} socket: check --socket "
                "(sub for PUB, pull for PUSH, req for REP) and any --curve key"
            )
        return f"{super().diagnosis()}, where {self.awaited} was expected"
