"""The monitor as it runs, in a terminal."""

import contextlib
import threading
from collections.abc import Iterator

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from renyiflow.cli.messages import counted, printable
from renyiflow.events import Event, as_lines
from renyiflow.flowgraphs import Chunk
from renyiflow.viewer.history import History, shades

# No reading, and then from purple to yellow, among a terminal's 256 colours.
_COLOURS = [f"color({number})" for number in (16, 53, 54, 60, 24, 30, 36, 71, 113, 148, 226)]
_BARS = " ▁▂▃▄▅▆▇█"
_LINES, _EVENTS = 8, 6
_REST = 0.25  # seconds between pictures


def where(event: Event) -> str:
    return f"{event['frequency'] / 1e6:,.4f} MHz" if "frequency" in event else ""


def cause(event: Event) -> str:
    if "snr" in event:
        return f"SNR {event['snr']:.1f} dB"
    if "trigger" not in event:
        return counted(count, "sample") if (count := event["samples"]) else ""
    unit = " dB" if event["trigger"] == "level" else ""
    return f"{event['trigger']} {event['change']:+.2f}{unit}"


class LiveView(History):
    """Draws on standard error from its own thread. With `prints`, events scroll by above it."""

    def __init__(self, total: int | None, prints: bool) -> None:
        super().__init__()
        self._total, self._prints = total, prints
        self._unprinted: list[Event] = []
        self._live = Live(
            console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._is_over = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self._unprinted += chunk.events * self._prints
        return super().work(chunk)

    def open(self) -> None:
        self._painter.start()

    def close(self) -> None:
        self._is_over.set()
        self._painter.join()
        with contextlib.suppress(OSError):  # the terminal may have been closed
            self._live.stop()
            self._print()

    def _print(self) -> None:
        if count := len(self._unprinted):
            self._live.console.out(
                as_lines(self._unprinted[:count]).decode(), end="", highlight=False
            )
            del self._unprinted[:count]

    def _paint(self) -> None:
        with contextlib.suppress(OSError):
            while not self._is_over.wait(_REST):
                self._print()
                if self.channels:
                    self._live.start()
                    self._live.update(self.picture(self._live.console.width), refresh=True)

    def picture(self, width: int) -> RenderableType:
        done = f" ({min(self.position / self._total, 1):.0%})" if self._total else ""
        counts = ", ".join(f"{count:,} {kind}" for kind, count in dict(self.counts).items())
        table = Table("Start", "Samples", "Kind", "Channel", "Frequency", "Cause", box=None)
        for event in list(self.events)[-_EVENTS:]:
            start = f"{event['seconds']:.3f} s" if "seconds" in event else f"{event['start']:,}"
            length, channel = event["stop"] - event["start"], event["channel"]
            cells = start, f"{length:,}", event["kind"], "all" if channel is None else str(channel)
            table.add_row(
                *cells, where(event), Text(printable(event.get("summary") or cause(event)))
            )
        drawing = self._track(width) if self.channels == 1 else self._waterfall(width)
        return Group(Text(f"{self.position:,} samples{done}; {counts}", "bold"), drawing, table)

    def _track(self, width: int) -> Text:
        levels, low, high = shades(self.waterfall(1, width)[::-1, 0], len(_BARS) - 1)
        bars = "".join(_BARS[level] for level in levels)
        return Text(f"{bars}\nEntropy over time, {low:.1f} to {high:.1f} nats")

    def _waterfall(self, width: int) -> Text:
        means = self.waterfall(width, 2 * _LINES)
        levels, low, high = shades(means, len(_COLOURS) - 1)
        levels = np.pad(levels, [(0, 2 * _LINES - len(levels)), (0, 0)])
        text, cell = Text(), "▀" * (width // levels.shape[1])
        for uppers, lowers in zip(levels[::2], levels[1::2], strict=True):
            for upper, lower in zip(uppers, lowers, strict=True):
                text.append(cell, f"{_COLOURS[upper]} on {_COLOURS[lower]}")
            text.append("\n")
        return text.append(
            f"Entropy of channels 0 to {self.channels - 1}, {low:.1f} to {high:.1f} nats"
        )
