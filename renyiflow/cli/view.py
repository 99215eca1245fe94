"""The options of `renyiflow view`."""

from typing import Annotated

from typer import Argument

from renyiflow.cli.messages import reporting_errors
from renyiflow.cli.options import Columns, Detection, FileOptions, Listen, Streams, with_groups


@with_groups
def view(
    recording: Annotated[str, Argument(metavar="RECORDING")],
    reading: FileOptions,
    detection: Detection,
    columns: Columns = None,
    listen: Listen = None,
) -> None:
    """Look through RECORDING and its events in a browser, until Ctrl-C."""
    with reporting_errors():
        from renyiflow.cli import monitoring

        monitoring.view(recording, detection, listen, Streams(**vars(reading), columns=columns))
