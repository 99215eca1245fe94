"""The sources and sinks that names and options stand for."""

import dataclasses
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from renyiflow import blocks
from renyiflow.blocks.network.live import LiveSource
from renyiflow.cli.messages import counted, say
from renyiflow.cli.options import Streams
from renyiflow.errors import ParameterError
from renyiflow.flowgraphs import Block, Source
from renyiflow.flowgraphs.contract import walk
from renyiflow.formats import sigmf
from renyiflow.formats.datatypes import COMMON_NAMES
from renyiflow.formats.names import RAW_SUFFIXES
from renyiflow.formats.opening import is_table
from renyiflow.formats.quantities import parse_hertz

_SINKS: dict[str, Callable[..., Block]] = {
    ".csv": blocks.CsvSink,
    ".npy": blocks.NpySink,
    **dict.fromkeys(sigmf.SUFFIXES, blocks.SigMFSink),
}
_INPUT_SOCKETS, _OUTPUT_SOCKETS = ("sub", "pull", "req"), ("pub", "push", "rep")


def is_address(name: str) -> bool:
    return "://" in name


def are_live(inputs: list[str], piped: bool = True) -> bool:
    return any(is_address(name) or (piped and name == "-") for name in inputs)


def title_for(inputs: list[str]) -> str:
    title = ", ".join(name if is_address(name) else Path(name).name for name in inputs)
    return os.fsencode(title).decode(errors="replace")


def _socket(options: Streams, kinds: tuple[str, ...]) -> str:
    for kind in options.socket or ():
        if kind not in _INPUT_SOCKETS + _OUTPUT_SOCKETS:
            raise ParameterError(f"--socket is sub, pull, req, pub, push or rep, not {kind!r}")
    return next((kind for kind in options.socket or () if kind in kinds), kinds[0])


def check_sockets(options: Streams, inputs: list[str], output: str | None) -> None:
    """A socket kind that nothing would use is most likely meant for the other end."""
    for kind in options.socket or ():
        if kind in _OUTPUT_SOCKETS and not is_address(output or ""):
            raise ParameterError(
                f"--socket {kind} is for an output address; an input is sub, pull or req"
            )
        if kind in _INPUT_SOCKETS and not any(map(is_address, inputs)):
            raise ParameterError(
                f"--socket {kind} is for an input address; an output is pub, push or rep"
            )


def sources_for(
    inputs: list[str], options: Streams, device: Any = "cpu"
) -> tuple[list[Source], Streams]:
    """With the options that are left for the rest of the flowgraph.

    A lone table picks its named columns by itself, so that the others may hold anything.
    """
    names = options.chosen_columns
    is_by_name = names and not any(name.isdecimal() or name.endswith(" MHz") for name in names)
    if is_by_name and len(inputs) == 1 and is_table(Path(inputs[0])):
        table = blocks.FileSource(inputs[0], **options.for_reader(), columns=names)
        return [table], dataclasses.replace(options, columns=None)
    return [source_for(name, options, device) for name in inputs], options


def source_for(name: str, options: Streams, device: Any = "cpu") -> Source:
    if not name.startswith("soapy://") and (options.sweep or options.antenna or options.dwell):
        raise ParameterError("--sweep, --dwell and --antenna are for a soapy:// input")
    if re.fullmatch(r"[\w.-]*:\d+", name) and not Path(name).exists():
        raise ParameterError(
            f"there is no file {name}: an input is tcp://{name}, and --listen moves the page"
        )
    if not is_address(name):
        return blocks.FileSource(
            name, **options.for_reader(), from_zero=options.from_zero, device=device
        )
    tuning: dict[str, Any] = {"rate": options.rate, "frequency": options.frequency}
    tuning["idle_timeout"] = options.idle_timeout
    is_soapy = name.startswith("soapy://")
    if options.curve and (options.relay or is_soapy or name.startswith("rtl_tcp://")):
        raise ParameterError("--curve cannot encrypt an rtl_tcp, SoapySDR or srsRAN link")
    if is_soapy:
        return _radio_for(name, options, tuning)
    if name.startswith("rtl_tcp://"):
        return blocks.RtlTcpSource(name, gain=options.gain, check=not options.no_check, **tuning)
    if options.relay:
        return blocks.SrsranRelay(name, options.relay, **tuning)
    if not options.format:
        raise ParameterError(f"{name} does not say what it carries: give --format ({COMMON_NAMES})")
    return blocks.ZmqSource(
        name,
        options.format,
        socket=_socket(options, _INPUT_SOCKETS),
        bind=options.bind,
        channels=1 if options.interleaved is None else options.interleaved,
        key=options.key,
        from_zero=options.from_zero,
        curve=options.curve,
        **tuning,
    )


def _radio_for(name: str, options: Streams, settings: dict[str, Any]) -> Source:
    if options.sweep and options.frequency:
        raise ParameterError("give either --frequency or --sweep")
    if options.sweep:
        settings["frequency"] = [parse_hertz(each) for each in options.sweep.split(",")]
    settings |= {} if options.dwell is None else {"dwell": options.dwell}
    return blocks.SoapySource(name, gain=options.gain, antenna=options.antenna, **settings)


def sink_for(name: str, options: Streams, is_live: bool) -> Block:
    if is_address(name):
        return _sender_for(name, options, link_for(options, is_live))
    suffix = Path(name).suffix.lower()
    if suffix in _SINKS:
        return _SINKS[suffix](name, force=options.force)
    if options.out_format or suffix in RAW_SUFFIXES:
        return blocks.RawSink(name, options.out_format, force=options.force)
    if name == "-" or Path(name).is_char_device():
        return blocks.CsvSink(name)
    raise ParameterError(
        f"cannot write {name}: its name must end in .csv, .npy, {sigmf.META} or a raw format"
    )


def link_for(options: Streams, is_live: bool) -> dict[str, Any]:
    """The settings that every sending block takes."""
    return {
        "socket": _socket(options, _OUTPUT_SOCKETS),
        "bind": not options.out_connect,
        "wait": not is_live if options.wait is None else options.wait,
        "curve": options.curve,
    }


def _sender_for(name: str, options: Streams, link: dict[str, Any]) -> Block:
    if options.messages is None:
        return blocks.ZmqSink(
            name, options.out_format, key=options.out_key, pass_tags=options.pass_tags, **link
        )
    if options.messages not in ("dict", "pdu"):
        raise ParameterError(f"--messages is dict or pdu, not {options.messages!r}")
    if options.out_key or options.pass_tags or options.out_format:
        raise ParameterError("--messages takes no --out-key, --pass-tags or --out-format")
    return blocks.ZmqMessageSink(name, pdu=options.messages == "pdu", **link)


def describe(source: Source) -> str:
    if isinstance(source, blocks.FileSource):
        name, kind, channels = (
            source.recording.name,
            source.recording.format,
            source.recording.channels,
        )
    else:
        assert isinstance(source, LiveSource)
        name, kind, channels = source.address, source.datatype.description, source.channels
    unknown = "rate unknown" + " so far" * isinstance(source, LiveSource)
    facts = [
        kind,
        counted(channels, "channel"),
        f"{source.rate:,.10g} samples/s" if source.rate else unknown,
    ]
    if isinstance(source, blocks.FileSource):
        facts += [f"at {hertz:,.12g} Hz" for hertz in source.recording.values_of("frequency")[:1]]
        if gaps := source.recording.values_of("gap"):
            facts.append(counted(len(gaps), "gap"))
    if source.position:
        facts.append(f"resuming at sample {source.position:,}")
    return f"{name}: {', '.join(facts)}"


def report_losses(graph: Block) -> None:
    for source in walk(graph):
        if isinstance(source, LiveSource) and any(vars(losses := source.losses).values()):
            say(
                f"warning: {source.address}: {counted(losses.samples, 'sample')} lost in "
                f"{counted(losses.gaps, 'gap')}; "
                f"{counted(losses.breaks, 'break')} of unknown length; "
                f"{counted(losses.messages, 'message')} skipped"
            )
