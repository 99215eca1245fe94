"""The flowgraph behind `renyiflow monitor` and `renyiflow view`, and its summary."""

import collections
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from renyiflow import blocks
from renyiflow.blocks.monitor.monitor import SHORT_BURSTS, shortfall
from renyiflow.blocks.sinks.clip_folder import DEFAULT_LIMIT
from renyiflow.cli import running, streams
from renyiflow.cli.messages import counted, say
from renyiflow.cli.options import Detection, Outputs, Streams
from renyiflow.errors import ParameterError
from renyiflow.events import count_kinds, from_line
from renyiflow.flowgraphs import Block, Chunk, Source
from renyiflow.formats import sigmf
from renyiflow.storage.output import STANDARD_OUTPUT

if TYPE_CHECKING:
    from renyiflow.viewer.journal import Journal
    from renyiflow.viewer.server import WebView


class _Census(Block):
    state_fields: ClassVar = {"kinds": "kinds", "frames": "frames"}

    def __init__(self) -> None:
        self.kinds: dict[str, int] = {}
        self.frames, self.is_searched = 0, False

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        count_kinds(chunk.events, self.kinds)
        self.frames += chunk.length
        self.is_searched |= chunk.stream.is_searched
        yield chunk


class _Linger(Block):
    """Keeps the page up after a recording has ended, for as long as someone is there."""

    is_view = True

    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        yield chunk

    def drain(self) -> Iterator[Chunk]:
        if self._is_wanted and not self.stopping.is_set():
            say("the input has ended; the page stays up until Ctrl-C")
            while not self.stopping.is_set():
                time.sleep(0.1)
        yield from ()


class _Recall(Block):
    """Gives the page of a resumed run the events, or at least the counts, from before."""

    is_view = True

    def __init__(self, journal: "Journal", logs: list[Path], census: _Census) -> None:
        self._journal, self._logs, self._census = journal, logs, census

    def open(self) -> None:
        for log in filter(Path.is_file, self._logs[:1]):
            with log.open("rb") as lines:
                events = filter(None, map(from_line, lines))
                self._journal.recall(each for each in events if "unfinished" not in each)
        # The log may have been rotated.
        for kind, count in self._census.kinds.items():
            self._journal.counts[kind] = max(count, self._journal.counts.get(kind, 0))

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        yield chunk


def _page_for(sources: list[Source], listen: str | None, title: str, options: Streams) -> "WebView":
    from renyiflow.viewer.server import LISTEN, WebView

    source = sources[0]
    is_whole = len(sources) == 1 and not (options.columns or options.samples or source.is_live)
    recording = source.recording if is_whole and isinstance(source, blocks.FileSource) else None
    return WebView(listen or LISTEN, title, recording)


def view(name: str, detection: Detection, listen: str | None, options: Streams) -> None:
    sources, options = streams.sources_for([name], options)
    if sources[0].is_live:
        raise ParameterError(f"view is for recordings: for {name}, use monitor --web")
    monitor = blocks.Monitor(**settings_for(detection))
    page = _page_for(sources, listen, streams.title_for([name]), options)
    running.run(
        sources,
        options,
        [page.tap, monitor, page, _Linger(True)],
        introduce=streams.describe,
        summarise=lambda _: None,
        shows_progress=False,
    )


def describe_kinds(kinds: dict[str, int]) -> str:
    counts = ", ".join(
        f"{count:,} {kind}" for kind, count in collections.Counter(kinds).most_common()
    )
    return counted(sum(kinds.values()), "event") + (f" ({counts})" if counts else "")


def settings_for(detection: Detection) -> dict[str, Any]:
    """The keywords of `Monitor`."""
    given = {name: value for name, value in vars(detection).items() if value is not None}
    return (SHORT_BURSTS if given.pop("short_bursts") else {}) | given


def _event_sink(name: str, source: Source, options: Streams, is_live: bool) -> Block:
    if streams.is_address(name):
        if options.messages not in (None, "dict"):
            raise ParameterError("events are sent as JSON or, with --messages dict, as PMTs")
        link = streams.link_for(options, is_live)
        return blocks.ZmqEventSink(name, pmt=bool(options.messages), key=options.out_key, **link)
    if Path(name).suffix.lower() == sigmf.META:
        return blocks.AnnotationSink(name, source, force=options.force)  # type: ignore[arg-type]
    return blocks.EventSink(name, force=options.force)


def watch(inputs: list[str], detection: Detection, outputs: Outputs, options: Streams) -> None:
    monitor: Block = blocks.Monitor(**settings_for(detection))
    if outputs.clips:
        limit = DEFAULT_LIMIT if outputs.clips_limit is None else outputs.clips_limit
        monitor = blocks.Clips(monitor, outputs.clips, limit=limit)
    targets = outputs.events or ["-"]
    addresses = (name for name in (*targets, outputs.output or "") if streams.is_address(name))
    streams.check_sockets(options, inputs, next(addresses, None))
    sources, options = streams.sources_for(inputs, options)
    is_live, title, census = streams.are_live(inputs), streams.title_for(inputs), _Census()

    # On a terminal, events scroll by above the view instead of being written through it.
    is_viewed = sys.stderr.isatty() and outputs.output != "-"
    prints = is_viewed and "-" in targets and os.isatty(STANDARD_OUTPUT)
    sinks = [
        _event_sink(name, sources[0], options, is_live)
        for name in targets
        if not (prints and name == "-")
    ]
    if outputs.output:
        sinks.append(streams.sink_for(outputs.output, options, is_live))
    if outputs.plot:
        sinks.append(blocks.PlotSink(outputs.plot, title, force=options.force))
    views: list[Block] = []
    if is_viewed:
        from renyiflow.cli.live_view import LiveView

        views.append(LiveView(running.total_of(sources, options.samples), prints))
    taps: list[Block] = []
    if outputs.web or outputs.listen:
        page = _page_for(sources, outputs.listen, title, options)
        taps.append(page.tap)
        if outputs.checkpoint and outputs.checkpoint.exists():
            written = (each.writes() for each in sinks if isinstance(each, blocks.EventSink))
            logs = [file for files in written for file in files if isinstance(file, Path)]
            views.append(_Recall(page.scene.journal, logs, census))
        views += [page, _Linger(sys.stderr.isatty())]

    def summarise(count: int) -> None:
        say(f"{counted(count, 'sample')}, {describe_kinds(census.kinds)}")
        if count and not census.is_searched and (warning := shortfall(census.frames)):
            say(f"warning: {warning}")

    running.run(
        sources,
        options,
        [
            *[blocks.Timestamp()] * streams.are_live(inputs, piped=False),
            *taps,
            monitor,
            census,
            *sinks,
            *views,
        ],
        introduce=streams.describe,
        summarise=summarise,
        checkpoint=outputs.checkpoint,
        shows_progress=not is_viewed,
    )
