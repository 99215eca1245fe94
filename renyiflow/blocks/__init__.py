"""The blocks that flowgraphs are made of."""

import importlib
from typing import TYPE_CHECKING, Any

from renyiflow.blocks.monitor.band_search import BandSearch
from renyiflow.blocks.monitor.change_search import ChangeSearch
from renyiflow.blocks.monitor.clips import Clips
from renyiflow.blocks.monitor.detector import Detector
from renyiflow.blocks.monitor.gate import Gate
from renyiflow.blocks.monitor.health import Health
from renyiflow.blocks.monitor.monitor import Monitor
from renyiflow.blocks.monitor.statistics import Statistics
from renyiflow.blocks.network.rtl_tcp import RtlTcpSource
from renyiflow.blocks.network.soapy import SoapySource
from renyiflow.blocks.processing.adaptive import AdaptiveFilter
from renyiflow.blocks.processing.density import Density
from renyiflow.blocks.processing.divergence import Divergence, MutualInformation
from renyiflow.blocks.processing.entropy import Entropy, JointEntropy
from renyiflow.blocks.processing.filters import Channeliser, FirFilter, FrequencyShift
from renyiflow.blocks.processing.fm_demodulator import FmDemodulator
from renyiflow.blocks.processing.head import Head
from renyiflow.blocks.processing.iir_filter import IirFilter
from renyiflow.blocks.processing.resample import Resample
from renyiflow.blocks.processing.scaler import Scaler
from renyiflow.blocks.processing.select import Select
from renyiflow.blocks.processing.throttle import Throttle
from renyiflow.blocks.processing.timestamp import Timestamp
from renyiflow.blocks.sinks.annotations import AnnotationSink
from renyiflow.blocks.sinks.csv import CsvSink
from renyiflow.blocks.sinks.events import EventSink
from renyiflow.blocks.sinks.files import NpySink, RawSink, SigMFSink
from renyiflow.blocks.sinks.memory import Callback, Collect
from renyiflow.blocks.sinks.plot import PlotSink
from renyiflow.blocks.sinks.truth import TruthSink
from renyiflow.blocks.sinks.wav import WavSink
from renyiflow.blocks.sources.arrays import ArraySource, IterableSource
from renyiflow.blocks.sources.files import FileSource
from renyiflow.blocks.sources.scenarios import Scenario
from renyiflow.blocks.sources.synthetic import Bursts, NoiseSource, ToneSource
from renyiflow.flowgraphs import Add, Combine, Map, Stack, Tee
from renyiflow.suggestions import unknown_name

if TYPE_CHECKING:
    from renyiflow.blocks.network.srsran import SrsranRelay
    from renyiflow.blocks.network.zmq_events import ZmqEventSink
    from renyiflow.blocks.network.zmq_messages import ZmqMessageSink, ZmqMessageSource
    from renyiflow.blocks.network.zmq_sink import ZmqSink
    from renyiflow.blocks.network.zmq_source import ZmqSource
    from renyiflow.viewer.server import WebView

# These load on first use, so that the rest neither wait for pyzmq and aiohttp nor need them.
_LATE = {
    "SrsranRelay": "blocks.network.srsran",
    "WebView": "viewer.server",
    "ZmqEventSink": "blocks.network.zmq_events",
    "ZmqMessageSink": "blocks.network.zmq_messages",
    "ZmqMessageSource": "blocks.network.zmq_messages",
    "ZmqSink": "blocks.network.zmq_sink",
    "ZmqSource": "blocks.network.zmq_source",
}
__all__ = [
    "AdaptiveFilter", "Add", "AnnotationSink", "ArraySource", "BandSearch", "Bursts", "Callback",
    "ChangeSearch", "Channeliser", "Clips", "Collect", "Combine", "CsvSink", "Density", "Detector",
    "Divergence", "Entropy", "EventSink", "FileSource", "FirFilter", "FmDemodulator",
    "FrequencyShift", "Gate", "Head", "Health", "IirFilter", "IterableSource", "JointEntropy",
    "Map", "Monitor", "MutualInformation", "NoiseSource", "NpySink", "PlotSink", "RawSink",
    "Resample", "RtlTcpSource", "Scaler", "Scenario", "Select", "SigMFSink", "SoapySource",
    "SrsranRelay", "Stack", "Statistics", "Tee", "Throttle", "Timestamp", "ToneSource", "TruthSink",
    "WavSink", "WebView", "ZmqEventSink", "ZmqMessageSink", "ZmqMessageSource", "ZmqSink",
    "ZmqSource",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise unknown_name(__name__, name)
    return getattr(importlib.import_module(f"renyiflow.{_LATE[name]}"), name)
