"""Whether a stream runs on the GPU."""

from typing import Any

from renyiflow.devices import Device, as_cupy, is_on_gpu, load_cupy, to_gpu, to_host
from renyiflow.errors import DeviceError

_LARGE = 1 << 20  # samples in a call, below which launches and copies outweigh the gain
FEWEST_SERIAL = 256  # channels. A tracker is serial in time, so with fewer the CPU is ahead


def takes_gpu(device: Device, samples: Any, fewest_channels: float = 1) -> bool:
    """Whether a stream that begins with these (channels, time) samples runs on the GPU."""
    if device != "auto":
        return device == "cuda"
    if is_on_gpu(samples):
        return True
    if samples.size < _LARGE or len(samples) < fewest_channels:
        return False
    from renyiflow.gpu import card

    try:
        card.kernels(load_cupy(), 2 if samples.dtype.kind == "c" else 1, is_wide=False)
    except DeviceError:
        return False
    return True


def placed(samples: Any, device: Device) -> tuple[Any, Device]:
    """The samples where they should be worked on, and the device that the stream must keep to."""
    if takes_gpu(device, samples):
        return as_cupy(samples) if is_on_gpu(samples) else to_gpu(samples), "cuda"
    return to_host(samples), "cpu"
