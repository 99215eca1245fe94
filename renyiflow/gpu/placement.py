"""Whether a stream runs on the GPU, and how its time is cut to fill the card.

The figures here are calculated from the compiled code and data sheets, not fitted to a card.
"""

import functools
from typing import Any, NamedTuple

from renyiflow.devices import (
    Device,
    as_cupy,
    explaining_failure,
    is_on_gpu,
    load_cupy,
    to_gpu,
    to_host,
)
from renyiflow.errors import DeviceError
from renyiflow.gpu import card, feeding
from renyiflow.numerics.samples import fits_float32
from renyiflow.numerics.threads import TILE_SAMPLES, get_threads

_TEAM_BYTES = 7000  # of shared memory with the defaults, which limits how many are resident
_MOST_LEADS = 8  # the lead is at most so many times the piece, so that scratch stays small
_TEAMS_PER_CORE = 13  # a team that has to wait for each of its own results is that much slower
_LAUNCH = 100e3  # nanoseconds of Python and launches in a call
_BUS = 12.0  # bytes a nanosecond, on PCIe 3
_STAGING = 1.5  # nanoseconds of a core to copy a sample to pinned memory, and a reading from it
_WORTH_ASKING = 1e6  # nanoseconds on the CPU, below which CuPy is not even imported


class Work(NamedTuple):
    """What a block does to each sample."""

    nanoseconds: float  # that it takes a CPU core
    lead: float = 0.0  # the samples that a piece of time must run over first
    needs_fft: bool = False
    excess: float = 1.0  # how many times as much the GPU does, if the CPU knows a shorter way


def piece_length(cupy: Any, channels: int, length: int, lead: float) -> int:
    """The samples of a channel that one team takes."""
    wanted = _resident_teams(_facts(cupy)) // channels
    piece = max(-(-length // max(wanted, 1)), lead / _MOST_LEADS)
    return int(piece) if piece + lead < 0.75 * length else length


def takes_gpu(device: Device, samples: Any, work: Work) -> bool:
    """Whether a stream that begins with these (channels, time) samples runs on the GPU."""
    if device != "auto":
        return device == "cuda"
    is_there, bus = is_on_gpu(samples), samples.nbytes / _BUS
    cores = min(
        get_threads(), max(len(samples), samples.shape[1] / max(4 * work.lead, TILE_SAMPLES))
    )
    on_cpu = samples.size * work.nanoseconds / cores + bus * is_there
    if on_cpu < _WORTH_ASKING and not is_there:
        return False
    try:
        cupy = load_cupy()
        crossing = 0 if is_there else max(bus, samples.size * _STAGING / get_threads())
        if _LAUNCH + max(_time_on_card(cupy, samples, work), crossing) > on_cpu:
            return False
        card.kernels(cupy, _probe)
        if work.needs_fft:
            with explaining_failure():
                cupy.fft.fft(cupy.zeros(2, "c8"))
    except DeviceError:
        return False
    return True


def placed(samples: Any, device: Device, work: Work) -> tuple[Any, Device]:
    """The samples where they should be worked on, and the device that the stream must keep to."""
    if takes_gpu(device, samples, work):
        return as_cupy(samples) if is_on_gpu(samples) else to_gpu(samples), "cuda"
    return to_host(samples), "cpu"


def _time_on_card(cupy: Any, samples: Any, work: Work) -> float:
    (channels, length), facts = samples.shape, _facts(cupy)
    batch = min(length, feeding.batch_length(samples))
    piece = piece_length(cupy, channels, batch, work.lead)
    serial = piece + work.lead if piece < batch else batch
    waves = max(channels * batch / piece / _resident_teams(facts), 1)
    if not fits_float32(samples.dtype):
        waves *= max(facts["SingleToDoublePrecisionPerfRatio"] / 4, 1)
    return float(work.nanoseconds * work.excess * _TEAMS_PER_CORE * serial * waves * length / batch)


def _resident_teams(facts: dict[str, int]) -> int:
    shared = max(facts["MaxSharedMemoryPerMultiprocessor"], 1 << 16)
    return facts["MultiProcessorCount"] * (shared // _TEAM_BYTES)


def _facts(cupy: Any) -> dict[str, int]:
    return _facts_of(cupy, cupy.cuda.runtime.getDevice())


@functools.cache
def _facts_of(cupy: Any, device: int) -> dict[str, int]:
    return dict(cupy.cuda.Device(device).attributes)


def _probe() -> str:
    """What every kernel is built on. If it does not compile for this card, none will."""
    return card.assemble(False, "", [])
