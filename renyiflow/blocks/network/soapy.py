"""Any radio that SoapySDR can drive."""

import logging
import math
import numbers
import re
import time
from collections.abc import Iterator, Sequence

import numpy as np

from renyiflow.blocks.network import soapy_library
from renyiflow.blocks.network.live import POLL, LiveSource
from renyiflow.blocks.network.soapy_library import CORRUPTION, OVERFLOW, TIMEOUT, Radio
from renyiflow.errors import ParameterError, require_positive
from renyiflow.flowgraphs import Chunk, Tag
from renyiflow.formats.datatypes import Datatype
from renyiflow.numerics.samples import Array

logger = logging.getLogger(__name__)

_SETTLING = 0.02  # seconds of samples that are dropped after a retune, while the tuner locks
_GIVE_UP_AFTER = 2.0  # a radio never pauses, so this much silence is one that has been unplugged
_LOOK_EVERY = 0.5  # seconds, for a radio that is not there


class SoapySource(LiveSource):
    """Receives I/Q samples from a radio, through SoapySDR, and waits for one that is unplugged.

        SoapySource("driver=rtlsdr", frequency=433.92e6, rate=1e6, gain=30)

    A setting that the radio cannot take is an error, and one that is left out stays as the driver
    has it. An overflow is a gap of unknown length.

    Args:
        address: SoapySDR's arguments for the device, with or without `soapy://` before them.
        frequency: In Hz. A list is swept round and round, and each retune is tagged with the time.
        gain: In dB, with the automatic gain turned off.
        dwell: Seconds at each frequency of a sweep.
    """

    datatype, channels, awaited = Datatype.named("cf32"), 1, "a radio"

    def __init__(
        self,
        address: str = "",
        *,
        frequency: float | Sequence[float] | None = None,
        rate: float | None = None,
        gain: float | None = None,
        antenna: str | None = None,
        dwell: float = 1.0,
        idle_timeout: float | None = None,
        chunk_length: int | None = None,
    ) -> None:
        self._device = address.removeprefix("soapy://")
        super().__init__(f"soapy://{self._device}", rate, None, idle_timeout, chunk_length)
        tunings = () if frequency is None else np.ravel(np.array(frequency, object))
        self._tunings = [require_positive("frequency", each) for each in tunings]
        if not (gain is None or (isinstance(gain, numbers.Real) and math.isfinite(gain))):
            raise ParameterError(f"gain must be a number of dB, not {gain!r}")
        self._asked_rate, self._gain, self._antenna = self.rate, gain, antenna
        self._dwell = require_positive("dwell", dwell, least=0.01)
        self._radio: Radio | None = None
        self._turn, self._next_look, self._why_absent = 0, 0.0, ""
        driver = re.search(r"\bdriver\s*=\s*([^,\s]+)", self._device)
        soapy_library.require_driver(driver[1] if driver else None)

    def open(self) -> None:
        self._connect()  # so that a refused setting shows before any output is touched

    @property
    def is_connected(self) -> bool:
        return self._radio is not None

    def _connect(self) -> None:
        self._next_look = time.monotonic() + _LOOK_EVERY
        try:
            radio = self._radio = Radio(self._device)
            if self._antenna:
                radio.set_antenna(self._antenna)
            self.rate = radio.set_rate(self._asked_rate)
            for each in self._tunings:
                radio.check("Frequency", each, "Hz")
            if self._gain is not None:
                radio.set_gain(self._gain)
            self._tune(radio)
        except ConnectionError as error:
            self.close()
            if str(error) != self._why_absent:
                logger.info("%s cannot be opened: %s", self.address, error)
            self._why_absent = str(error)
        except BaseException:
            self.close()
            raise

    def _tune(self, radio: Radio) -> None:
        """With the stream stopped, so that no sample of the old tuning is taken for the new."""
        assert self.rate
        radio.stop()
        self._tuning = radio.tune(self._tunings[self._turn] if self._tunings else None)
        radio.start()
        self._unsettled, self._is_new = round(_SETTLING * self.rate), True
        self._left = round(self._dwell * self.rate) if self._tunings[1:] else math.inf
        self._silent_reads = 0

    def diagnosis(self) -> str:
        return super().diagnosis() + f": {self._why_absent}" * bool(self._why_absent)

    def receive(self) -> Iterator[Chunk]:
        if not (radio := self._radio):
            time.sleep(POLL)
            if time.monotonic() > self._next_look:
                self._connect()
            return
        samples, code = self._gather(radio)
        if len(samples):
            tags = [Tag(self.position, "frequency", self._tuning)] * self._is_new
            # A sweep's samples are not continuous, so counting them would not tell the time.
            if self._is_new and self._tunings[1:]:
                tags.append(
                    Tag(self.position, "time", time.time() - len(samples) / (self.rate or 1))
                )
            self._is_new, self._left = False, self._left - len(samples)
            yield self.emit(samples, tags)
        if code in (OVERFLOW, CORRUPTION):
            self.break_off("the radio overflowed, because samples were not taken in time,")
            self._is_new = bool(self._tunings[1:])
        elif code < TIMEOUT or self._silent_reads * POLL > _GIVE_UP_AFTER:
            self._lose_radio()
        elif not self._left:
            self._turn = (self._turn + 1) % len(self._tunings)
            try:
                self._tune(radio)
            except (ConnectionError, ParameterError):  # a lasting refusal comes again on opening
                self._lose_radio()

    def _gather(self, radio: Radio) -> tuple[Array, int]:
        """What comes within POLL, and the last read's code."""
        room = np.empty(self._unsettled + int(min(self.length_for(1), self._left)), np.complex64)
        count, code, deadline = 0, 0, time.monotonic() + POLL
        while count < len(room) and code >= 0 and time.monotonic() < deadline:
            count += max(code := radio.read(room[count:], POLL), 0)
        self._silent_reads = 0 if count else self._silent_reads + 1  # our own pauses do not count
        first, self._unsettled = self._unsettled, max(self._unsettled - count, 0)
        return room[first:count].copy(), code

    def _lose_radio(self) -> None:
        self.close()
        self.break_off("the radio stopped")

    def close(self) -> None:
        if self._radio:
            self._radio.close()
        self._radio = None
