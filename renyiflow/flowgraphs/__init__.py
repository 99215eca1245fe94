"""Chunks, blocks and the ways to connect and run them."""

from renyiflow.flowgraphs.block import Block, Sink, Source
from renyiflow.flowgraphs.branching import Add, Stack, Tee
from renyiflow.flowgraphs.chunk import Chunk, Tag
from renyiflow.flowgraphs.conformance import check_block
from renyiflow.flowgraphs.functions import Map
from renyiflow.flowgraphs.graph import Flowgraph
from renyiflow.flowgraphs.runner import Outcome

__all__ = [
    "Add", "Block", "Chunk", "Flowgraph", "Map", "Outcome", "Sink", "Source", "Stack", "Tag", "Tee",
    "check_block",
]  # fmt: skip
