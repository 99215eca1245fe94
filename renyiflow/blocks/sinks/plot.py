"""The plot sink."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.errors import ParameterError
from renyiflow.events import Event
from renyiflow.flowgraphs import Chunk, Clock, Sink
from renyiflow.numerics.samples import Array
from renyiflow.state import State
from renyiflow.storage.files import holds_data
from renyiflow.storage.output import OutputFile, write_result
from renyiflow.viewer.overview import Overview

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIGNATURE = "drawn by renyiflow"
_SIGNED: dict[str, dict[str, Any]] = {  # how each format is made to carry it
    ".png": {"metadata": {"Software": _SIGNATURE}},
    **{suffix: {"metadata": {"Creator": _SIGNATURE}} for suffix in (".svg", ".pdf")},
    **{suffix: {"pil_kwargs": {"comment": _SIGNATURE}} for suffix in (".jpg", ".jpeg")},
}
_LARGEST = 1 << 26  # bytes, which none of our pictures reaches
_MOST_LINES, _MOST_EVENTS = 8, 2000
_MOST_NAMES, _LONGEST_NAME = 32, 24  # channels on a heat map, and characters
_QUANTITIES = {
    "entropy": "Quadratic Rényi entropy (nats)",
    "divergence": "Divergence (nats)",
    "information": "Mutual information (nats)",
}
_SIGNAL_COLOUR, _FAULT_COLOUR = "#ff2d55", "#ff9500"


class PlotSink(Sink):
    """Draws the stream when it ends, in memory that does not grow with its length.

    Up to eight channels are lines, each the mean of a column of samples within a band for their
    range. More are a heat map. I/Q is drawn as its magnitude. `levels` makes it a heat map
    whose channels stand at those evenly spaced values, as the points of a `Density` do. Channels
    from a channeliser stand at their frequencies. Events are marked, up to the latest 2,000.
    A picture that renyiflow did not draw is refused, unless `force` is set.
    """

    state_fields: ClassVar = {
        "overview": "overview", "first": "_first", "events": "_events", "clock": "_clock",
        "has_retuned": "_has_retuned", "file": "_name",
    }  # fmt: skip

    def __init__(
        self,
        path: str | os.PathLike[str],
        title: str = "",
        *,
        levels: ArrayLike | None = None,
        force: bool = False,
    ) -> None:
        self._levels = None if levels is None else np.ravel(levels).real
        self._path, self._title = Path(path), title
        if self._path.suffix.lower() not in _SIGNED:
            raise ParameterError(f"cannot draw {path}: its name must end in {', '.join(_SIGNED)}")
        self.overview = Overview()
        self._first: Chunk | None = None
        self._file, self._name = OutputFile(path, force, _kind_in), self._path.name
        self._is_drawn = self._is_in_hertz = False
        self._events: list[Event] = []
        self._clock, self._has_retuned = Clock(), False

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.events:
            ended = (event for event in chunk.events if event["kind"] != "onset")
            self._events = [*self._events, *ended][-_MOST_EVENTS:]
        for part in chunk.split(["frequency"]):
            self._has_retuned |= self._clock.follow(part)
        return super().work(chunk)

    def write(self, chunk: Chunk) -> None:
        values = chunk.on_host()
        values = np.abs(values) if values.dtype.kind == "c" else values
        is_drawn = np.isfinite(values)
        self._first = self._first or chunk.part(0, 0).ending()
        values = values if is_drawn.all() else np.where(is_drawn, values, np.nan)
        self.overview.add(chunk.start - self._first.start, values)

    def open(self) -> None:
        self._file.check()

    def drain(self) -> Iterator[Chunk]:
        if self._first or not holds_data(self._path):
            self._save()
        yield from ()

    def close(self) -> None:
        """After an error, part of a picture replaces nothing that could be drawn again."""
        is_wanted = self._first and (self._first.stream.is_live or not holds_data(self._path))
        if is_wanted and not self._is_drawn:
            self._save()

    def _save(self) -> None:
        from matplotlib.figure import Figure  # slow to load

        figure = Figure(figsize=(10, 4), dpi=120)
        axes = figure.add_axes((0.08, 0.13, 0.86, 0.78))
        axes.set_title(self._title, parse_math=False)
        if self._first:
            self._draw(axes, self._first)
        suffix, picture = self._path.suffix.lower(), io.BytesIO()
        figure.savefig(picture, format=suffix[1:], **_SIGNED[suffix])
        self._is_drawn, is_live = True, bool(self._first and self._first.stream.is_live)
        write_result(self._file, "plot", picture.getvalue(), is_live)

    def _draw(self, axes: "Axes", first: Chunk) -> None:
        view = self.overview
        columns = -(-view.length // view.width)
        unit = 1 / first.rate if first.rate else first.decimation
        edges = first.start - first.delay / first.decimation + np.arange(columns + 1) * view.width
        edges *= unit
        label = _QUANTITIES.get(first.quantity, first.quantity)
        axes.set_xlabel("Time (s)" if first.rate else "Sample")
        means = view.means[:, :columns]
        if view.channels > _MOST_LINES or self._levels is not None:
            levels, name = self._channel_axis(first)
            half = (levels[-1] - levels[0]) / max(len(levels) - 1, 1) / 2 or 0.5
            extent = (edges[0], edges[-1], levels[0] - half, levels[-1] + half)
            drawn = means[~np.isnan(means)]
            low, high = np.percentile(drawn, [1, 99.8]) if drawn.size else (0, 1)
            image = axes.imshow(
                means, aspect="auto", origin="lower", extent=extent, clim=(low, high)
            )
            axes.figure.colorbar(image, fraction=0.06, pad=0.02).set_label(label, parse_math=False)
            axes.set_ylabel(name)
            axes.ticklabel_format(axis="y", useOffset=False)
            if name == "Channel" and first.stream.names and first.channels <= _MOST_NAMES:
                axes.set_yticks(levels, _labels(first), parse_math=False, fontsize=6)
                axes.set_ylabel("")
            self._mark(axes, unit / first.decimation, levels, half)
            return
        times = (edges[:-1] + edges[1:] + unit) / 2
        for channel, mean in enumerate(means):
            low, high = view.lows[channel, :columns], view.highs[channel, :columns]
            axes.fill_between(times, low, high, color=f"C{channel}", alpha=0.25, linewidth=0)
            marker = "." if columns < 50 else ""
            axes.plot(times, mean, f"C{channel}{marker}-", linewidth=1)
        axes.set_xlim(edges[0], edges[-1] + unit / 2)
        axes.set_ylim(axes.get_ylim())
        axes.set_ylabel(label, parse_math=False)
        axes.grid(alpha=0.3)
        self._mark(axes, unit / first.decimation)
        if view.channels > 1:
            for text in axes.legend(axes.lines, _labels(first), loc="upper right").texts:
                text.set_parse_math(False)

    def _channel_axis(self, first: Chunk) -> tuple[Array, str]:
        if self._levels is not None:
            return self._levels, "Value"
        if first.centres is None or not first.rate or (np.diff(first.centres) <= 0).any():
            return np.arange(first.channels), "Channel"
        # After a retune no one frequency fits a channel, so they are counted from the centre.
        known = None if self._has_retuned else self._clock.tuning
        self._is_in_hertz = not self._has_retuned  # and so in those of the events
        tunings = first.stream.replace(tuning=known).tuning_of_rows(first.channels)
        megahertz = (np.nan_to_num(tunings) + first.centres * first.rate * first.decimation) / 1e6
        return megahertz, "Frequency (MHz)" if known else "From the centre (MHz)"

    def _mark(
        self, axes: "Axes", unit: float, levels: Array | None = None, half: float = 0
    ) -> None:
        """Signals are boxes on a heat map, or bands behind lines. Faults are bars at the top."""
        for is_signal, colour in (True, _SIGNAL_COLOUR), (False, _FAULT_COLOUR):
            events = [event for event in self._events if (event["kind"] == "signal") == is_signal]
            if not events:
                continue
            start, stop = unit * np.transpose([(event["start"], event["stop"]) for event in events])
            style: dict[str, Any] = {"align": "edge", "edgecolor": colour, "linewidth": 1.2}
            if is_signal and levels is not None:
                bands = [event.get("channels", [event["channel"] or 0] * 2) for event in events]
                low, high = levels[np.minimum(np.transpose(bands), len(levels) - 1)]
                low, high = low - half, high + half
                if self._is_in_hertz:
                    measured = [
                        event.get("band", edges)
                        for event, *edges in zip(events, low * 1e6, high * 1e6, strict=True)
                    ]
                    low, high = np.transpose(measured) / 1e6
                bottom, height, style["fill"] = low, high - low, False
            else:
                bottom, height = (0, 1) if is_signal else (0.975, 0.025)
                style |= {"color": colour, "transform": axes.get_xaxis_transform()}
                style["alpha"] = 0.2 if is_signal else 1
            axes.autoscale(False)
            name = "Signal" if is_signal else "Fault"
            bars: Any = axes.bar(start, height, stop - start, bottom, **style)
            corner: Any = "upper left" if is_signal else "upper right"
            axes.figure.legend([bars], [name], loc=corner, frameon=False, borderpad=0.1)

    def writes(self) -> list[Path]:
        return [self._path]

    def parameters(self) -> dict[str, Any]:
        return {}

    def restore(self, state: State) -> None:
        super().restore(state)
        # The picture of the part before is this run's own.
        self._file.force |= bool(self._first) and self._name in (None, self._path.name)
        self._name = self._path.name


def _kind_in(path: Path) -> str | None:
    with path.open("rb") as file:
        return "plot" if _SIGNATURE.encode() in file.read(_LARGEST) else None


def _labels(first: Chunk) -> list[str]:
    names = first.stream.names or [""] * first.channels
    return [name[:_LONGEST_NAME] or f"Channel {row}" for row, name in enumerate(names)]
