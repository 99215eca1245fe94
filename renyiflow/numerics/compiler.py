"""How the CPU kernels are compiled: without the GIL, and cached on disk."""

import inspect
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from renyiflow import rules

Function = TypeVar("Function", bound=Callable[..., Any])

logger = logging.getLogger(__name__)

# No fastmath: it would remove the NaN checks, and a sample must leave a grid with the very bits
# that it came with. Kernels allocate nothing, so they can do without the runtime, whose atomic
# reference counts would otherwise be paid for every array view.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

_PACKAGE = Path(rules.__file__).parent
_HELPERS = "rules.py", "numerics/**/*.py", "dsp/*.py", "estimators/**/*.py", "detection/**/*.py"
_SOURCES = [path for pattern in _HELPERS for path in sorted(_PACKAGE.glob(pattern))]
_FINGERPRINT = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _cached(function, _OPTIONS)


def listing_kernel(function: Function) -> Function:
    """The same with the runtime, for one that returns a list of what it found."""
    return _cached(function, _OPTIONS | {"_nrt": True})


def listing(function: Function) -> Function:
    """A helper that appends to such a list."""
    register_jitable(error_model="numpy", _nrt=True)(function)
    return function


def _cached(function: Function, options: dict[str, Any]) -> Function:
    # Numba notices edits to a kernel's own file only. It names its cache after the function, so
    # this makes an edit to any helper start a new one.
    function.__qualname__ += f"_{_FINGERPRINT:08x}"
    dispatcher = numba.njit(nogil=True, **options)(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        _CompilationNotice.advice = "to keep them for later runs, set NUMBA_CACHE_DIR to a folder"
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def called(function: Function) -> Function:
    """The same, but left as a call, for what is rare or large."""
    register_jitable(**_OPTIONS)(function)
    return function


@inlined
def copy(source: Any, target: Any) -> None:
    """target[: len(source)] = source, which Numba itself would do through a temporary."""
    for index in range(len(source)):
        target[index] = source[index]


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once."""

    given = False
    advice = "later runs load them from disk"

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].__module__.startswith("renyiflow."):
            self.given = True
            logger.info("compiling kernels for this processor; %s", self.advice)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())

for _, _rule in inspect.getmembers(rules, inspect.isfunction):
    if _rule.__module__ == rules.__name__:
        inlined(_rule)
