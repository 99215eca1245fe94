"""The options of `renyiflow monitor`."""

from renyiflow.cli.messages import reporting_errors
from renyiflow.cli.options import Detection, Inputs, Outputs, Streams, with_groups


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
