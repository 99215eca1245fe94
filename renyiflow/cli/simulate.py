"""`renyiflow simulate`."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from renyiflow.cli.messages import counted, reporting_errors, say
from renyiflow.cli.options import Streams, with_groups
from renyiflow.errors import ParameterError

_RATE, _FILE_LENGTH = 1e6, 1 << 20


@with_groups
def simulate(
    streams: Streams,
    output: Annotated[str, Argument(metavar="ADDRESS|FILE", help="tcp://, ipc://, a file, or -.")],
    scenario: Annotated[
        str,
        Option(
            metavar="NAME",
            help="mixed, noise, tone, psk, ook, pulses, jamming, clipping, stuck or busy.",
        ),
    ] = "mixed",
    snr: Annotated[float, Option(metavar="DB", help="A signal's power over the noise's.")] = 10.0,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same samples.")] = 0,
    truth: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="For the events.  [default: FILE.truth.jsonl, or simulation.truth.jsonl]",
        ),
    ] = None,
    recording: Annotated[
        str | None, Option(metavar="INPUT", help="Play this instead of a scenario.")
    ] = None,
    realtime: Annotated[
        bool | None,
        Option(
            "--realtime/--flat-out", help="[default: real time to a socket]", show_default=False
        ),
    ] = None,
) -> None:
    """Play a seeded scenario, or a recording, to a socket or file.

    A scenario is I/Q at a million samples a second. It is endless on a socket and 1,048,576 samples
    in a file, unless --samples is given.
    """
    with reporting_errors():
        from renyiflow.blocks import Scenario, Throttle, TruthSink
        from renyiflow.cli import running
        from renyiflow.cli.streams import check_sockets, describe, is_address, sink_for, source_for

        check_sockets(streams, [recording or ""], output)
        is_file = not is_address(output) and output != "-"
        is_live = is_address(recording or "")
        is_paced = is_address(output) and not is_live if realtime is None else realtime
        if recording:
            source, extras = source_for(recording, streams), []
        else:
            streams = dataclasses.replace(streams, out_format=streams.out_format or streams.format)
            source = Scenario(
                scenario,
                snr,
                channels=1 if streams.interleaved is None else streams.interleaved,
                length=streams.samples or (_FILE_LENGTH if is_file else None),
                rate=_RATE if streams.rate is None else streams.rate,
                frequency=streams.frequency,
                seed=seed,
            )
            truth = truth or Path(f"{output if is_file else 'simulation'}.truth.jsonl")
            extras = [TruthSink(truth, force=streams.force)]
        if is_paced and not source.rate:
            raise ParameterError("real time needs a sample rate: give --rate, or --flat-out")
        if output == "-" and not streams.out_format:
            streams.out_format = "cf32"
        sink = sink_for(output, streams, is_live=is_paced or is_live)
        running.run(
            [source],
            streams,
            [*[Throttle()] * is_paced, sink, *extras],
            introduce=describe
            if recording
            else lambda _: f"playing {scenario}; the truth goes to {truth}",
            summarise=lambda count: say(f"played {counted(count, 'sample')}"),
        )
