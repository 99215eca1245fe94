"""The options of `renyiflow monitor`, and those that `scan` shares with it."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Option

from renyiflow.cli.messages import reporting_errors
from renyiflow.cli.options import Checkpoint, DeviceName, Inputs, Streams, with_groups


@dataclasses.dataclass
class Detection:
    channels: Annotated[
        int, Option(metavar="N", help="Cut the band into N channels, up to 65,536.")
    ] = 1
    false_alarms: Annotated[
        str | None,
        Option(
            metavar="RATE",
            help="For the whole monitor: for each sample, or such as 2/hour.  [default: 1e-9]",
        ),
    ] = None
    short_bursts: Annotated[
        bool, Option("--short-bursts", help="Look for bursts of a few hundred samples.")
    ] = False
    frame: Annotated[
        int | None,
        Option(metavar="N", help="A channel's samples in each reading.  [default: 256 to 32]"),
    ] = None
    merge: Annotated[
        int | None, Option(metavar="N", help="The longest pause within an event, in samples.")
    ] = None
    settle: Annotated[
        int | None,
        Option(metavar="N", help="A change becomes the baseline after N samples.  [default: 2²²]"),
    ] = None
    device: DeviceName = "cpu"


@dataclasses.dataclass
class Outputs:
    events: Annotated[
        list[str] | None,
        Option(
            metavar="OUT",
            help="JSON Lines in a file, a .sigmf-meta file, an address, or -. May be repeated.",
        ),
    ] = None
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="OUT", help="Each channel's entropy, as for `entropy`."),
    ] = None
    plot: Annotated[Path | None, Option(metavar="FILE", help="A .png, .svg or .pdf summary.")] = (
        None
    )
    clips: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save the samples around each event.")
    ] = None
    web: Annotated[
        bool, Option("--web", help="Serve a live page, and Prometheus metrics at /metrics.")
    ] = False
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve them here.  [default: 127.0.0.1:8642]")
    ] = None
    checkpoint: Checkpoint = None


@with_groups
def monitor(
    inputs: Inputs,
    detection: Detection,
    outputs: Outputs,
    streams: Streams,
) -> None:
    """Find signals and receiver faults in INPUT.

    Without --events they go to standard output, as JSON Lines. A terminal also shows a live view.
    """
    with reporting_errors():
        from renyiflow.cli import monitoring

        monitoring.watch(inputs, detection, outputs, streams)
