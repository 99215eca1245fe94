"""The blocks that flowgraphs are made of."""

from renyiflow.blocks.array_sources import ArraySource, IterableSource
from renyiflow.blocks.csv_sink import CsvSink
from renyiflow.blocks.density import Density
from renyiflow.blocks.entropy import Entropy
from renyiflow.blocks.file_sinks import NpySink, SigMFSink
from renyiflow.blocks.file_source import FileSource
from renyiflow.blocks.head import Head
from renyiflow.blocks.memory_sinks import Callback, Collect
from renyiflow.blocks.plot_sink import PlotSink
from renyiflow.blocks.scaler import Scaler
from renyiflow.blocks.synthetic import Bursts, NoiseSource, ToneSource
from renyiflow.flowgraphs import Add, Map, Stack, Tee

__all__ = [
    "Add", "ArraySource", "Bursts", "Callback", "Collect", "CsvSink", "Density", "Entropy",
    "FileSource", "Head", "IterableSource", "Map", "NoiseSource", "NpySink", "PlotSink", "Scaler",
    "SigMFSink", "Stack", "Tee", "ToneSource",
]  # fmt: skip
