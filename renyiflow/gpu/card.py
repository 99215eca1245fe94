"""Finding a working GPU, and compiling and launching kernels on it."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from renyiflow import rules
from renyiflow.devices import INSTALL
from renyiflow.errors import DeviceError
from renyiflow.gpu.translate import to_cuda
from renyiflow.numerics import divergence_rules, group_rules

DeviceArray = Any

WIDE, NARROW = 256, 32  # threads in a block: at most, and for kernels that keep to one warp
# With fast maths, float32 quotients, roots and logarithms are within 3 units in the last place.
OPTIONS = ("--std=c++17", "--use_fast_math")


def assemble(is_wide: bool, declaration: str, files: Sequence[str], **constants: int) -> str:
    """The source of some kernels, for points of float32 or, if wide, float64."""
    constants = {"WIDE": WIDE, "NARROW": NARROW, "TEAM": 16} | constants
    return "\n".join(
        [
            "using Index = long long;",
            f"using Point = {'double' if is_wide else 'float'};",
            *(
                f"[[maybe_unused]] constexpr int {name} = {value:d};"
                for name, value in constants.items()
            ),
            *map(_read, ["device.cuh", "lanes.cuh"]),
            to_cuda(rules, "double"),
            to_cuda(group_rules, "Point"),
            to_cuda(divergence_rules, "Point"),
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

    def by_piece(self, name: str, columns: int, arguments: Any) -> None:
        """Launch with blocks that each take a piece of one row. Short rows get small blocks."""
        threads = min(WIDE, NARROW * -(-columns // NARROW))
        self.launch(
            name, int(arguments["channels"][0]) * -(-columns // threads), threads, arguments
        )

    def launch(self, name: str, blocks: int, threads: int, arguments: Any) -> None:
        # CuPy passes a NumPy array of one element by value.
        self._function(name)((blocks,), (threads,), (arguments,))


def kernels(cupy: Any, write: Callable[..., str], *variant: Any) -> Kernels:
    """Those of `write(*variant)`, compiled once for each card. CuPy also keeps them on disk."""
    return _kernels_on(cupy.cuda.runtime.getDevice(), cupy, write, *variant)


@functools.cache
def _kernels_on(device: int, cupy: Any, write: Callable[..., str], *variant: Any) -> Kernels:
    return Kernels(cupy, write(*variant))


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
