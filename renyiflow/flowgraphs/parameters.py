"""Parameters as text that is the same in every run, to compare and to show."""

import dataclasses
import functools
import hashlib
import os
import types
from typing import Any

import numpy as np

from renyiflow.devices import is_array, to_host


def describe(parameter: Any) -> str:
    if isinstance(parameter, np.generic):
        parameter = parameter.item()
    if isinstance(parameter, float) and parameter.is_integer():
        parameter = int(parameter)
    if isinstance(parameter, os.PathLike):
        parameter = os.fspath(parameter)
    if isinstance(parameter, type(None) | int | float | complex | str):
        return repr(parameter)
    if is_array(parameter):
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
