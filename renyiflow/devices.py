"""Where arrays are, and how they move between the host and a GPU."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from renyiflow.errors import DeviceError, ParameterError

Device = Literal["cpu", "cuda", "auto"]

_CUDA_MEMORY = (2, 13)  # DLPack's numbers for device and managed memory
INSTALL = "pip install 'renyiflow[cuda12]', or [cuda13] for a driver of CUDA 13"

# glibc gives freed memory back at once, and pages it in again for the next temporary, until it has
# seen a larger block freed. This one is never touched. It halves the time of some array code.
np.empty(16 << 20, np.uint8)


def load_cupy() -> Any:
    """CuPy, once it is known to have a card."""
    try:
        import cupy
    except ImportError:
        raise DeviceError(f"device cuda needs CuPy: {INSTALL}") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(
            f"device cuda needs an NVIDIA GPU and a driver as new as CuPy's CUDA: {error}"
        ) from None
    return cupy


@contextlib.contextmanager
def explaining_failure() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DeviceError(
            f"the GPU is out of memory: use fewer channels, or a shorter chunk or window ({error})"
        ) from None
    except ImportError as error:  # CuPy loads cuFFT and its like when they are first used
        raise DeviceError(f"CuPy cannot load a CUDA library: {INSTALL} ({error})") from None


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return False
    return array.__dlpack_device__()[0] in _CUDA_MEMORY


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_on_gpu(value)


def as_cupy(array: Any) -> Any:
    """Any array on a GPU as CuPy's, without a copy.

    Another library knows nothing of the work that is queued here, and could reuse the memory under
    it. So its array is held, and when the last view of it goes, that work is waited for.
    """
    cupy = load_cupy()
    if isinstance(array, cupy.ndarray):
        return array
    borrowed, stream = cupy.from_dlpack(array), cupy.cuda.get_current_stream()
    weakref.finalize(borrowed, lambda _: stream.synchronize(), array).atexit = False
    return borrowed


def namespace(array: Any) -> Any:
    """NumPy or CuPy, whichever the array belongs to."""
    if not is_on_gpu(array):
        return np
    return load_cupy()


def to_gpu(array: Any) -> Any:
    with explaining_failure():
        return load_cupy().asarray(array)


def to_host(array: Any) -> Any:
    return as_cupy(array).get() if is_on_gpu(array) else array


def require_device(device: Device) -> Device:
    if device not in ("cpu", "cuda", "auto"):
        raise ParameterError(f"device is cpu, cuda or auto, not {device!r}")
    if device == "cuda":
        load_cupy()
    return device
