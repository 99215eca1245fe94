"""Runs a command's flowgraph, showing how it goes and how it ended."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

import typer

from renyiflow.blocks import Head, Select, Stack
from renyiflow.cli.messages import SIGNALLED, say
from renyiflow.cli.options import Streams
from renyiflow.cli.progress import ProgressReport
from renyiflow.cli.streams import report_losses
from renyiflow.flowgraphs import Block, Chunk, Flowgraph, Sink, Source
from renyiflow.storage.output import STANDARD_OUTPUT


class _Tally(Sink):
    state_fields: ClassVar = {"count": "count"}

    def __init__(self) -> None:
        self.count = 0  # of the source's samples

    def write(self, chunk: Chunk) -> None:
        self.count += chunk.length * chunk.decimation


def total_of(sources: Sequence[Source], limit: int | None) -> int | None:
    return min(filter(None, (limit, *(source.length for source in sources))), default=None)


def run(
    sources: Sequence[Source],
    options: Streams,
    rest: Sequence[Block],
    *,
    introduce: Callable[[Source], str],
    summarise: Callable[[int], None],
    checkpoint: Path | None = None,
    shows_progress: bool = True,
) -> None:
    """Several sources are stacked as channels. `summarise` is given the count of samples."""
    tally, limit, columns = _Tally(), options.samples, options.chosen_columns
    head: list[Block] = [Head(limit)] if limit else []
    head += [Select(columns)] if columns else []
    graph = Flowgraph(Stack(*sources) if sources[1:] else sources[0], *head, tally, *rest)
    is_printing = any(STANDARD_OUTPUT in block.writes() for block in rest)

    def started() -> None:
        for source in sources:
            say(introduce(source))

    may_draw = not (is_printing and os.isatty(STANDARD_OUTPUT))
    with ProgressReport(total_of(sources, limit), may_draw) as report:
        progress = (lambda: report.show(tally.count)) if shows_progress else None
        outcome = graph.run(checkpoint, started=started, progress=progress)
    summarise(tally.count)
    report_losses(graph)
    if outcome.signal:
        say(f"stopped by {outcome.signal.name}; the output is whole up to there")
        raise typer.Exit(SIGNALLED + outcome.signal)
