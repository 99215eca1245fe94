"""The options of `renyiflow entropy`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from renyiflow.cli.messages import reporting_errors


def entropy(
    input: Annotated[str, Argument(metavar="INPUT", help="A recording, or - for standard input.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A .csv, .npy or .sigmf-meta file, or -."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="A .png, .svg or .pdf picture.")
    ] = None,
    every: Annotated[int, Option(metavar="N", help="Give one reading for every N samples.")] = 1,
    format: Annotated[
        str | None, Option(metavar="NAME", help="Of raw samples: cu8, cs8, cs16, cf32, f32...")
    ] = None,
    rate: Annotated[float | None, Option(metavar="HZ", help="The sample rate.")] = None,
    frequency: Annotated[float | None, Option(metavar="HZ", help="The centre frequency.")] = None,
    interleaved: Annotated[
        int | None, Option(metavar="N", help="Raw samples hold N interleaved channels.")
    ] = None,
    iq: Annotated[
        bool | None,
        Option(
            "--iq/--real", help="Whether a WAV file's channels are I and Q.", show_default=False
        ),
    ] = None,
    samples: Annotated[int | None, Option(metavar="N", min=1, help="Stop after N samples.")] = None,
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
    device: Annotated[
        str | None, Option(metavar="cpu|cuda|auto", help="Where to compute.  [default: cpu]")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Save progress here, and resume if it exists.")
    ] = None,
) -> None:
    """Track the quadratic Rényi entropy of INPUT, in nats.

    With neither --output nor --plot, CSV goes to standard output.
    """
    with reporting_errors():
        from renyiflow.blocks import FileSource
        from renyiflow.cli import tracking

        stages = tracking.estimating(
            scale, exact, every, forgetting=forgetting, window=window, sigma=sigma, device=device
        )
        sinks = tracking.sinks_for(output, plot, title=Path(input).name)
        source = FileSource(
            input, format, rate=rate, frequency=frequency, channels=interleaved, iq=iq
        )
        tracking.track(source, samples, stages, sinks, checkpoint)
