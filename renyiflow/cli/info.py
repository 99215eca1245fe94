"""`renyiflow info`."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from renyiflow.cli.messages import counted, reporting_errors
from renyiflow.cli.options import FileOptions, with_groups
from renyiflow.errors import ParameterError
from renyiflow.events import iso_time

if TYPE_CHECKING:
    from renyiflow.formats.recording import Recording


@with_groups
def info(
    streams: FileOptions, file: Annotated[str, Argument(metavar="FILE", help="A recording.")]
) -> None:
    """Show what is understood of a recording, and why."""
    with reporting_errors():
        from renyiflow.formats.opening import open_recording

        if "://" in file:
            raise ParameterError(f"info reads recordings, and {file} is an address")
        recording = open_recording(file, **streams.for_reader())
        facts = list(_facts(recording))
        width = max(len(value) for _, value, _ in facts)
        lines = [f"  {label:<11}{value:<{width}}  {reason}" for label, value, reason in facts]
        for line in recording.name, *lines:
            # Names and labels may hold line breaks or terminal codes.
            print(line.rstrip() if line.isprintable() else repr(line)[1:-1])


def _facts(recording: "Recording") -> Iterator[tuple[str, str, str]]:
    """Each one's label, value and reason."""
    why, rate, length = recording.reasons, recording.rate, recording.length
    yield "format", recording.format, why["format"]
    yield "channels", f"{recording.channels:,}", why["channels"]
    if recording.full_scale:
        yield "scale", "±1", "integers are divided by half their range"
    else:
        yield "scale", "as stored", ""
    if rate:
        yield "rate", f"{rate:,.10g} samples/s", why["rate"]
    else:
        yield "rate", "unknown", why.get("no rate", "nothing states it; --rate would")
    if tunings := recording.values_of("frequency"):
        retunes = sum(old != new for old, new in itertools.pairwise(tunings))
        later = f", then {counted(retunes, 'retune')}" if retunes else ""
        yield "frequency", f"{tunings[0]:,.12g} Hz{later}", why["frequency"]
    else:
        yield "frequency", "unknown", "nothing states it; --frequency would"
    for index, _, seconds in [tag for tag in recording.tags if tag[1] == "time"][:1]:
        moment = (iso_time(seconds) or "out of range").replace(".000000", "")
        yield "time", f"{moment} at sample {index:,}", why["time"]
    if length is None:
        yield "length", "unknown", "it is a pipe"
    else:
        duration = f", {length / rate:,.6g} s" if rate else ""
        yield "length", counted(length, "sample") + duration, why["length"]
    if first := recording.index_of(0):
        yield "begins at", f"index {first:,}", why["indices"]
    if gaps := recording.values_of("gap"):
        lost = "at least " * (None in gaps) + counted(sum(filter(None, gaps)), "sample")
        yield "gaps", f"{len(gaps):,}, of {lost}", why["indices"]
