"""The options of `renyiflow entropy`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from renyiflow.cli.messages import reporting_errors
from renyiflow.cli.options import Checkpoint, Cluster, DeviceName, Inputs, Streams, with_groups


@with_groups
def entropy(
    streams: Streams,
    cluster: Cluster,
    inputs: Inputs,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .csv, .npy, .sigmf-meta or .f32 file, an address, or -.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="A .png, .svg or .pdf picture.")
    ] = None,
    every: Annotated[int, Option(metavar="N", help="Give one reading for every N samples.")] = 1,
    scale: Annotated[
        bool, Option("--scale", help="Scale to unit variance first, to see shape without level.")
    ] = False,
    exact: Annotated[
        bool, Option("--exact", help="The entropy of everything so far, forgetting nothing.")
    ] = False,
    forgetting: Annotated[
        float | None, Option(metavar="λ", help="Remember about 1/λ samples.  [default: 0.002]")
    ] = None,
    window: Annotated[
        int | None, Option(metavar="L", help="Compare each sample with L others.  [default: 32]")
    ] = None,
    sigma: Annotated[
        float | None,
        Option(
            metavar="σ",
            help="The kernel's width in deviations or, with --exact, in the samples' units.",
        ),
    ] = None,
    device: DeviceName = "cpu",
    checkpoint: Checkpoint = None,
) -> None:
    """Track the quadratic Rényi entropy of INPUT, in nats.

    With neither --output nor --plot, CSV goes to standard output.
    """
    with reporting_errors():
        from renyiflow.cli import tracking

        stages = tracking.estimating(
            scale, exact, every, forgetting=forgetting, window=window, sigma=sigma, device=device
        )
        tracking.track(inputs, output, plot, streams, stages, cluster, checkpoint, device)
