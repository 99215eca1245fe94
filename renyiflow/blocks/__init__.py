"""The blocks that flowgraphs are made of."""

import importlib
from typing import TYPE_CHECKING, Any

from renyiflow.blocks.array_sources import ArraySource, IterableSource
from renyiflow.blocks.csv_sink import CsvSink
from renyiflow.blocks.density import Density
from renyiflow.blocks.entropy import Entropy
from renyiflow.blocks.file_sinks import NpySink, RawSink, SigMFSink
from renyiflow.blocks.file_source import FileSource
from renyiflow.blocks.head import Head
from renyiflow.blocks.memory_sinks import Callback, Collect
from renyiflow.blocks.network.rtl_tcp import RtlTcpSource
from renyiflow.blocks.plot_sink import PlotSink
from renyiflow.blocks.scaler import Scaler
from renyiflow.blocks.scenarios import Scenario, TruthSink
from renyiflow.blocks.synthetic import Bursts, NoiseSource, ToneSource
from renyiflow.blocks.throttle import Throttle
from renyiflow.flowgraphs import Add, Map, Stack, Tee

if TYPE_CHECKING:
    from renyiflow.blocks.network.srsran import SrsranRelay
    from renyiflow.blocks.network.zmq_messages import ZmqMessageSink, ZmqMessageSource
    from renyiflow.blocks.network.zmq_sink import ZmqSink
    from renyiflow.blocks.network.zmq_source import ZmqSource

# These load on first use, so that the rest work where pyzmq is missing.
_NEED_ZMQ = {
    "SrsranRelay": "srsran",
    "ZmqMessageSink": "zmq_messages",
    "ZmqMessageSource": "zmq_messages",
    "ZmqSink": "zmq_sink",
    "ZmqSource": "zmq_source",
}
__all__ = [
    "Add", "ArraySource", "Bursts", "Callback", "Collect", "CsvSink", "Density", "Entropy",
    "FileSource", "Head", "IterableSource", "Map", "NoiseSource", "NpySink", "PlotSink", "RawSink",
    "RtlTcpSource", "Scaler", "Scenario", "SigMFSink", "SrsranRelay", "Stack", "Tee", "Throttle",
    "ToneSource", "TruthSink", "ZmqMessageSink", "ZmqMessageSource", "ZmqSink", "ZmqSource",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _NEED_ZMQ:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.network.{_NEED_ZMQ[name]}"), name)
