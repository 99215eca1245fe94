"""Points a mistaken name to the right one."""

import difflib
import importlib
import importlib.util
import inspect

_HOMES = "renyiflow", "renyiflow.blocks", "renyiflow.flowgraphs"


def unknown_name(module: str, name: str) -> Exception:
    """What a module's `__getattr__` should raise."""
    plain = AttributeError(f"module {module!r} has no attribute {name!r}")
    if not name.isidentifier() or name[0] == "_" or importlib.util.find_spec(f"{module}.{name}"):
        return plain
    homes = {
        each.lower(): f"{home}.{each}"
        for home in (*reversed(_HOMES), module)
        for each in importlib.import_module(home).__all__
    }
    # Case alone tells the block `Entropy` from the function `entropy`.
    exact = (home for home in _HOMES if name in importlib.import_module(home).__all__)
    close = (homes[each] for each in difflib.get_close_matches(name.lower(), homes, 1, 0.7))
    if not (meant := next((f"{home}.{name}" for home in exact), None) or next(close, None)):
        return plain
    # `from ... import` would put its own words in place of an AttributeError's.
    is_import = any(each.function == "_handle_fromlist" for each in inspect.stack(0)[:4])
    return (ImportError if is_import else AttributeError)(f"{plain}: did you mean {meant}?")
