"""Finding a working GPU, and compiling and launching kernels on it."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from renyiflow import rules
from renyiflow.devices import INSTALL
from renyiflow.errors import DeviceError
from renyiflow.gpu import layout
from renyiflow.gpu.translate import to_cuda
from renyiflow.numerics import group_rules

DeviceArray = Any
Source = Callable[[int, bool], str]

WIDE, NARROW = 256, 32  # threads in a block: at most, and for kernels with a thread or a warp a row
SEGMENT = 8 * WIDE  # samples of the recurrence that one block takes
OPTIONS = ("--std=c++17",)
_FILES = "common.cuh", "gather.cu", "sums.cu", "recur.cu", "guarded.cu"


def source(axes: int, is_wide: bool) -> str:
    """The recursion's kernels, for real or I/Q points of float32 or, if wide, float64."""
    return assemble(axes, is_wide, layout.DECLARATION, _FILES)


def assemble(axes: int, is_wide: bool, declaration: str, files: Sequence[str]) -> str:
    sizes = f"AXES = {axes}, WIDE = {WIDE}, NARROW = {NARROW}, SEGMENT = {SEGMENT}"
    return "\n".join(
        [
            "using Index = long long;",
            f"using Point = {'double' if is_wide else 'float'};",
            f"enum {{ {sizes} }};",
            *map(_read, ["device.cuh", "lanes.cuh"]),
            *map(to_cuda, [rules, group_rules]),
            declaration,
            *map(_read, files),
        ]
    )


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


class Kernels:
    def __init__(self, cupy: Any, code: str) -> None:
        module = cupy.RawModule(code=code, options=OPTIONS)
        try:
            module.compile()
        except (RuntimeError, OSError, ImportError) as error:
            raise DeviceError(f"CuPy cannot load its compiler: {INSTALL} ({error})") from None
        except cupy.cuda.compiler.CompileException as error:
            cause = str(error).strip().partition("\n")[0]
            raise DeviceError(f"the kernels do not compile for this card: {cause}") from None
        self._function = functools.cache(module.get_function)

    def by_row(self, name: str, arguments: Any) -> None:
        """Launch with a thread for each channel."""
        self.launch(name, -(-int(arguments["channels"][0]) // NARROW), NARROW, arguments)

    def by_piece(self, name: str, columns: int, per_thread: int, arguments: Any) -> None:
        """Launch with blocks that each take a piece of one row. Short rows get small blocks."""
        threads = min(WIDE, NARROW * -(-columns // (NARROW * per_thread)))
        pieces = -(-columns // (threads * per_thread))
        self.launch(name, int(arguments["channels"][0]) * pieces, threads, arguments)

    def launch(self, name: str, blocks: int, threads: int, arguments: Any) -> None:
        # CuPy passes a NumPy array of one element by value.
        self._function(name)((blocks,), (threads,), (arguments,))


def kernels(cupy: Any, axes: int, is_wide: bool, write: Source = source) -> Kernels:
    """Compiled once for each card. CuPy also keeps them on disk."""
    return _kernels_on(cupy.cuda.runtime.getDevice(), cupy, axes, is_wide, write)


@functools.cache
def _kernels_on(device: int, cupy: Any, axes: int, is_wide: bool, write: Source) -> Kernels:
    return Kernels(cupy, write(axes, is_wide))


class Buffers:
    """Device memory by name. It is allocated again only to grow."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._arrays: dict[str, DeviceArray] = {}

    def address(self, name: str, size: int) -> int:
        if name not in self._arrays or self._arrays[name].size < size:
            self._arrays.pop(name, None)
            self._arrays[name] = self._cupy.empty(size, np.uint8)
        return int(self._arrays[name].data.ptr)
