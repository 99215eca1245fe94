"""Turns a block's attributes into plain data, and back."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from renyiflow.devices import is_on_gpu, to_host
from renyiflow.errors import CheckpointError
from renyiflow.flowgraphs.chunk import Chunk, Tag

_JSON_SCALARS = (type(None), bool, int, float, str)


def _keeps_own_state(value: object) -> bool:
    return hasattr(value, "state") and hasattr(value, "restore")


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_on_gpu(value)


def capture(attributes: dict[str, Any], given: Sequence[object]) -> dict[str, Any]:
    """The attributes that hold state. Functions and objects `given` to the constructor do not."""
    state = {}
    for name, value in attributes.items():
        is_data = _is_array(value) or isinstance(value, (*_JSON_SCALARS, list, dict))
        if _keeps_own_state(value):
            state[name] = value.state()
        elif isinstance(value, np.random.Generator):
            state[name] = value.bit_generator.state
        elif is_data or not (callable(value) or any(value is each for each in given)):
            state[name] = value
    return state


def apply(owner: object, state: dict[str, Any]) -> None:
    for name, value in state.items():
        present = getattr(owner, name, None)
        if present is not None and _keeps_own_state(present):
            present.restore(value)
        elif isinstance(present, np.random.Generator):
            present.bit_generator.state = value
        else:
            setattr(owner, name, value)


def encode(value: Any, arrays: list[Any], where: str) -> Any:
    """`value` for JSON. Arrays are appended to `arrays`, and stand in it by their number."""
    if type(value) in _JSON_SCALARS:
        return value
    if _is_array(value) or isinstance(value, np.generic | complex):
        array = to_host(value) if _is_array(value) else np.asarray(value)
        if not array.dtype.hasobject:
            arrays.append(array)
            return {"array" if _is_array(value) else "scalar": len(arrays) - 1}
    if type(value) is dict:
        return {
            "dict": [encode([key, each], arrays, f"{where}.{key}") for key, each in value.items()]
        }
    if type(value) is list:
        return [encode(each, arrays, where) for each in value]
    if type(value) in (tuple, Tag, Chunk):
        fields = vars(value).values() if isinstance(value, Chunk) else value
        return {type(value).__name__: encode(list(fields), arrays, where)}
    raise CheckpointError(
        f"{where} holds a {type(value).__name__}, which a checkpoint cannot store: keep arrays, "
        "numbers, text, lists and dicts, or give the block its own state() and restore()"
    )


def decode(value: Any, arrays: Sequence[Any]) -> Any:
    if isinstance(value, list):
        return [decode(each, arrays) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        return arrays[content] if kind == "array" else arrays[content][()]
    fields = decode(content, arrays)
    match kind:
        case "Tag":
            return Tag(*fields)
        case "Chunk":
            return Chunk(*fields)
    return {"dict": dict, "tuple": tuple}[kind](fields)


def describe(parameter: Any) -> str:
    """A parameter as text that is the same in every run, to compare and to show."""
    if isinstance(parameter, np.generic):
        parameter = parameter.item()
    if isinstance(parameter, float) and parameter.is_integer():
        parameter = int(parameter)
    if isinstance(parameter, os.PathLike):
        parameter = os.fspath(parameter)
    if isinstance(parameter, (*_JSON_SCALARS, complex)):
        return repr(parameter)
    if _is_array(parameter):
        digest = hashlib.sha256(np.ascontiguousarray(to_host(parameter)).data).hexdigest()[:12]
        return f"{parameter.dtype}{list(parameter.shape)} with digest {digest}"
    if isinstance(parameter, list | tuple):
        return f"[{', '.join(map(describe, parameter))}]"
    if isinstance(parameter, dict):
        return describe(sorted(parameter.items()))
    if hasattr(parameter, "parameters"):
        return f"{type(parameter).__name__}{describe(parameter.parameters())}"
    return str(getattr(parameter, "__qualname__", type(parameter).__name__))
