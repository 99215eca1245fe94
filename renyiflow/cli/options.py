"""The options that several commands share, or that are passed on as a group."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from renyiflow.errors import ParameterError
from renyiflow.formats.quantities import parse_hertz


def _option(metavar: str | None, text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False, **settings)


def _hertz(text: str) -> float:
    try:
        return parse_hertz(text)
    except ParameterError as error:
        raise BadParameter(str(error)) from None


def _bytes(text: str) -> int:
    try:
        return round(parse_hertz(text.rstrip("bB")))
    except (ValueError, OverflowError):
        raise BadParameter(f"{text!r} is not a size such as 500M or 20G") from None


Force = Annotated[
    bool, _option(None, "Replace files that this run could not make again.", "--force")
]
Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT...",
        help="A recording, -, soapy://, rtl_tcp://, tcp:// or ipc://. Several become channels.",
    ),
]
Checkpoint = Annotated[Path | None, _option("FILE", "Save progress here, and resume if it exists.")]
Columns = Annotated[
    str | None, _option("A,B", "Use only these channels, by name or by number from 0.")
]
Listen = Annotated[
    str | None, _option("HOST:PORT", "Where to serve the page.  [default: 127.0.0.1:8642]")
]
DeviceName = Annotated[str, _option("cpu|cuda|auto", "Where to compute.  [default: cpu]")]


@dataclasses.dataclass
class FileOptions:
    """What a user can say about a recording."""

    format: Annotated[
        str | None, _option("NAME", "Of raw samples: cu8, cs8, cs16, cf32, f32...")
    ] = None
    rate: Annotated[
        float | None, _option("HZ", "The sample rate, such as 2.4M.", parser=_hertz)
    ] = None
    frequency: Annotated[
        float | None, _option("HZ", "The centre frequency, such as 433.92MHz.", parser=_hertz)
    ] = None
    interleaved: Annotated[int | None, _option("N", "Raw samples hold N interleaved channels.")] = (
        None
    )
    iq: Annotated[
        bool | None, _option(None, "Whether a sound file or table holds I and Q.", "--iq/--real")
    ] = None
    time_column: Annotated[
        str | None, _option("NAME", "A table's times: a name, a number from 0, or none.")
    ] = None
    no_check: Annotated[
        bool, _option(None, "Believe a format or a setting that seems wrong.", "--no-check")
    ] = False

    def for_reader(self) -> dict[str, Any]:
        """As the keywords of FileSource and open_recording."""
        same = {name: getattr(self, name) for name in ("format", "rate", "frequency", "iq")}
        same |= {"time_column": self.time_column} if self.time_column else {}
        return same | {"channels": self.interleaved, "check": not self.no_check}


@dataclasses.dataclass
class Streams(FileOptions):
    """A command with a parameter of this type gets each field as an option; see `with_groups`."""

    samples: Annotated[int | None, _option("N", "Stop after N samples.", min=1)] = None
    columns: Columns = None
    idle_timeout: Annotated[
        float | None, _option("S", "Stop after S seconds of silence on a socket.")
    ] = None
    socket: Annotated[
        list[str] | None,
        _option(
            "KIND", "sub, pull or req for input; pub, push or rep for output.  [default: sub, pub]"
        ),
    ] = None
    bind: Annotated[
        bool, _option(None, "Bind the input socket, instead of connecting.", "--bind")
    ] = False
    key: Annotated[str | None, _option("TEXT", "The publisher's key to read.")] = None
    from_zero: Annotated[
        bool,
        _option(
            None, "Count from the first sample here, not the sender's or recorder's.", "--from-zero"
        ),
    ] = False
    relay: Annotated[
        str | None, _option("ADDRESS", "Relay an srsRAN link, binding here for its receiver.")
    ] = None
    gain: Annotated[float | None, _option("DB", "A radio's gain.")] = None
    antenna: Annotated[str | None, _option("NAME", "A SoapySDR radio's antenna.")] = None
    sweep: Annotated[
        str | None, _option("HZ,HZ", "Tune a SoapySDR radio to each of these in turn.")
    ] = None
    dwell: Annotated[float | None, _option("S", "Seconds at each of them.  [default: 1]")] = None
    out_format: Annotated[
        str | None, _option("NAME", "Of raw samples that are written or sent.")
    ] = None
    out_connect: Annotated[
        bool, _option(None, "Connect the output socket, instead of binding.", "--out-connect")
    ] = False
    out_key: Annotated[str | None, _option("TEXT", "A key to publish under.")] = None
    pass_tags: Annotated[
        bool, _option(None, "Send GNU Radio's header of offsets and tags.", "--pass-tags")
    ] = False
    messages: Annotated[
        str | None, _option("dict|pdu", "Send PMTs, for GNU Radio's message blocks.")
    ] = None
    wait: Annotated[
        bool | None,
        _option(
            None, "Publish at a subscriber's pace.  [default: unless live]", "--wait/--no-wait"
        ),
    ] = None
    curve: Annotated[
        Path | None, _option("FILE", "Encrypt sockets with a key from `renyiflow keygen`.")
    ] = None
    force: Force = False

    @property
    def chosen_columns(self) -> list[str]:
        return [name.strip() for name in self.columns.split(",")] if self.columns else []


@dataclasses.dataclass
class Cluster:
    workers: Annotated[int | None, _option("N", "Processes of a local Dask cluster.")] = None
    scheduler: Annotated[str | None, _option("ADDRESS", "Use a running Dask cluster.")] = None


@dataclasses.dataclass
class Detection:
    channels: Annotated[
        int, Option(metavar="N", help="Give a track for each of N equal channels, up to 65,536.")
    ] = 1
    false_alarms: Annotated[
        str | None,
        Option(
            metavar="RATE",
            help="For the whole monitor: for each sample, or such as 2/hour.  [default: 1e-9]",
        ),
    ] = None
    baseline: Annotated[
        int | None, Option(metavar="N", help="The first N samples of real channels are normal.")
    ] = None
    short_bursts: Annotated[
        bool, Option("--short-bursts", help="Look for bursts of a few hundred samples.")
    ] = False
    frame: Annotated[
        int | None,
        Option(metavar="N", help="A channel's samples in each reading.  [default: 256 to 32]"),
    ] = None
    merge: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The longest pause within an event, in samples.  [default: 26 ms of I/Q]",
        ),
    ] = None
    settle: Annotated[
        int | None,
        Option(metavar="N", help="A signal becomes the baseline after N samples."),
    ] = None
    device: DeviceName = "cpu"


@dataclasses.dataclass
class Outputs:
    events: Annotated[
        list[str] | None,
        Option(
            metavar="OUT",
            help="JSON Lines in a file, a .sigmf-meta file, an address, or -. May be repeated.",
        ),
    ] = None
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="OUT", help="Each channel's entropy, as for `entropy`."),
    ] = None
    plot: Annotated[Path | None, Option(metavar="FILE", help="A .png, .svg or .pdf summary.")] = (
        None
    )
    clips: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save the samples around each event.")
    ] = None
    clips_limit: Annotated[
        int | None,
        _option("BYTES", "The most that the clips' folder may hold.  [default: 1G]", parser=_bytes),
    ] = None
    web: Annotated[
        bool, Option("--web", help="Serve a live page, and Prometheus metrics at /metrics.")
    ] = False
    listen: Listen = None
    checkpoint: Checkpoint = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each of the command's dataclass parameters in its place."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in own if dataclasses.is_dataclass(each.annotation)
    }
    parameters = [each for each in own if each.name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def flat(**arguments: Any) -> None:
        for name, group in groups.items():
            fields = dataclasses.fields(group)
            arguments[name] = group(**{each.name: arguments.pop(each.name) for each in fields})
        command(**arguments)

    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat
