"""The options of `renyiflow view`."""

from typing import Annotated

from typer import Argument, Option

from renyiflow.cli.messages import reporting_errors
from renyiflow.cli.options import Detection, FileOptions, Streams, with_groups


@with_groups
def view(
    recording: Annotated[str, Argument(metavar="RECORDING")],
    reading: FileOptions,
    detection: Detection,
    columns: Annotated[
        str | None, Option(metavar="A,B", help="Use only these channels, by name or number.")
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve it here.  [default: 127.0.0.1:8642]")
    ] = None,
) -> None:
    """Look through RECORDING and its events in a browser, until Ctrl-C."""
    with reporting_errors():
        from renyiflow.cli import monitoring

        monitoring.view(recording, detection, listen, Streams(**vars(reading), columns=columns))
