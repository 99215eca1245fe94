"""Tells a receiver's own faint lines and humps from signals.

They are there from the start, or come and go as a strong signal moves the receiver's gain.
"""

from renyiflow.detection.band.measurement import Signal
from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.tracks import Track

FAINT = 6.0  # dB over the floor, for a line. For a hump it is half that
_UNSTEADY = 18.0  # dB, for a line that a strong signal is seen to disturb
_WIDEST_LINE = 24  # bins
_DOUBT = 4  # times the wait for an onset, after which a strong signal explains nothing


def is_spur(track: Track, signal: Signal, plan: Plan, now: int) -> bool:
    if track.key:
        return False
    is_line = (signal.high - signal.low) * plan.bins < _WIDEST_LINE
    is_lasting = track.stop - track.start >= plan.onset
    is_slow = 2 * plan.pause < track.length < _DOUBT * plan.onset / plan.hop
    if track.opens_the_stream and (is_line or track.is_overshadowed or is_lasting):
        is_disturbed = track.drowned >= 0 and track.last < now
    elif track.is_overshadowed and is_slow:
        is_disturbed = track.is_clipped or track.following > 0
    else:
        return False
    return signal.snr < (FAINT / 2 if not is_line else _UNSTEADY if is_disturbed else FAINT)
