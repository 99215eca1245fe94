"""Saves a user's block that declares no state, by the names of its attributes."""

import dis
import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from renyiflow import state as states
from renyiflow.devices import is_on_gpu
from renyiflow.errors import CheckpointError
from renyiflow.state import State

_NEVER_SAVED = {
    "stopping",
    "kept_to",
    "_has_run",
    "_arguments",
    "chunk_length",
    "device",
    "_device",
}
_OWN = "own "
_DATA = type(None), bool, int, float, str, list, dict, np.ndarray


class Kept(NamedTuple):
    """The state of an attribute that saves itself, and so must exist before it is restored."""

    state: Any


def _declares(kind: type) -> bool:
    return "state_fields" in vars(kind) or kind.__module__.partition(".")[0] == "renyiflow"


@functools.cache
def assigned_by(kind: type, declaring: bool) -> frozenset[str]:
    """The attributes set by a class's bases: those that declare their state, or the others."""
    bases = (base for base in kind.__mro__ if _declares(base) == declaring)
    methods = (each for base in bases for each in vars(base).values() if inspect.isfunction(each))
    steps = (step for method in methods for step in dis.get_instructions(inspect.unwrap(method)))
    return frozenset(step.argval for step in steps if step.opname == "STORE_ATTR")


def stored_name(kind: type, attribute: str) -> str:
    """Its own, unless a base class stores something else under that name."""
    return _OWN + attribute if attribute in states.declared(kind) else attribute


def capture(block: object, given: Sequence[object]) -> State:
    """The attributes that hold state. Functions and objects `given` to the constructor do not."""
    kind: type = type(block)
    if _declares(kind):
        return {}
    inherited = assigned_by(kind, True) - assigned_by(kind, False)
    left_out = _NEVER_SAVED | inherited | set(states.declared(kind).values())
    state = {}
    for name, value in vars(block).items():
        # A method is saved through its owner, which for one of the block's own would never end.
        if name in left_out or getattr(value, "__self__", None) is block:
            continue
        is_data = isinstance(value, (*_DATA, np.random.Generator)) or is_on_gpu(value)
        if states.keepers_of(value):
            state[stored_name(kind, name)] = Kept(states.capture(value))
        elif is_data or not (callable(value) or any(value is each for each in given)):
            state[stored_name(kind, name)] = states.capture(value)
    return state


def apply(block: object, stored: State, fresh: State) -> State:
    """Restore the attributes, given those of the new block. Returns the rest of the state."""
    kind: type = type(block)
    if _declares(kind):
        return stored
    own = {name: value for name, value in stored.items() if name not in states.declared(kind)}
    # An attribute may be made on first use, so a new block need not have them all.
    states.require_names(kind.__name__, own, fresh.keys() | own.keys())
    for name, value in own.items():
        if isinstance(value, Kept) and not isinstance(fresh.get(name), Kept):
            raise CheckpointError(f"{block}.{name} cannot be restored unless __init__ makes it")
        held = value.state if isinstance(value, Kept) else value
        states.put_back(block, name.removeprefix(_OWN), held)
    return {name: value for name, value in stored.items() if name not in own}
