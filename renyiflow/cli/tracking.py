"""The flowgraph behind `renyiflow entropy`, and its summary."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import typer

from renyiflow.blocks import (
    CsvSink,
    Entropy,
    FileSource,
    Head,
    NpySink,
    PlotSink,
    Scaler,
    SigMFSink,
)
from renyiflow.blocks.output_file import STANDARD_OUTPUT
from renyiflow.cli.messages import SIGNALLED, counted, say
from renyiflow.cli.progress import ProgressReport
from renyiflow.errors import ParameterError
from renyiflow.estimators.exact import ExactEntropy
from renyiflow.flowgraphs import Block, Chunk, Flowgraph, Sink
from renyiflow.formats import sigmf

_SINKS = {".csv": CsvSink, ".npy": NpySink, sigmf.META: SigMFSink, sigmf.DATA: SigMFSink}


class _Tally(Sink):
    def __init__(self) -> None:
        self.count = 0

    def write(self, chunk: Chunk) -> None:
        self.count += chunk.length


class _Range(Sink):
    def __init__(self) -> None:
        self.count, self.blanks, self.low, self.high = 0, 0, np.inf, -np.inf

    def write(self, chunk: Chunk) -> None:
        readings = chunk.on_host()
        estimates = readings if readings.all() else readings[readings != 0]
        self.count += chunk.length
        self.blanks += readings.size - estimates.size
        if estimates.size:
            self.low = min(self.low, float(estimates.min()))
            self.high = max(self.high, float(estimates.max()))


def estimating(
    scale: bool, exact: bool, every: int, **settings: Any
) -> tuple[list[Block], Entropy]:
    """What comes before the entropy block, and that block. Settings of None keep their defaults."""
    given = {name: value for name, value in settings.items() if value is not None}
    shared = {name: given[name] for name in ("forgetting", "device") if scale and name in given}
    before: list[Block] = [Scaler(**shared)] if scale else []
    if not exact:
        return before, Entropy(every=every, **given)
    if given.get("device") in ("cpu", "auto"):
        del given["device"]
    if unused := given.keys() - {"sigma"} - (shared.keys() - {"device"}):
        raise ParameterError(
            f"--exact takes no --{min(unused)}: it forgets nothing, and runs on the CPU"
        )
    return before, Entropy(ExactEntropy(given.get("sigma")), every=every)


def sinks_for(output: str | None, plot: Path | None, title: str) -> list[Block]:
    sinks: list[Block] = (
        [PlotSink(plot, os.fsencode(title).decode(errors="replace"))] if plot else []
    )
    if output is None and plot:
        return sinks
    if output is None or output == "-" or Path(output).is_char_device():
        return [CsvSink(output or "-"), *sinks]
    if (sink := _SINKS.get(Path(output).suffix.lower())) is None:
        raise ParameterError(
            f"cannot write {output}: its name must end in .csv, .npy or {sigmf.META}"
        )
    return [sink(output), *sinks]


def track(
    source: FileSource,
    limit: int | None,
    stages: tuple[list[Block], Entropy],
    sinks: list[Block],
    checkpoint: Path | None,
) -> None:
    (before, entropy), tally, readings = stages, _Tally(), _Range()
    head = [Head(limit)] if limit else []
    graph = Flowgraph(source, *head, tally, *before, entropy, readings, *sinks)
    writes_to_terminal = os.isatty(STANDARD_OUTPUT) and STANDARD_OUTPUT in sinks[0].writes()
    total = min(filter(None, (source.length, limit)), default=None)

    with ProgressReport(total, may_draw=not writes_to_terminal) as report:
        outcome = graph.run(
            checkpoint,
            started=lambda: say(_describe(source)),
            progress=lambda: report.show(tally.count),
        )

    summary = f"{counted(tally.count, 'sample')}, {counted(readings.count, 'reading')}"
    if readings.low <= readings.high:
        summary += f" from {readings.low:.3f} to {readings.high:.3f} nats"
    if readings.blanks:
        summary += f"; {readings.blanks:,} came before any estimate and are written as 0"
    say(summary)
    if skipped := int(entropy.estimator.skipped.sum()):
        say(f"warning: skipped {counted(skipped, 'invalid sample')} (NaN or infinite)")
    if outcome.signal:
        say(f"stopped by {outcome.signal.name}; the output is whole up to there")
        raise typer.Exit(SIGNALLED + outcome.signal)


def _describe(source: FileSource) -> str:
    recording = source.recording
    facts = [recording.format, counted(recording.channels, "channel")]
    facts.append(f"{source.rate:,.10g} samples/s" if source.rate else "rate unknown")
    if source.position:
        facts.append(f"resuming at sample {source.position:,}")
    return f"{recording.name}: {', '.join(facts)}"
