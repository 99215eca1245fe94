"""A stand-in for the part of CuPy that renyiflow uses, which runs the real kernels on the CPU.

It is strict where a card is unforgiving. New memory is poisoned and fenced, and freed memory is
poisoned as soon as its pool could reuse it. Device arrays refuse to act as host arrays, work on a
stream is put off until something waits for it, and only the libraries that the extras install load.
"""

import collections
import ctypes
import functools
import re
import subprocess
import tempfile
import tomllib
import types
import weakref
from functools import partial
from pathlib import Path

import numpy as np

FENCE, POISON = 2048, 0xFF  # bytes of 0xFF read as NaN, or as an index of −1
PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
EXTRAS = [str(PROJECT["optional-dependencies"][name]) for name in ("cuda12", "cuda13")]

ENTRY = """
static Arguments given;
extern "C" bool launch(void (*kernel)(Arguments), unsigned blocks, unsigned threads, bool backwards,
                       const Arguments* layout) {
  static void (*chosen)(Arguments);
  chosen = kernel, given = *layout;
  return grid::run([] { chosen(given); }, blocks, threads, backwards);
}
extern "C" unsigned arguments_size() { return sizeof(Arguments); }
"""


@functools.cache
def build(code):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fno-gnu-unique"]
        header, library = Path(__file__).with_name("grid.hpp"), f"{folder}/kernels.so"
        command = ["g++", *flags, "-include", header, "-x", "c++", "-", "-o", library]
        entry = ENTRY * ("struct Arguments" in code)
        result = subprocess.run(command, input=code + entry, text=True, capture_output=True)
        if result.returncode:
            raise CompileException(result.stderr)
        return ctypes.CDLL(library)


class Stream:
    def __init__(self, non_blocking=False):
        self.queue, self.done = collections.deque(), 0

    def run_until(self, count):
        while self.done < count:
            self.done += 1
            self.queue.popleft()()

    def record(self, event):
        event.synchronize = partial(self.run_until, self.done + len(self.queue))
        return event

    def wait_event(self, event):
        self.queue.append(event.synchronize)

    def synchronize(self):
        self.run_until(self.done + len(self.queue))


class Event:
    def __init__(self, disable_timing):
        self.synchronize = lambda: None


class DeviceArray:
    device = types.SimpleNamespace(id=0)

    def __init__(self, card, values, base=None):
        """Queued work holds `values` alone, so it does not keep the memory from being freed."""
        self.card, self.values, self.base = card, values, base
        self.data = types.SimpleNamespace(ptr=values.ctypes.data)
        for name in "shape", "strides", "dtype", "ndim", "size", "nbytes", "itemsize":
            setattr(self, name, getattr(values, name))

    def __array__(self, *_, **__):
        raise TypeError("a device array was used as a host array")

    def __dlpack_device__(self):
        return 2, 0

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return DeviceArray(self.card, self.values[index], self)

    def __setitem__(self, index, other):
        self.card.stream.queue.append(
            partial(np.copyto, self.values[index], other.values, "unsafe")
        )

    def view(self, *dtype):
        return DeviceArray(self.card, self.values.view(*dtype), self)

    def reshape(self, *shape):
        return DeviceArray(self.card, self.values.reshape(*shape), self)

    @property
    def T(self):
        return DeviceArray(self.card, self.values.T, self)

    def __imul__(self, factor):
        self.card.stream.queue.append(partial(self.values.__imul__, factor))
        return self

    def __isub__(self, term):
        self.card.stream.queue.append(partial(self.values.__isub__, term))
        return self

    def astype(self, dtype, copy=True):
        if dtype == self.dtype and not copy:
            return self
        result = self.card.empty(self.shape, dtype)
        self.card.stream.queue.append(partial(np.copyto, result.values, self.values, "unsafe"))
        return result

    def copy(self):
        return self.astype(self.dtype)

    def set(self, host, stream):
        assert (host.shape, host.dtype, host.flags.c_contiguous) == (self.shape, self.dtype, True)
        self.card.counts["bytes up"] += host.nbytes
        stream.queue.append(partial(np.copyto, self.values, unowned(host)))

    def get(self, stream=None, out=None, blocking=True):
        out, stream = (
            np.empty(self.shape, self.dtype) if out is None else out,
            stream or self.card.stream,
        )
        assert (out.shape, out.dtype, out.flags.c_contiguous) == (self.shape, self.dtype, True)
        self.card.counts["bytes down"] += out.nbytes
        stream.queue.append(partial(np.copyto, unowned(out), self.values))
        if blocking:
            stream.synchronize()
        return out


class Tensor:
    """Another library's array: filled on a stream of its own, and reused as soon as it goes."""

    def __init__(self, values):
        self._stream, self._values = Stream(), np.full_like(values, np.nan)
        self._stream.queue.append(partial(np.copyto, self._values, values))
        weakref.finalize(self, self._values.fill, np.nan)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        stream.wait_event(self._stream.record(Event(disable_timing=True)))
        return self._values


def unowned(host):
    """The same memory, as a transfer sees it: nothing keeps its owner alive."""
    memory = (ctypes.c_char * host.nbytes).from_address(host.ctypes.data)
    return np.frombuffer(memory, host.dtype).reshape(host.shape)


class CompileException(Exception):
    pass


class Card(types.ModuleType):
    """Put one in `sys.modules["cupy"]`. `edit` changes the kernels' source, to plant a fault."""

    def __init__(self, backwards=False, edit=str, memory=1 << 31, extras=EXTRAS, multiprocessors=1):
        super().__init__("cupy")
        self.backwards, self.edit, self.memory = backwards, edit, memory
        self.stream, self.counts = Stream(), collections.Counter()
        self.allocations, self.pinned = [], []  # kept, so that a late use is wrong and no crash
        self.ndarray, self.extras = DeviceArray, extras
        facts = {"MultiProcessorCount": multiprocessors, "SingleToDoublePrecisionPerfRatio": 64}
        facts["MaxSharedMemoryPerMultiprocessor"] = 228_000
        self.fft = types.SimpleNamespace(fft=self._transform)
        self.cuda = types.SimpleNamespace(
            Device=lambda number: types.SimpleNamespace(attributes=facts),
            Stream=Stream,
            Event=Event,
            compiler=types.SimpleNamespace(CompileException=CompileException),
            get_current_stream=lambda: self.stream,
            alloc_pinned_memory=self._pin,
            runtime=types.SimpleNamespace(getDeviceCount=lambda: 1, getDevice=lambda: 0),
        )

    def empty(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > self.memory:
            raise MemoryError(f"{size} bytes")
        self.counts["allocations"] += 1
        self.allocations.append(np.full(size + 2 * FENCE, POISON, np.uint8))
        memory = self.allocations[-1][FENCE : FENCE + size]
        array = DeviceArray(self, memory.view(dtype).reshape(shape))
        weakref.finalize(array, self.stream.queue.append, partial(memory.fill, POISON))
        return array

    def _pin(self, size):
        self.pinned.append(np.full(size, POISON, np.uint8))
        buffer = (ctypes.c_char * size).from_buffer(self.pinned[-1])
        weakref.finalize(buffer, self.pinned[-1].fill, POISON)
        return buffer

    def zeros(self, shape, dtype):
        return self.full(shape, 0, dtype)

    def full(self, shape, value, dtype):
        return self.asarray(np.full(shape, value, dtype))

    def _later(self, function, arrays, dtype=None):
        """What a NumPy function makes of the arrays, once the stream has come to it."""
        blank = function([np.zeros_like(each.values) for each in arrays])
        result = self.empty(blank.shape, dtype or blank.dtype)
        target, values = result.values, [each.values for each in arrays]
        self.stream.queue.append(lambda: np.copyto(target, function(values)))
        return result

    def concatenate(self, arrays, axis):
        return self._later(lambda values: np.concatenate(values, axis), arrays)

    def _transform(self, array):
        if not all("cufft" in extra for extra in self.extras):
            raise ImportError("libcufft.so: cannot open shared object file")

        def transform(values):
            with np.errstate(invalid="ignore"):
                return np.fft.fft(values[0])

        return self._later(transform, [array], array.dtype)

    def asarray(self, array, dtype=None):
        if isinstance(array, DeviceArray):
            return array if dtype in (None, array.dtype) else array.astype(dtype)
        result = self.empty(array.shape, dtype or array.dtype)
        result.values[...] = array
        self.counts["bytes placed"] += result.nbytes
        return result

    def from_dlpack(self, array):
        return DeviceArray(self, array.__dlpack__(self.stream), array)

    def broadcast_to(self, array, shape):
        return DeviceArray(self, np.broadcast_to(array.values, shape), array)

    def RawModule(self, code, options):
        limits = dict(re.findall(r"(WIDE|NARROW) = (\d+)", code))
        bounds = {
            name: int(limits[kind])
            for kind, name in re.findall(r"KERNEL\((\w+)\) (\w+)", code)
            if kind in limits
        }
        library = partial(build, self.edit(code))
        return types.SimpleNamespace(
            compile=library,
            get_function=lambda name: partial(self.launch, library(), name, bounds[name]),
        )

    def launch(self, library, name, most_threads, blocks, threads, arguments):
        (blocks,), (threads,), (packed,) = blocks, threads, arguments
        assert 0 < blocks < 2**31 and 0 < threads <= most_threads
        assert (packed.size, packed.nbytes) == (1, library.arguments_size())
        self.counts[name] += blocks * threads
        by_value, library.launch.restype = packed.tobytes(), ctypes.c_bool

        def run():
            whole = library.launch(
                getattr(library, name), blocks, threads, self.backwards, by_value
            )
            assert whole, f"only some threads of a block of {name} reached a barrier"
            for memory in self.allocations:
                fences = np.r_[memory[:FENCE], memory[-FENCE:]]
                assert (fences == POISON).all(), f"{name} wrote out of bounds"

        self.stream.queue.append(run)
