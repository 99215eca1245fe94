"""State that is declared by name, so that stored checkpoints outlive renamed attributes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import CheckpointError

State = dict[str, Any]


class Outdated(dict[str, Any]):
    """A block's state from an older format, which only the block that takes it can convert."""

    def __init__(self, state: State, converted_for: Callable[[Any], State]) -> None:
        super().__init__(state)
        self.converted_for = converted_for


class Stateful:
    """Subclasses list `state_fields`: each name in a checkpoint, and the attribute that holds it.

    An attribute may hold plain data, a NumPy generator, or other objects that save themselves.
    The lists of all base classes apply too.
    """

    state_fields: ClassVar[dict[str, str]] = {}

    def state(self) -> State:
        """What a checkpoint saves."""
        return {name: capture(getattr(self, held)) for name, held in declared(type(self)).items()}

    def restore(self, state: State) -> None:
        """Carry on from the `state()` of an object with the same parameters."""
        require_names(type(self).__name__, state, fields := declared(type(self)))
        for name, attribute in fields.items():
            put_back(self, attribute, state[name])


def declared(kind: type) -> dict[str, str]:
    lists = (vars(base).get("state_fields", {}) for base in reversed(kind.__mro__))
    return {name: attribute for fields in lists for name, attribute in fields.items()}


def require_names(owner: str, stored: Iterable[str], expected: Iterable[str]) -> None:
    if missing := set(expected) - set(stored):
        raise CheckpointError(f"the stored state of {owner} has no {min(missing)!r}")
    if unknown := set(stored) - set(expected):
        raise CheckpointError(f"the stored state of {owner} has an unknown {min(unknown)!r}")


def keepers_of(value: Any) -> list[Any]:
    """What saves its own state here: an estimator, the owner of a method, or a list of those."""
    values = value if type(value) in (list, tuple) else [value]
    owners = [getattr(each, "__self__", each) for each in values]
    are_keepers = all(hasattr(each, "state") and hasattr(each, "restore") for each in owners)
    return owners if are_keepers else []


def capture(value: Any) -> Any:
    if keepers := keepers_of(value):
        states = [keeper.state() for keeper in keepers]
        return states if type(value) in (list, tuple) else states[0]
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return None if callable(value) else value


def put_back(owner: object, attribute: str, stored: Any) -> None:
    """The reverse of `capture`."""
    present = getattr(owner, attribute, None)
    if keepers := keepers_of(present):
        states = stored if type(present) in (list, tuple) else [stored]
        for keeper, state in zip(keepers, states, strict=True):
            keeper.restore(state)
    elif isinstance(present, np.random.Generator):
        present.bit_generator.state = stored
    elif not callable(present):
        setattr(owner, attribute, stored)


def records_by_name(stored: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Stored records in today's type. NumPy's own conversion would match fields by position."""
    require_names("a record", stored.dtype.names or (), dtype.names or ())
    records = np.zeros(stored.shape, dtype)
    for name in dtype.names or ():
        field = stored[name]
        records[name] = records_by_name(field, dtype[name]) if field.dtype.names else field
    return records


def fill_by_name(owner: str, fresh: Mapping[str, NDArray[Any]], stored: State) -> None:
    """Copy stored arrays into fresh ones. Kernels check no bounds, so every shape must match."""
    require_names(owner, stored, fresh)
    for name, array in fresh.items():
        if np.shape(stored[name]) != array.shape:
            raise CheckpointError(f"the stored {name} is from a {owner} with other settings")
        array[...] = stored[name]
