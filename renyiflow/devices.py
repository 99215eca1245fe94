"""Where arrays are, and where work should run."""

from typing import Any, Literal

import numpy as np

from renyiflow.errors import DeviceError, ParameterError

Device = Literal["cpu", "cuda", "auto"]

_CUDA_MEMORY = (2, 13)  # DLPack's numbers for device and managed memory
_LARGE = 1 << 20  # samples in a call, below which launches and copies outweigh the gain
_MANY = 256  # channels. The tracker is serial in time, so with fewer the CPU is ahead

# glibc gives freed memory back at once, and pages it in again for the next temporary, until it has
# seen a larger block freed. This one is never touched. It halves the time of some array code.
np.empty(16 << 20, np.uint8)


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return False
    return array.__dlpack_device__()[0] in _CUDA_MEMORY


def as_cupy(array: Any) -> Any:
    """Any array on a GPU as CuPy's, without a copy."""
    from renyiflow.gpu.card import load_cupy

    return load_cupy().from_dlpack(array)


def namespace(array: Any) -> Any:
    """NumPy or CuPy, whichever the array belongs to."""
    if not is_on_gpu(array):
        return np
    from renyiflow.gpu.card import load_cupy

    return load_cupy()


def to_gpu(array: Any) -> Any:
    from renyiflow.gpu.card import explaining_memory, load_cupy

    with explaining_memory():
        return load_cupy().asarray(array)


def to_host(array: Any) -> Any:
    return as_cupy(array).get() if is_on_gpu(array) else array


def require_device(device: Device) -> Device:
    if device not in ("cpu", "cuda", "auto"):
        raise ParameterError(f"device is cpu, cuda or auto, not {device!r}")
    if device == "cuda":
        from renyiflow.gpu.card import load_cupy

        load_cupy()
    return device


def takes_gpu(device: Device, samples: Any, is_serial: bool) -> bool:
    """Whether a stream that begins with these (channels, time) samples runs on the GPU."""
    if device != "auto":
        return device == "cuda"
    if is_on_gpu(samples):
        return True
    if samples.size < _LARGE or (is_serial and len(samples) < _MANY):
        return False
    from renyiflow.gpu import card

    try:
        card.kernels(card.load_cupy(), 2 if samples.dtype.kind == "c" else 1, is_wide=False)
    except DeviceError:
        return False
    return True


def placed(samples: Any, device: Device) -> tuple[Any, Device]:
    """The samples where they should be worked on, and the device that the stream must keep to."""
    if takes_gpu(device, samples, is_serial=False):
        return as_cupy(samples) if is_on_gpu(samples) else to_gpu(samples), "cuda"
    return to_host(samples), "cpu"
