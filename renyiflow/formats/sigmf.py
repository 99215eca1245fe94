"""SigMF recordings: a JSON description beside raw samples."""

import datetime
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from renyiflow.errors import FormatError, RenyiflowError, require_count, require_positive
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import RawRecording

SUFFIXES = META, DATA = ".sigmf-meta", ".sigmf-data"
CAPTURE_KEYS = "frequency", "time", "gap", "index"  # the last is the stream's own, after a gap


def pair(path: Path) -> tuple[Path, Path]:
    """The metadata and data files of a recording that is given by either, or by their stem."""
    stem = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
    return stem.with_name(stem.name + META), stem.with_name(stem.name + DATA)


def open_sigmf(path: Path) -> RawRecording:
    meta, data = pair(path)
    try:
        recording = _described(json.loads(meta.read_bytes()), data)
    except KeyError as error:
        raise FormatError(f"{meta} has no {error} field") from None
    except RenyiflowError as error:
        raise FormatError(f"{meta}: {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"{meta} is not SigMF metadata: {error}") from None
    recording.files.append(meta)
    return recording


def _described(metadata: dict[str, Any], data: Path) -> RawRecording:
    fields, captures = metadata["global"], metadata.get("captures") or [{}]
    if any(capture.get("core:header_bytes") for capture in captures[1:]):
        raise FormatError("header bytes after the first capture are not supported")
    recording = RawRecording.at(
        data.with_name(fields.get("core:dataset", data.name)),
        Datatype.named(fields["core:datatype"]),
        require_count("core:num_channels", fields.get("core:num_channels", 1)),
        require_count("core:header_bytes", captures[0].get("core:header_bytes", 0), least=0),
        require_count("core:trailing_bytes", fields.get("core:trailing_bytes", 0), least=0),
    )
    recording.format = f"SigMF {recording.format}"
    if "core:sample_rate" in fields:
        recording.rate = require_positive("core:sample_rate", fields["core:sample_rate"])
    for capture in captures:
        index = int(capture.get("core:sample_start", 0))
        if "core:frequency" in capture:
            recording.tags.append((index, "frequency", float(capture["core:frequency"])))
        if "core:datetime" in capture:
            moment = datetime.datetime.fromisoformat(capture["core:datetime"])
            seconds = moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
            recording.tags.append((index, "time", seconds))
    return recording


def metadata(
    datatype: Datatype,
    channels: int,
    rate: float | None,
    description: str,
    tags: Iterable[tuple[int, str, Any]],
) -> str:
    """The text of a .sigmf-meta file. Each tag, which has one of CAPTURE_KEYS, starts a capture."""
    fields = {
        "core:datatype": datatype.name,
        "core:description": description,
        "core:num_channels": channels,
        "core:recorder": "renyiflow",
        "core:version": "1.2.0",
    } | ({"core:sample_rate": rate} if rate else {})
    captures: list[dict[str, Any]] = [{"core:sample_start": 0}]
    for index, key, value in tags:
        if index > captures[-1]["core:sample_start"]:
            tuning = {name: held for name, held in captures[-1].items() if name == "core:frequency"}
            captures.append({"core:sample_start": index} | tuning)
        if key == "frequency":
            captures[-1]["core:frequency"] = float(value)
        elif key == "index":
            captures[-1]["core:global_index"] = value
        elif key == "time":
            moment = datetime.datetime.fromtimestamp(value, datetime.UTC)
            captures[-1]["core:datetime"] = moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return json.dumps({"global": fields, "captures": captures, "annotations": []}, indent=2) + "\n"
