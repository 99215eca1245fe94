"""`renyiflow scan`."""

import contextlib
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from renyiflow.cli.messages import FAILED, counted, printable, reporting_errors, say
from renyiflow.cli.options import Cluster, Detection, FileOptions, Force, with_groups
from renyiflow.cli.progress import ProgressReport
from renyiflow.events import COUNTED_KINDS

if TYPE_CHECKING:
    from renyiflow.cluster import Report


@with_groups
def scan(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Its subfolders are scanned too.")],
    cluster: Cluster,
    detection: Detection,
    reading: FileOptions,
    events: Annotated[
        str, Option(metavar="OUT", help="The log of every file's events, or -.")
    ] = "renyiflow-scan.jsonl",
    force: Force = False,
) -> None:
    """Run the monitor over every recording in FOLDER, on a Dask cluster.

    A second run with the same --events skips the files that are done and unchanged.
    """
    with reporting_errors(), contextlib.ExitStack() as resources:
        from renyiflow.cli.monitoring import settings_for
        from renyiflow.cluster import scan

        def progress(done: int, total: int) -> None:
            if not shown:
                shown.append(resources.enter_context(ProgressReport(total, True, "files")))
            shown[0].show(done)

        shown: list[ProgressReport] = []
        # Stopped like Ctrl-C, so that the cluster is closed.
        resources.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        settings = vars(cluster) | settings_for(detection)
        reports = scan(
            folder, events, reader=reading.for_reader(), progress=progress, force=force, **settings
        )
        resources.close()
        print(_table(reports), file=sys.stderr if events == "-" else sys.stdout)
    _summarise(reports, events)


def _table(reports: list["Report"]) -> str:
    rows = [["File", "Samples", "Seconds", *map(str.capitalize, COUNTED_KINDS), "Status"]]
    for report in reports:
        seconds = "" if report.seconds is None else f"{report.seconds:,.3f}"
        counts = (f"{report.events.get(kind, 0):,}" for kind in COUNTED_KINDS)
        facts = [f"{report.samples:,}", seconds, *counts]
        status = "failed" if report.error else "skipped" if report.is_skipped else "done"
        rows.append(
            [printable(report.file), *([""] * len(facts) if report.error else facts), status]
        )
    first, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, facts, widths), status])
        for name, *facts, status in rows
    )


def _summarise(reports: list["Report"], log: str) -> None:
    for report in reports:
        for warning in report.warnings:
            say(f"warning: {report.file}: {warning}")
    failures = [report for report in reports if report.error]
    for report in failures:
        error = str(report.error)
        say(f"error: {error}" if report.file in error else f"error: {report.file}: {error}")
    skipped = sum(report.is_skipped for report in reports)
    found = counted(sum(sum(report.events.values()) for report in reports), "event")
    files = f"{counted(len(reports), 'file')} ({skipped:,} skipped, {len(failures):,} failed)"
    say(f"{files}; {found}" + f" in {log}" * (log != "-"))
    if failures:
        raise typer.Exit(FAILED)
