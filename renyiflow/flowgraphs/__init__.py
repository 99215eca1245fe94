"""Chunks, blocks and the ways to connect and run them."""

from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.clock import Clock
from renyiflow.flowgraphs.combine import Combine
from renyiflow.flowgraphs.conformance import check_block
from renyiflow.flowgraphs.decimation import Decimation
from renyiflow.flowgraphs.ends import Sink, Source
from renyiflow.flowgraphs.fan_in import Add, Stack
from renyiflow.flowgraphs.graph import Block, Flowgraph, Map, Tee
from renyiflow.flowgraphs.runner import Outcome
from renyiflow.flowgraphs.stream import Stream, Tag

__all__ = [
    "Add", "Block", "Chunk", "Clock", "Combine", "Decimation", "Flowgraph", "Map", "Outcome",
    "Sink", "Source", "Stack", "Stream", "Tag", "Tee", "check_block",
]  # fmt: skip
