"""One ZeroMQ socket: its address, its keys, and the news of its connection."""

import contextlib
import errno
import os
import re
import socket
import sys
import time
import types
from pathlib import Path
from typing import Any, Self

import zmq
from zmq.utils.monitor import recv_monitor_message

from renyiflow.errors import FormatError, ParameterError

MAX_MESSAGE_BYTES = 32 << 20
MAX_RECEIVED = 128  # messages queued. Fewer would starve a source of GNU Radio's small ones
_RETRY_WITHIN = 0.5  # seconds, in which libzmq announces that it will connect again
_OPENED = zmq.EVENT_ACCEPTED | zmq.EVENT_CONNECTED
_WATCHED = (
    _OPENED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
)
_TCP = re.compile(r"tcp://(.*):(\d{1,5})")


def resolve(address: str, bind: bool) -> str:
    """A full address. With no host, it is loopback."""
    if address.startswith("ipc://") and len(address) > len("ipc://"):
        if not hasattr(socket, "AF_UNIX"):
            raise ParameterError(f"{address} needs Unix sockets: here, use tcp://127.0.0.1:PORT")
        path = Path(address.removeprefix("ipc://"))
        if bind and path.exists() and not path.is_socket():
            raise ParameterError(f"{path} is not a socket, and to bind there would delete it")
        return address
    match = _TCP.fullmatch(address)
    if not match or not 0 < int(match[2]) < 65536:
        raise ParameterError(f"an address is tcp://HOST:PORT or ipc://PATH, not {address!r}")
    return f"tcp://{'127.0.0.1' if match[1] in ('', 'localhost') else match[1]}:{match[2]}"


def _refuse_if_taken(address: str) -> None:
    """libzmq would take the path from the process that is listening there."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if probe.connect_ex(address.removeprefix("ipc://")) == 0:
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE), address)


def write_key(path: Path, force: bool = False) -> None:
    """Make a CURVE key that only its owner can read. Both ends of a link are given a copy."""
    if force and path.is_file():
        path.unlink()  # and not written over, as others may be able to read it
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(zmq.curve_keypair()[1] + b"\n")


def read_key(path: str | os.PathLike[str]) -> bytes:
    with Path(path).open("rb") as file:
        secret = file.read(100).strip()
    with contextlib.suppress(ValueError, zmq.ZMQError):
        if len(secret) == 40 and zmq.curve_public(secret):
            return secret
    raise FormatError(f"{path} is not a key from `renyiflow keygen`")


class Endpoint:
    """Use it in a `with`. `news` must be called often, as it also mends a dropped connection."""

    JOINED, LEFT, REFUSED, OVERSIZED = "joined", "left", "refused", "oversized"

    def __init__(
        self,
        address: str,
        kind: int,
        bind: bool,
        curve: str | os.PathLike[str] | None = None,
        options: dict[int, Any] | None = None,
    ) -> None:
        self.address, self._kind, self._bind = resolve(address, bind), kind, bind
        self._secret = None if curve is None else read_key(curve)
        self._options = {
            zmq.LINGER: 0,
            zmq.MAXMSGSIZE: MAX_MESSAGE_BYTES,
            zmq.RCVHWM: MAX_RECEIVED,
            # Queue nothing for a peer that is not there. A receiver would lose a last reply.
            zmq.IMMEDIATE: kind == zmq.PUSH,
            zmq.TCP_KEEPALIVE: 1,  # a peer that lost power never says goodbye
            zmq.TCP_KEEPALIVE_IDLE: 5,
            zmq.TCP_KEEPALIVE_INTVL: 2,
            zmq.IPV6: "[" in address,
        } | (options or {})
        self.peers = 0  # that have finished their handshake
        self._descriptors: set[int] = set()  # of the connections
        self._dropped: tuple[float, str] | None = None  # when, and what it means if no retry comes

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as resources:
            context = zmq.Context()
            resources.callback(context.destroy)
            self.socket: zmq.Socket[bytes] = context.socket(self._kind)
            for option, value in self._options.items():
                self.socket.set(option, value)
            if self._secret:
                self._secure(self._secret, resources)
            self._monitor = self.socket.get_monitor_socket(_WATCHED)
            resources.callback(self.socket.disable_monitor)
            self._poller = zmq.Poller()
            self._poller.register(self.socket, zmq.POLLIN)
            self._poller.register(self._monitor, zmq.POLLIN)
            if self._bind and self.address.startswith("ipc://"):
                _refuse_if_taken(self.address)
            try:
                (self.socket.bind if self._bind else self.socket.connect)(self.address)
            except zmq.ZMQError as error:
                raise OSError(error.errno, zmq.strerror(error.errno or 0), self.address) from None
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _secure(self, secret: bytes, resources: contextlib.ExitStack) -> None:
        public = zmq.curve_public(secret)
        self.socket.curve_secretkey, self.socket.curve_publickey = secret, public
        if not self._bind:
            self.socket.curve_serverkey = public
            return
        from zmq.auth.thread import ThreadAuthenticator

        # CURVE alone would admit anyone who knows the public key.
        guard = ThreadAuthenticator(self.socket.context)
        guard.start()
        resources.callback(guard.stop)
        guard.configure_curve_callback(
            "*", types.SimpleNamespace(callback=lambda _, key: key == public)
        )
        self.socket.curve_server = True

    def wait(self, seconds: float) -> None:
        """Until a message or news comes."""
        self._poller.poll(round(seconds * 1000))

    def take(self) -> list[memoryview] | None:
        """The frames of a whole message, if one is here."""
        try:
            frame = self.socket.recv(zmq.NOBLOCK, copy=False)
        except zmq.Again:
            return None
        frames = [frame.buffer]
        while frame.more:
            frame = self.socket.recv(copy=False)
            frames.append(frame.buffer)
        return frames

    def offer(self, frames: list[Any]) -> bool:
        """Send a message, unless that would mean waiting."""
        try:
            self.socket.send_multipart(frames, zmq.NOBLOCK, copy=False)
        except zmq.Again:
            return False
        return True

    def bytes_on_the_way(self) -> int:
        """What the operating system still holds of what we sent.

        A receiver whose queue is full throws this away if an ipc sender closes.
        """
        if sys.platform != "linux":
            return 0
        import fcntl
        import termios

        self.news()
        total = 0
        for descriptor in self._descriptors:
            with contextlib.suppress(OSError):  # it has just closed
                total += int.from_bytes(
                    fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)), sys.byteorder
                )
        return total

    def news(self) -> list[str]:
        happened = []
        while self._monitor.poll(0):
            report, self._dropped = recv_monitor_message(self._monitor), None
            if (event := report["event"]) & _OPENED:
                self._descriptors.add(int(report["value"]))
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                happened.append(self.JOINED)
                self.peers += 1
            elif event == zmq.EVENT_DISCONNECTED:
                had_joined = len(self._descriptors) <= self.peers
                self._descriptors.discard(int(report["value"]))
                self.peers = max(self.peers - had_joined, 0)
                happened.append(self.LEFT if had_joined else self.REFUSED)
                self._dropped = None if self._bind else (time.monotonic(), happened[-1])
        # After a breach of protocol, such as too large a message, libzmq does not connect again.
        if (
            self._dropped
            and time.monotonic() > self._dropped[0] + _RETRY_WITHIN
            and not self.socket.poll(0)
        ):
            happened += [self.OVERSIZED] * (self._dropped[1] == self.LEFT)
            self._dropped = None
            with contextlib.suppress(zmq.ZMQError):
                self.socket.disconnect(self.address)
            self.socket.connect(self.address)
        return happened
