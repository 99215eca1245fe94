"""State as JSON and arrays, and back. Records are stored by the names of their fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from renyiflow.devices import is_array, to_host
from renyiflow.errors import CheckpointError
from renyiflow.flowgraphs.attributes import Kept
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.stream import Floors, Frames, Mark, Stream, Tag

Builders = Mapping[str, Callable[[Any], Any]]  # of each kind of record, from its stored fields

_JSON_SCALARS = type(None), bool, int, float, str
_RECORDS = Chunk, Floors, Frames, Kept, Mark, Stream, Tag


def _builder(kind: type) -> Callable[[dict[str, Any]], Any]:
    return lambda fields: kind(**fields)


BUILDERS: Builders = {kind.__name__: _builder(kind) for kind in _RECORDS}


def encode(value: Any, arrays: list[Any], where: str) -> Any:
    """`value` for JSON. Arrays are appended to `arrays`, and stand in it by their number."""
    if type(value) in _JSON_SCALARS:
        return value
    if is_array(value) or isinstance(value, np.generic | complex):
        array = to_host(value) if is_array(value) else np.asarray(value)
        if not array.dtype.hasobject:
            arrays.append(array)
            return {"array" if is_array(value) else "scalar": len(arrays) - 1}
    if type(value) is dict:
        items = value.items()
        return {"dict": [encode([key, each], arrays, f"{where}.{key}") for key, each in items]}
    if type(value) is list:
        return [encode(each, arrays, where) for each in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value), arrays, where)}
    if type(value) in _RECORDS:
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {type(value).__name__: encode(fields, arrays, where)}
    raise CheckpointError(
        f"{where} holds a {type(value).__name__}, which a checkpoint cannot store: keep arrays, "
        "numbers, text, lists and dicts, or give the block its own state() and restore()"
    )


def decode(value: Any, arrays: Sequence[Any], builders: Builders = BUILDERS) -> Any:
    if isinstance(value, list):
        return [decode(each, arrays, builders) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        return arrays[content] if kind == "array" else arrays[content][()]
    fields = decode(content, arrays, builders)
    return (
        dict(fields)
        if kind == "dict"
        else tuple(fields)
        if kind == "tuple"
        else builders[kind](fields)
    )
