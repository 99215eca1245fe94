"""Cuts a signal's own band out of the samples around it."""

import math
from collections.abc import Sequence

import numpy as np

from renyiflow.blocks.processing.filters import FirFilter, FrequencyShift
from renyiflow.dsp.filtering import low_pass
from renyiflow.events import Event
from renyiflow.flowgraphs import Chunk
from renyiflow.flowgraphs.stream import Mark

_KEPT = 3.0  # times a signal's band, so that its keying keeps its edges
_OVERSAMPLING = 3  # of what is kept. Decoders time pulses and measure frequency by whole samples
_LEAST_RATE = (
    100e3  # Hz, likewise, for signals so narrow that their band says little of their edges
)
_MOST_NARROWING = 1024


def narrowing_for(event: Event, rate: float | None) -> tuple[int, int]:
    """By what factors the band is narrowed and the rate is lowered."""
    if not (rate and "band" in event and "power" in event):
        return 1, 1
    low, high = event["band"]
    narrowing = min(max(int(rate / (_KEPT * (high - low))), 1), _MOST_NARROWING)
    return narrowing, max(min(narrowing // _OVERSAMPLING, math.floor(rate / _LEAST_RATE)), 1)


def cut_out(parts: Sequence[Chunk], event: Event, row: int) -> list[Chunk]:
    """One row of consecutive chunks, centred on the event's frequency, filtered and decimated."""
    rate, stream = parts[0].rate, parts[0].stream
    assert rate
    narrowing, decimation = narrowing_for(event, rate)
    tuning = float(np.nan_to_num(parts[-1].ending().stream.tuning_of_rows(row + 1)[row]))
    offset = (event["frequency"] - tuning + rate / 2) % rate - rate / 2
    taps = low_pass(narrowing)
    blocks = FrequencyShift(-offset) | FirFilter(taps, decimation)
    own = stream.replace(names=None, tunings=None, floors=(), tuning=Mark(0, tuning))
    rows = (
        part.replace(
            samples=np.nan_to_num(part.samples[row], nan=0, posinf=0, neginf=0),
            tags=tuple(tag for tag in part.tags if tag.key != "frequency"),
            stream=own.replace(time=part.stream.time),
        )
        for part in parts
    )
    return [output for part in rows for output in blocks.work(part) if output.length]
