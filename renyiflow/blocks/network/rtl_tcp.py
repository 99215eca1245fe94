"""An RTL-SDR dongle, through its rtl_tcp server."""

import socket
import struct
import time
import urllib.parse
from collections.abc import Iterator, Sequence

import numpy as np

from renyiflow.blocks.network.live import POLL, LiveSource
from renyiflow.errors import FormatError, ParameterError, require_positive
from renyiflow.flowgraphs import Chunk
from renyiflow.formats.datatypes import Datatype

_GREETING, _GREETING_BYTES = b"RTL0", 12
_FREQUENCY, _RATE, _GAIN_MODE, _GAIN = 1, 2, 3, 4
_CONNECT_WITHIN = 0.5  # seconds
_GIVE_UP_AFTER = 10.0  # a dongle never pauses, so this much silence is a dead connection
# The server never says that a command failed, so what librtlsdr would refuse is refused here.
_RATES = (225_001, 300_000), (900_001, 3_200_000)
# By their number in the greeting, with their ranges in MHz.
_TUNERS: dict[int, tuple[str, list[tuple[float, float]]]] = {
    1: ("E4000", [(52, 1100), (1250, 2200)]),
    2: ("FC0012", [(22, 948.6)]),
    3: ("FC0013", [(22, 1100)]),
    4: ("FC2580", [(146, 308), (438, 924)]),
    5: ("R820T", [(24, 1766)]),
    6: ("R828D", [(0.5, 1766)]),  # the RTL-SDR Blog V4 has an upconverter
}


class RtlTcpSource(LiveSource):
    """Receives cu8 from rtl_tcp://HOST:PORT, and connects again if the server goes away.

    `rate`, `frequency` (Hz) and `gain` (dB) tune the dongle; those left out stay as they are.
    The protocol has no counter, so samples that the server drops for a slow client cannot be seen.
    A setting that a dongle cannot take is refused. Turn `check` off for other radios that speak
    this protocol, or for direct sampling.
    """

    datatype, channels, awaited = Datatype.named("cu8"), 1, "an rtl_tcp server"
    _incidental = (*LiveSource._incidental, "check")

    def __init__(
        self,
        address: str,
        *,
        rate: float | None = None,
        frequency: float | None = None,
        gain: float | None = None,
        check: bool = True,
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
            if not -10 <= gain <= 50:  # over all the tuners
                raise ParameterError(f"gain must be from −10 to 50 dB, not {gain!r}")
            commands.append(struct.pack(">BIBi", _GAIN_MODE, 1, _GAIN, round(10 * gain)))
        if rate and check:
            _require_within("a dongle", _RATES, round(rate), "samples/s")
        self._commands, self._checks = b"".join(commands), check
        self._link: socket.socket | None = None
        self._has_left = False

    @property
    def is_connected(self) -> bool:
        return self._link is not None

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
            tuner, spans = _TUNERS.get(int.from_bytes(data[4:8]), ("", []))
            if spans and self._frequency and self._checks:
                _require_within(f"this dongle's {tuner} tuner", spans, self._frequency / 1e6, "MHz")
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


def _require_within(
    who: str, spans: Sequence[tuple[float, float]], value: float, unit: str
) -> None:
    if not any(low <= value <= high for low, high in spans):
        taken = " or ".join(f"{low:,} to {high:,}" for low, high in spans)
        raise ParameterError(
            f"{who} takes {taken} {unit}, not {value:,.10g}. If the server is of another kind, "
            "give --no-check"
        )
