"""Turns a block's attributes into plain data, and back."""

import dataclasses
import functools
import hashlib
import os
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from renyiflow.devices import is_on_gpu, to_host
from renyiflow.errors import CheckpointError
from renyiflow.flowgraphs.chunk import Chunk, Tag

_JSON_SCALARS = (type(None), bool, int, float, str)


_KEEPERS = " keepers"  # no attribute has this name


def _keepers(value: Any) -> list[Any]:
    """What saves its own state here: an estimator, the owner of a method, or a list of those."""
    items = [
        getattr(each, "__self__", each)
        for each in (value if type(value) in (list, tuple) else [value])
    ]
    return (
        items if all(hasattr(each, "state") and hasattr(each, "restore") for each in items) else []
    )


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_on_gpu(value)


def capture(attributes: dict[str, Any], given: Sequence[object]) -> dict[str, Any]:
    """The attributes that hold state. Functions and objects `given` to the constructor do not."""
    state: dict[str, Any] = {_KEEPERS: {}}
    for name, value in attributes.items():
        is_data = _is_array(value) or isinstance(value, (*_JSON_SCALARS, list, dict))
        if keepers := _keepers(value):
            state[_KEEPERS][name] = [each.state() for each in keepers]
        elif isinstance(value, np.random.Generator):
            state[name] = value.bit_generator.state
        elif is_data or not (callable(value) or any(value is each for each in given)):
            state[name] = value
    return state


def apply(owner: object, state: dict[str, Any]) -> None:
    for name, states in state.pop(_KEEPERS, {}).items():
        if len(keepers := _keepers(getattr(owner, name, None))) != len(states):
            raise CheckpointError(f"{owner}.{name} cannot be restored unless __init__ makes it")
        for keeper, saved in zip(keepers, states, strict=True):
            keeper.restore(saved)
    for name, value in state.items():
        if isinstance(present := getattr(owner, name, None), np.random.Generator):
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
    if dataclasses.is_dataclass(parameter) and not isinstance(parameter, type):
        fields = {
            each.name: getattr(parameter, each.name) for each in dataclasses.fields(parameter)
        }
        return f"{type(parameter).__name__}{describe(fields)}"
    return _describe_function(parameter)


def _describe_function(function: Any) -> str:
    """Its name and, as far as Python shows them, its code and the numbers that it uses."""
    if isinstance(function, functools.partial):
        return describe([function.func, function.args, function.keywords])
    if isinstance(function, types.MethodType):
        return f"{describe(function.__self__)}.{function.__name__}"
    if isinstance(function, types.FunctionType):
        code = function.__code__
        used = [function.__globals__.get(name) for name in code.co_names]
        used += [cell.cell_contents for cell in function.__closure__ or ()]
        numbers = [
            each for each in (*code.co_consts, *used) if isinstance(each, int | float | complex)
        ]
        text = describe([code.co_code.hex(), code.co_names, numbers, function.__defaults__])
        return f"{function.__name__} with digest {hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return str(getattr(function, "__name__", type(function).__name__))
