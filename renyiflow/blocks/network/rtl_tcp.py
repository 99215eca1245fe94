"""An RTL-SDR dongle, through its rtl_tcp server."""

import socket
import struct
import time
import urllib.parse
from collections.abc import Iterator

import numpy as np

from renyiflow.blocks.network.live import POLL, LiveSource
from renyiflow.errors import FormatError, ParameterError, require_positive
from renyiflow.flowgraphs import Chunk
from renyiflow.formats.datatypes import Datatype

_GREETING, _GREETING_BYTES = b"RTL0", 12
_FREQUENCY, _RATE, _GAIN_MODE, _GAIN = 1, 2, 3, 4
_CONNECT_WITHIN = 0.5  # seconds
_GIVE_UP_AFTER = 10.0  # a dongle never pauses, so this much silence is a dead connection


class RtlTcpSource(LiveSource):
    """Receives cu8 from rtl_tcp://HOST:PORT, and connects again if the server goes away.

    `rate`, `frequency` (Hz) and `gain` (dB) tune the dongle; those left out stay as they are.
    The protocol has no counter, so samples that the server drops for a slow client cannot be seen.
    """

    datatype, channels, awaited = Datatype.named("cu8"), 1, "an rtl_tcp server"

    def __init__(
        self,
        address: str,
        *,
        rate: float | None = None,
        frequency: float | None = None,
        gain: float | None = None,
        idle_timeout: float | None = None,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(address, rate, frequency, idle_timeout, chunk_length)
        try:
            parts = urllib.parse.urlsplit("//" + address.removeprefix("rtl_tcp://"))
            self._server = parts.hostname or "127.0.0.1", parts.port or 1234
        except ValueError:
            raise ParameterError(f"an address is rtl_tcp://HOST:PORT, not {address!r}") from None
        commands = [
            struct.pack(">BI", code, round(require_positive(name, value, most=2**32 - 1)))
            for code, name, value in ((_RATE, "rate", rate), (_FREQUENCY, "frequency", frequency))
            if value is not None
        ]
        if gain is not None:
            if not -100 <= gain <= 100:
                raise ParameterError(f"gain must be from −100 to 100 dB, not {gain!r}")
            commands.append(struct.pack(">BIBi", _GAIN_MODE, 1, _GAIN, round(10 * gain)))
        self._commands = b"".join(commands)
        self._link: socket.socket | None = None
        self._has_left = False

    def _connect(self) -> None:
        try:
            self._link = socket.create_connection(self._server, _CONNECT_WITHIN)
            self._link.sendall(self._commands)
        except socket.gaierror as error:
            raise OSError(error.errno, error.strerror, self.address) from None
        except OSError:
            self.close()
            time.sleep(POLL)
            return
        self._link.settimeout(POLL)
        self._held, self._is_greeted, self._heard = b"", False, time.monotonic()

    def receive(self) -> Iterator[Chunk]:
        if self._link is None:
            self._connect()
            return
        try:
            data = self._link.recv(2 * self.length_for(1))
        except OSError as error:
            if isinstance(error, TimeoutError) and time.monotonic() < self._heard + _GIVE_UP_AFTER:
                return
            data = b""
        if data:
            self._heard = time.monotonic()
            yield from self._take(self._held + data)
        else:
            self.close()
            self._has_left = True
            time.sleep(POLL)

    def _take(self, data: bytes) -> Iterator[Chunk]:
        if not self._is_greeted and len(data) >= _GREETING_BYTES:
            if not data.startswith(_GREETING):
                raise FormatError(
                    f"{self.address} is not an rtl_tcp server: it began with {data[:4]!r}"
                )
            self._is_greeted, data = True, data[_GREETING_BYTES:]
        whole = len(data) - len(data) % 2 if self._is_greeted else 0
        self._held = data[whole:]
        if whole:
            if self._has_left:
                self.break_off("the connection was lost")
            self._has_left = False
            yield self.emit(self.datatype.decode(np.frombuffer(data, np.uint8, whole), 1))

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._link = None
