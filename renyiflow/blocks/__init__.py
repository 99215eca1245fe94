"""The blocks that flowgraphs are made of."""

import importlib
from typing import TYPE_CHECKING, Any

from renyiflow.blocks.adaptive import AdaptiveFilter
from renyiflow.blocks.array_sources import ArraySource, IterableSource
from renyiflow.blocks.csv_sink import CsvSink
from renyiflow.blocks.density import Density
from renyiflow.blocks.entropy import Entropy, JointEntropy
from renyiflow.blocks.file_sinks import NpySink, RawSink, SigMFSink
from renyiflow.blocks.file_source import FileSource
from renyiflow.blocks.filters import Channeliser, FirFilter, FrequencyShift
from renyiflow.blocks.head import Head
from renyiflow.blocks.memory_sinks import Callback, Collect
from renyiflow.blocks.monitoring.annotations import AnnotationSink
from renyiflow.blocks.monitoring.clips import Clips
from renyiflow.blocks.monitoring.detector import Detector
from renyiflow.blocks.monitoring.event_sinks import EventSink
from renyiflow.blocks.monitoring.health import Health
from renyiflow.blocks.monitoring.monitor import Monitor
from renyiflow.blocks.monitoring.statistics import Statistics
from renyiflow.blocks.monitoring.timestamp import Timestamp
from renyiflow.blocks.network.rtl_tcp import RtlTcpSource
from renyiflow.blocks.plot_sink import PlotSink
from renyiflow.blocks.scaler import Scaler
from renyiflow.blocks.scenarios import Scenario, TruthSink
from renyiflow.blocks.synthetic import Bursts, NoiseSource, ToneSource
from renyiflow.blocks.throttle import Throttle
from renyiflow.flowgraphs import Add, Map, Stack, Tee

if TYPE_CHECKING:
    from renyiflow.blocks.monitoring.web import WebView
    from renyiflow.blocks.network.srsran import SrsranRelay
    from renyiflow.blocks.network.zmq_events import ZmqEventSink
    from renyiflow.blocks.network.zmq_messages import ZmqMessageSink, ZmqMessageSource
    from renyiflow.blocks.network.zmq_sink import ZmqSink
    from renyiflow.blocks.network.zmq_source import ZmqSource

# These load on first use, so that the rest neither wait for pyzmq and aiohttp nor need them.
_LATE = {
    "SrsranRelay": "network.srsran",
    "WebView": "monitoring.web",
    "ZmqEventSink": "network.zmq_events",
    "ZmqMessageSink": "network.zmq_messages",
    "ZmqMessageSource": "network.zmq_messages",
    "ZmqSink": "network.zmq_sink",
    "ZmqSource": "network.zmq_source",
}
__all__ = [
    "AdaptiveFilter", "Add", "AnnotationSink", "ArraySource", "Bursts", "Callback", "Channeliser",
    "Clips", "Collect", "CsvSink", "Density", "Detector", "Entropy", "EventSink", "FileSource",
    "FirFilter", "FrequencyShift", "Head", "Health", "IterableSource", "JointEntropy", "Map",
    "Monitor", "NoiseSource", "NpySink", "PlotSink", "RawSink", "RtlTcpSource", "Scaler",
    "Scenario", "SigMFSink", "SrsranRelay", "Stack", "Statistics", "Tee", "Throttle", "Timestamp",
    "ToneSource", "TruthSink", "WebView", "ZmqEventSink", "ZmqMessageSink", "ZmqMessageSource",
    "ZmqSink", "ZmqSource",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LATE[name]}"), name)
