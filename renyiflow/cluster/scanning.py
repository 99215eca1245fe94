"""Runs the monitor over a folder, with a task for each file."""

import contextlib
import logging
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed

from renyiflow.blocks import FileSource, Monitor
from renyiflow.blocks.monitor.monitor import shortfall
from renyiflow.cluster.connecting import Scheduler, check_choice, connected
from renyiflow.cluster.ledger import Ledger, Report, stamps
from renyiflow.errors import ClusterError, FormatError, ParameterError, explain
from renyiflow.events import Event, as_lines, count_kinds
from renyiflow.flowgraphs.parameters import describe
from renyiflow.formats import sigmf, storage
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.names import VAGUE_SUFFIXES, understand
from renyiflow.formats.opening import is_recording, recordings_among
from renyiflow.numerics.threads import single_threaded
from renyiflow.storage.files import check_writable, locked, replacing
from renyiflow.storage.log import require_replaceable

logger = logging.getLogger(__name__)

Result = tuple[Report, list[list[Any]], bytes]  # with the files' stamps, and the events as lines


def scan(
    folder: str | os.PathLike[str],
    events: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: Scheduler = None,
    reader: dict[str, Any] | None = None,
    progress: Callable[[int, int], None] | None = None,
    force: bool = False,
    **settings: Any,
) -> list[Report]:
    """Find the events in every recording under a folder. Returns a report for each, by name.

    Args:
        events: The log, or `-` for standard output. It has each file's events, as `Monitor` gives
            them, with `file` added. Beside it, a `.ledger` lets a later scan skip what is done.
        workers: Processes of a local cluster. By default, one a core.
        scheduler: The address of a running cluster, or a client of it, whose workers see the folder
            at the same path.
        reader: Settings of `FileSource`. A `format` is for the files whose names give none.
        progress: Called with how many files are done, and how many there are.
        force: Replace the log even if it is not that of a scan.
        settings: Those of `Monitor`.
    """
    folder, reader = Path(folder).resolve(), reader or {}
    log = None if events == "-" else Path(events)
    check_choice(workers, scheduler)
    Monitor(**settings)  # a bad setting is one error now, not one for every file
    if reader.get("format"):
        Datatype.named(reader["format"])
    if log:
        check_writable(log)
        if is_recording(log, "any") or log.suffix.lower() == ".sigmf-data":
            raise ParameterError(f"{log} is named like a recording: end the log's name in .jsonl")
    reports: dict[str, Report] = {}
    files = _recordings(folder, reader.get("format"), reports)
    config = describe([metadata.version("renyiflow"), folder, reader, settings])
    with contextlib.ExitStack() as resources:
        if log:
            resources.enter_context(locked(log))
        if log and not force:
            require_replaceable(log, of_scan=True)
        ledger = Ledger(log and log.with_name(f"{log.name}.ledger"), folder, config)
        resources.enter_context(ledger)
        reports |= {file: report for file in files if (report := ledger.report(file))}
        waiting = [file for file in files if file not in reports]
        total = len(reports) + len(waiting)
        if waiting:
            with connected(workers, scheduler, len(waiting)) as client:
                for report, before, lines in _results(client, folder, waiting, reader, settings):
                    if not report.error:
                        ledger.enter(report, before, lines)
                    reports[report.file] = report
                    if progress:
                        progress(len(reports), total)
        # Only now, so that a scan that is stopped, or fails everywhere, leaves the last log alone.
        if done := [file for file in files if not reports[file].error]:
            _write_log(log, map(ledger.lines, done))
    return [reports[file] for file in sorted(reports)]


def _recordings(folder: Path, format: str | None, reports: dict[str, Report]) -> list[str]:
    """Their names within the folder. One that cannot be listed goes into the reports."""

    def refused(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise error
        name = str(Path(error.filename).relative_to(folder))
        reports[name] = Report(name, error=explain(error))

    files, unknown = list[str](), 0
    for parent, folders, names in os.walk(folder, onerror=refused):
        folders[:] = (name for name in folders if not name.startswith("."))
        paths = [path for name in names if not (path := Path(parent, name)).is_fifo()]
        found = recordings_among(paths, "any")
        taken = [path for path in found if format or not _needs_format(path)]
        files += (str(path.relative_to(folder)) for path in taken)
        unknown += len(found) - len(taken)
    if unknown:
        suffixes = ", ".join(VAGUE_SUFFIXES)
        logger.warning(
            "passing over %d file(s) in %s: give --format to read them", unknown, suffixes
        )
    if not files:
        raise FormatError(f"{folder} holds no recording")
    return sorted(files)


def _needs_format(path: Path) -> bool:
    is_vague = path.suffix.lower() in VAGUE_SUFFIXES and not understand(path).format
    return is_vague and path.parent.is_dir()  # and not a member of an archive


def _results(
    client: Client, folder: Path, files: list[str], reader: dict[str, Any], settings: dict[str, Any]
) -> Iterator[Result]:
    # The largest go first, so that the scan does not end waiting for one of them.
    batches = sorted(_batches(folder, files, client), key=lambda batch: -_size(folder, batch[0]))
    futures = client.map(
        _watch_all, batches, folder=folder, reader=reader, settings=settings, pure=False
    )
    names = {future.key: batch for future, batch in zip(futures, batches, strict=True)}
    finishing = as_completed(futures, loop=client.loop)
    del futures  # so that the cluster frees each result once it is fetched
    for future in finishing:
        try:
            yield from future.result()
        except KilledWorker:
            for file in names[future.key]:
                yield Report(file, error="every worker that was given it died"), [], b""
        except Exception as error:
            raise ClusterError(f"the cluster failed: {explain(error)}") from error


def _archive_of(path: Path) -> Path | None:
    return path.parent if path.parent.is_file() else None


def _batches(folder: Path, files: list[str], client: Client) -> Iterator[tuple[str, ...]]:
    """A file each, but an archive's recordings in a few groups, since each task must list it."""
    members: dict[Path | None, list[str]] = {}
    for file in files:
        members.setdefault(_archive_of(folder / file), []).append(file)
    yield from ((file,) for file in members.pop(None, []))
    threads = max(sum(client.nthreads().values()), 1)
    for some in members.values():
        count = -(-len(some) // threads)
        yield from (tuple(some[first : first + count]) for first in range(0, len(some), count))


def _size(folder: Path, file: str) -> int:
    path = _archive_of(folder / file) or folder / file
    return sum(
        each.stat().st_size for each in (path, path.with_suffix(sigmf.DATA)) if each.is_file()
    )


def _watch_all(files: tuple[str, ...], folder: Path, **options: dict[str, Any]) -> list[Result]:
    """One task. It writes nothing, so it is harmless to run again after a worker is lost."""
    if not (archive := _archive_of(folder / files[0])):
        return [_watch(file, folder, **options) for file in files]
    with storage.keeping_open(archive):
        with contextlib.suppress(FormatError, OSError):  # each recording will report it
            places = {stem: place for place, stem in enumerate(sigmf.stems_in(archive))}
            files = tuple(sorted(files, key=lambda file: places.get(Path(file).name, 0)))
        return [_watch(file, folder, **options) for file in files]


class _Warnings(logging.Handler):
    """Those of the thread that made it, as a worker may run several tasks."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._lines, self._thread = lines, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self._lines.append(record.getMessage())


def _watch(file: str, folder: Path, reader: dict[str, Any], settings: dict[str, Any]) -> Result:
    path, report = folder / file, Report(file)
    if not _needs_format(path):
        reader = reader | {"format": None}
    logging.getLogger("renyiflow").addHandler(listener := _Warnings(report.warnings))
    try:
        source, events, frames = FileSource(path, **reader), list[Event](), 0.0
        before = stamps([os.path.relpath(str(each), folder) for each in source.reads()], folder)
        with single_threaded():
            for chunk in source | Monitor(**settings):
                events += ({"file": file, **event} for event in chunk.events)
                frames += math.inf if chunk.stream.is_searched else chunk.length
    except Exception as error:
        cause = explain(error).replace(f"{folder}{os.sep}", "")
        if "--format" in cause and understand(path).format:
            cause += "; in a scan, a file's name outranks --format, so rename it"
        return Report(file, error=cause), [], b""
    finally:
        logging.getLogger("renyiflow").removeHandler(listener)
    report.samples = source.length or 0
    report.seconds = report.samples / source.rate if source.rate else None
    report.events = count_kinds(events, {})
    report.warnings += filter(None, [shortfall(frames)])
    return report, before, as_lines(events)


def _write_log(log: Path | None, pieces: Iterable[bytes]) -> None:
    if log is None:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    with replacing(log) as file:
        file.writelines(pieces)
