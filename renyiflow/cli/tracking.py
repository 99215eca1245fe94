"""The flowgraph behind `renyiflow entropy`, and its summary."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from renyiflow.blocks import Entropy, FileSource, PlotSink, Scaler
from renyiflow.cli import running, streams
from renyiflow.cli.messages import counted, say
from renyiflow.cli.options import Cluster, Streams
from renyiflow.errors import ParameterError
from renyiflow.estimators.exact.estimator import ExactEntropy
from renyiflow.estimators.forgetting.estimator import ForgettingEntropy
from renyiflow.flowgraphs import Block, Chunk, Sink, Source


class _Range(Sink):
    state_fields: ClassVar = {"count": "count", "blanks": "blanks", "low": "low", "high": "high"}

    def __init__(self) -> None:
        self.count, self.blanks, self.low, self.high = 0, 0, np.inf, -np.inf

    def write(self, chunk: Chunk) -> None:
        readings = chunk.on_host()
        estimates = readings[~blanks] if (blanks := np.isnan(readings)).any() else readings
        self.count += chunk.length
        self.blanks += readings.size - estimates.size
        if estimates.size:
            self.low = min(self.low, float(estimates.min()))
            self.high = max(self.high, float(estimates.max()))

    def __str__(self) -> str:
        text = counted(self.count, "reading")
        if self.low <= self.high:
            text += f" from {self.low:.3f} to {self.high:.3f} nats"
        if self.blanks:
            text += f"; {self.blanks:,} had no estimate and are NaN"
        return text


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


def track(
    inputs: list[str],
    output: str | None,
    plot: Path | None,
    options: Streams,
    stages: tuple[list[Block], Entropy],
    cluster: Cluster,
    checkpoint: Path | None,
    device: str,
) -> None:
    (before, entropy), readings = stages, _Range()
    streams.check_sockets(options, inputs, output)
    sinks: list[Block] = []
    if output is not None or not plot:
        sinks.append(streams.sink_for(output or "-", options, streams.are_live(inputs)))
    if plot:
        sinks.append(PlotSink(plot, streams.title_for(inputs), force=options.force))

    sources, options = streams.sources_for(inputs, options, device)
    introductions, rest, counter = sources[:], [*before, entropy], entropy.estimator
    if cluster != Cluster():
        counter = _shared_out(sources, stages, options, cluster)
        sources, rest = [counter], []

    def summarise(count: int) -> None:
        say(f"{counted(count, 'sample')}, {readings}")
        if skipped := int(counter.skipped.sum()):
            say(f"warning: skipped {counted(skipped, 'invalid sample')} (NaN or infinite)")

    running.run(
        sources,
        options,
        [*rest, readings, *sinks],
        introduce=lambda _: streams.describe(introductions.pop(0)),
        summarise=summarise,
        checkpoint=checkpoint,
    )


def _shared_out(
    sources: list[Source], stages: tuple[list[Block], Entropy], options: Streams, cluster: Cluster
) -> Any:
    (source, *others), (before, entropy) = sources, stages
    is_plain = isinstance(entropy.estimator, ForgettingEntropy) and not (before or options.samples)
    if others or not (is_plain and isinstance(source, FileSource)):
        raise ParameterError(
            "--workers and --scheduler take one recording, without --scale, --exact or --samples"
        )
    from renyiflow.cluster import ClusterEntropy

    given = entropy.parameters()
    settings = {name: given[name] for name in ("every", "forgetting", "window", "sigma")}
    return ClusterEntropy(source, **vars(cluster), **settings)
