"""From samples to what was found in them: signals in a band, changes on a channel, and faults."""

from renyiflow.detection.band.measurement import Signal as Signal
from renyiflow.detection.band.whole import find_signals as find_signals
