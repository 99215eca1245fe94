"""`renyiflow report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from renyiflow.cli.messages import counted, printable, reporting_errors, say
from renyiflow.cli.options import Force
from renyiflow.errors import ParameterError


def report(
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="Of `monitor` or `scan`.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="OUT", help="A .csv file of the emitters, or a .html page."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Say what was on the air: the emitters in some logs, the faults, and the time not covered."""
    with reporting_errors():
        from renyiflow.reports import coverage, emitters, page, text
        from renyiflow.reports.logs import read
        from renyiflow.storage.output import OutputFile, write_result

        suffix = output.suffix.lower() if output else None
        if suffix not in (None, ".csv", ".html"):
            raise ParameterError(f"cannot write {output}: its name must end in .csv or .html")
        if output and output.exists() and any(map(output.samefile, logs)):
            raise ParameterError(f"{output} is also an input, and would be overwritten")
        covered = coverage.measure(events := read(logs))
        found = emitters.find(events, covered.watched)
        if output:
            names = [each.name for each in logs]
            data = text.as_csv(found) if suffix == ".csv" else page.as_html(found, covered, names)
            (file := OutputFile(output, force, _kind_in)).check()
            write_result(file, "report", data)
            say(f"{counted(len(found), 'emitter')} in {output}")
        else:
            print(_aligned(text.table(found)) + "\n" if found else "No signals.")
        print(*map(printable, text.notes(covered)), sep="\n")


def _aligned(table: list[list[str]]) -> str:
    rows = [[*map(printable, row)] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _kind_in(path: Path) -> str | None:
    """Whether a file is an earlier report, where the file system keeps no note of that."""
    with path.open("rb") as file:
        head = file.read(512)
    is_report = b"<title>renyiflow report<" in head or head.startswith(b"name,frequency,bandwidth,")
    return "report" if is_report else None
