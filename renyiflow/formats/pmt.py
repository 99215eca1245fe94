"""GNU Radio's polymorphic types (PMTs), as it serialises them.

    true, false, nil                  True, False, None
    symbol                            str
    integer, uint64, real, complex    int, np.uint64, float, complex
    pair, vector, tuple, dict         Pair, list, tuple, dict
    uniform vector                    a one-dimensional NumPy array

A PDU is Pair(dict or None, array). Before GNU Radio 3.9 a dict was sent as nested pairs.
"""

import struct
from typing import Any, NamedTuple

import numpy as np

from renyiflow.errors import FormatError

MAX_DEPTH = 32
MAX_VALUES = 1 << 16  # in one message. A uniform vector counts as one

(
    _TRUE,
    _FALSE,
    _SYMBOL,
    _I32,
    _F64,
    _COMPLEX,
    _NIL,
    _PAIR,
    _VECTOR,
    _DICT,
    _UNIFORM,
    _U64,
    _TUPLE,
    _I64,
) = range(14)
_CONSTANTS = {_TRUE: True, _FALSE: False, _NIL: None}
_NUMBERS = {_I32: ">i", _I64: ">q", _F64: ">d"}
_SUBTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8", "c8", "c16"]


class Pair(NamedTuple):
    car: Any
    cdr: Any


class Reader:
    """Reads values one after another. Nothing is allocated that the bytes do not pay for."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.rest = memoryview(data)
        self._allowance = MAX_VALUES

    def take(self, count: int) -> memoryview:
        if count > len(self.rest):
            raise FormatError("it is cut short")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def value(self, depth: int = 0) -> Any:
        self._allowance -= 1
        if depth > MAX_DEPTH or self._allowance < 0:
            raise FormatError(
                f"its PMT passes the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values"
            )
        (code,) = self.take(1)
        if code in _CONSTANTS:
            return _CONSTANTS[code]
        if code in _NUMBERS:
            return self.unpack(_NUMBERS[code])[0]
        if code == _U64:
            return np.uint64(*self.unpack(">Q"))
        if code == _COMPLEX:
            return complex(*self.unpack(">dd"))
        if code == _SYMBOL:
            return str(self.take(*self.unpack(">H")), "utf-8", "surrogateescape")
        if code in (_VECTOR, _TUPLE):
            items = [self.value(depth + 1) for _ in range(*self.unpack(">I"))]
            return items if code == _VECTOR else tuple(items)
        if code == _PAIR:
            return Pair(self.value(depth + 1), self.value(depth + 1))
        if code == _DICT:
            return self._dict(depth)
        if code == _UNIFORM:
            return self._array()
        raise FormatError(f"it holds no PMT: type code {code:#04x}")

    def _dict(self, depth: int) -> dict[Any, Any]:
        """A chain of cells, each with a pair, that ends in nil."""
        entries: dict[Any, Any] = {}
        code = _DICT
        while code == _DICT:
            entry = self.value(depth + 1)
            if not (isinstance(entry, Pair) and np.isscalar(entry.car)):
                raise FormatError("a dict in its PMT has an entry with no simple key")
            entries.setdefault(*entry)
            (code,) = self.take(1)
        if code != _NIL:
            raise FormatError("a dict in its PMT has no end")
        return entries

    def _array(self) -> Any:
        subtype, count, padding = self.unpack(">BIB")
        if subtype >= len(_SUBTYPES):
            raise FormatError(f"its PMT has a uniform vector of unknown type {subtype:#04x}")
        dtype = np.dtype(_SUBTYPES[subtype])
        self.take(padding)
        return np.frombuffer(self.take(count * dtype.itemsize), dtype.newbyteorder(">")).astype(
            dtype
        )


def loads(data: bytes | memoryview) -> Any:
    reader = Reader(data)
    value = reader.value()
    if reader.rest:
        raise FormatError("it goes on after its PMT")
    return value


def dumps(value: Any) -> bytes:
    match value:
        case None:
            return bytes([_NIL])
        case bool() | np.bool_():
            return bytes([_TRUE if value else _FALSE])
        case np.unsignedinteger() if value.itemsize == 8:
            return struct.pack(">BQ", _U64, value)
        case int() | np.integer() if -(2**63) <= int(value) < 2**63:
            code = _I32 if -(2**31) <= int(value) < 2**31 else _I64
            return bytes([code]) + struct.pack(_NUMBERS[code], value)
        case float() | np.floating():
            return struct.pack(">Bd", _F64, value)
        case complex() | np.complexfloating():
            return struct.pack(">Bdd", _COMPLEX, value.real, value.imag)
        case str() if len(text := value.encode("utf-8", "surrogateescape")) < 2**16:
            return struct.pack(">BH", _SYMBOL, len(text)) + text
        case Pair(car, cdr):
            return bytes([_PAIR]) + dumps(car) + dumps(cdr)
        case list() | tuple():
            head = struct.pack(">BI", _VECTOR if isinstance(value, list) else _TUPLE, len(value))
            return head + b"".join(map(dumps, value))
        case dict():
            return b"".join(bytes([_DICT]) + dumps(Pair(*each)) for each in value.items()) + dumps(
                None
            )
        case np.ndarray() if value.dtype.str[1:] in _SUBTYPES:
            head = struct.pack(
                ">BBIBx", _UNIFORM, _SUBTYPES.index(value.dtype.str[1:]), value.size, 1
            )
            return head + value.astype(value.dtype.newbyteorder(">")).tobytes()
    raise FormatError(f"no PMT can hold this {type(value).__name__}")
