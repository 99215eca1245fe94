"""The sink for a simulation's truth."""

import json
from pathlib import Path

from renyiflow.blocks.sinks.files import FileSink
from renyiflow.events import from_line
from renyiflow.flowgraphs import Chunk
from renyiflow.storage.files import first_line

_KEYS = {"kind", "channel", "start", "stop", "signal", "snr_db", "cycles_per_sample"}


class TruthSink(FileSink):
    """Writes a `Scenario`'s truth as JSON Lines."""

    def append(self, chunk: Chunk) -> None:
        lines = (json.dumps(tag.value) + "\n" for tag in chunk.tags if tag.key == "truth")
        self.file.append("".join(lines).encode())

    def _kind_of(self, chunk: Chunk) -> str:
        return "truth"

    @staticmethod
    def _kind_in(path: Path) -> str | None:
        event = from_line(first_line(path))
        return "truth" if event and event.keys() <= _KEYS else None
