"""The few functions of SoapySDR's C library that a receiver needs. It has no package on PyPI."""

import contextlib
import ctypes
import ctypes.util
import functools
from collections.abc import Iterator
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

from renyiflow.errors import MissingExtra, ParameterError
from renyiflow.numerics.samples import Array

TIMEOUT, CORRUPTION, OVERFLOW = -1, -3, -4  # what a read may return in place of a count

_RECEIVE, _WARNINGS = 1, 4  # a direction, and a level of logging
_INSTALL = "apt install soapysdr-module-all, or conda install -c conda-forge soapysdr-module-{}"


class _Range(ctypes.Structure):
    _fields_ = [("minimum", c_double), ("maximum", c_double), ("step", c_double)]


class _Keywords(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("keys", POINTER(c_char_p)), ("values", POINTER(c_char_p))]


_CHANNEL, _STREAM, _COUNT = (c_void_p, c_int, c_size_t), (c_void_p, c_void_p), POINTER(c_size_t)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # each one's result, and then its arguments
    "_setLogLevel": (None, c_int),
    "_loadModules": (None,),
    "_listModules": (POINTER(c_char_p), _COUNT),
    "_getLoaderResult": (_Keywords, c_char_p),
    "_free": (None, c_void_p),
    "Device_lastError": (c_char_p,),
    "Device_makeStrArgs": (c_void_p, c_char_p),
    "Device_unmake": (c_int, c_void_p),
    "Device_setSampleRate": (c_int, *_CHANNEL, c_double),
    "Device_getSampleRate": (c_double, *_CHANNEL),
    "Device_getSampleRateRange": (POINTER(_Range), *_CHANNEL, _COUNT),
    "Device_setFrequency": (c_int, *_CHANNEL, c_double, c_void_p),
    "Device_getFrequency": (c_double, *_CHANNEL),
    "Device_getFrequencyRange": (POINTER(_Range), *_CHANNEL, _COUNT),
    "Device_setGainMode": (c_int, *_CHANNEL, c_bool),
    "Device_setGain": (c_int, *_CHANNEL, c_double),
    "Device_getGainRange": (_Range, *_CHANNEL),
    "Device_setAntenna": (c_int, *_CHANNEL, c_char_p),
    "Device_listAntennas": (POINTER(c_char_p), *_CHANNEL, _COUNT),
    "Device_setupStream": (c_void_p, c_void_p, c_int, c_char_p, c_void_p, c_size_t, c_void_p),
    "Device_activateStream": (c_int, *_STREAM, c_int, c_longlong, c_size_t),
    "Device_deactivateStream": (c_int, *_STREAM, c_int, c_longlong),
    "Device_closeStream": (c_int, *_STREAM),
    "Device_readStream": (c_int, *_STREAM, c_void_p, c_size_t, c_void_p, c_void_p, ctypes.c_long),
}


@functools.cache
def _library() -> dict[str, Any]:
    library = ctypes.CDLL(name) if (name := ctypes.util.find_library("SoapySDR")) else None
    if not (library and hasattr(library, "SoapySDR_free")):  # which came with 0.8
        raise MissingExtra(f"radios need SoapySDR 0.8 or later: {_INSTALL.format('rtlsdr')}")
    functions = {}
    for short, (result, *arguments) in _SIGNATURES.items():
        function = functions[short.partition("_")[2]] = getattr(library, f"SoapySDR{short}")
        function.restype, function.argtypes = result, arguments
    functions["setLogLevel"](_WARNINGS)
    functions["loadModules"]()
    return functions


def _call(name: str, *arguments: Any) -> Any:
    return _library()[name](*arguments)


@contextlib.contextmanager
def _listed(name: str, *arguments: Any) -> Iterator[list[Any]]:
    items = _call(name, *arguments, byref(count := c_size_t()))
    try:
        yield items[: count.value]
    finally:
        _call("free", items)


def require_driver(name: str | None) -> None:
    """A missing module would otherwise look like a radio that is not plugged in."""
    with _listed("listModules") as paths:
        loaded = [_call("getLoaderResult", path) for path in paths]
    drivers = sorted(key.decode() for each in loaded for key in each.keys[: each.size])
    if name not in (*drivers, "null") and (name or not drivers):
        raise MissingExtra(
            f"SoapySDR has no driver {name or 'at all'} (it has {', '.join(drivers) or 'none'}): "
            + _INSTALL.format(name or "rtlsdr")
        )


class Radio:
    """A device's first receiving channel. Raises ConnectionError if the device is not there."""

    def __init__(self, arguments: str) -> None:
        self._device, self._stream = _call("makeStrArgs", arguments.encode()), None
        if not self._device:
            raise ConnectionError(_last_error())
        self._channel = self._device, _RECEIVE, 0

    def check(self, setting: str, value: float, unit: str) -> None:
        """Many drivers take a value that they cannot reach, and then even report it back."""
        if setting == "Gain":
            gains = _call("getGainRange", *self._channel)
            spans = [(gains.minimum, gains.maximum)]
        else:
            with _listed(f"get{setting}Range", *self._channel) as ranges:
                spans = [(each.minimum, each.maximum) for each in ranges]
        if spans and not any(low - 0.5 <= value <= high + 0.5 for low, high in spans):
            taken = (
                f"{low:,.10g}" + f" to {high:,.10g}" * (high > low) for low, high in spans[:12]
            )
            raise ParameterError(f"this radio takes {' or '.join(taken)} {unit}, not {value:,.10g}")

    def _set(self, setting: str, value: Any, *more: Any) -> None:
        if _call(f"set{setting}", *self._channel, value, *more):
            raise ParameterError(f"the radio refused set{setting}({value!r}): {_last_error()}")

    def set_rate(self, rate: float | None) -> float:
        """Returns the rate that it then has."""
        if rate:
            self.check("SampleRate", rate, "samples/s")
            self._set("SampleRate", rate)
        return float(_call("getSampleRate", *self._channel))

    def tune(self, frequency: float | None) -> float:
        """Returns the frequency that it then has."""
        if frequency:
            self._set("Frequency", frequency, None)
        return float(_call("getFrequency", *self._channel))

    def set_gain(self, gain: float) -> None:
        self.check("Gain", gain, "dB of gain")
        _call("setGainMode", *self._channel, False)  # a radio with no automatic gain may refuse
        self._set("Gain", gain)

    def set_antenna(self, name: str) -> None:
        with _listed("listAntennas", *self._channel) as antennas:
            if name.encode() not in antennas:
                known = b", ".join(antennas).decode() or "none to choose"
                raise ParameterError(f"this radio has no antenna {name!r}: it has {known}")
        self._set("Antenna", name.encode())

    def start(self) -> None:
        self._stream = _call("setupStream", self._device, _RECEIVE, b"CF32", None, 0, None)
        if not self._stream or _call("activateStream", self._device, self._stream, 0, 0, 0):
            raise ConnectionError(_last_error())

    def stop(self) -> None:
        """The stream is closed too, or the RTL-SDR module would go on to give stale buffers."""
        if self._stream:
            _call("deactivateStream", self._device, self._stream, 0, 0)
            _call("closeStream", self._device, self._stream)
        self._stream = None

    def read(self, room: Array, seconds: float) -> int:
        """Into complex64. Returns the count, which may be short, or a negative code."""
        target, flags, time = c_void_p(room.ctypes.data), c_int(), c_longlong()
        arguments = byref(target), len(room), byref(flags), byref(time), round(seconds * 1e6)
        return int(_call("readStream", self._device, self._stream, *arguments))

    def close(self) -> None:
        self.stop()
        _call("unmake", self._device)


def _last_error() -> str:
    return str(_call("lastError").decode(errors="replace"))
