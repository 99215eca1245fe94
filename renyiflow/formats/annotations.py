"""Events as the annotations of a SigMF metadata file."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from renyiflow.errors import FormatError
from renyiflow.events import Event
from renyiflow.formats import sigmf
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import StoredRecording
from renyiflow.formats.recording import Recording
from renyiflow.formats.sigmf import Fields

logger = logging.getLogger(__name__)

_PLACED = "kind", "start", "stop", "seconds", "duration", "time", "frequency", "band"


def metadata_to_annotate(recording: Recording, path: Path) -> Fields:
    """What `path` starts from: the recording's own metadata, less the events of earlier runs."""
    own = recording.files[-1]
    if not (isinstance(own, Path) and own.suffix.lower() == sigmf.META):
        return _described(recording, path)
    metadata: Fields = json.loads(own.read_bytes())
    annotations = metadata.get("annotations") or []
    if not (isinstance(annotations, list) and all(map(_is_placed, annotations))):
        raise FormatError(
            f"{own}: annotations must be a list of objects, each with a number as core:sample_start"
        )
    theirs = [each for each in annotations if not sigmf.is_our_annotation(each)]
    samples = Path(str(recording.files[0]))
    if _is_beside(samples, path) and samples != sigmf.pair(path)[1]:
        metadata["global"]["core:dataset"] = samples.name
    return metadata | {"annotations": theirs}


def _is_beside(samples: Path, path: Path) -> bool:
    """SigMF lets metadata name its samples only if they are a file in its own folder."""
    is_beside = not sigmf.is_archive(samples) and samples.resolve().parent == path.resolve().parent
    if not is_beside:
        logger.warning("SigMF tools will open %s only if it is in the folder of the samples", path)
    return is_beside


def _is_placed(annotation: object) -> bool:
    return isinstance(annotation, dict) and isinstance(_start_of(annotation), int | float)


def _start_of(annotation: Fields) -> Any:
    return annotation.get("core:sample_start", 0)


def annotated(metadata: Fields, recording: Recording, events: Iterable[Event]) -> bytes:
    offset = int(metadata["global"].get("core:offset") or 0)
    ours = [_annotation(event, recording, offset) for event in events if event["kind"] != "onset"]
    annotations = sorted([*metadata["annotations"], *ours], key=_start_of)
    return sigmf.as_text(metadata | {"annotations": annotations})


def adds_only_events(path: Path, metadata: Fields) -> bool:
    """Whether a file holds nothing but this metadata, or renyiflow's own, and events."""
    if sigmf.pair(path)[1].exists():
        return False  # it belongs to the samples beside it
    try:
        found = json.loads(path.read_bytes())
        theirs = [each for each in found["annotations"] if not sigmf.is_our_annotation(each)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
    return bool(sigmf.as_written_by_us(path)) or found | {"annotations": theirs} == metadata


def _described(recording: Recording, path: Path) -> Fields:
    """Samples that lie beside it in one piece are named as its dataset, for SigMF tools."""
    floats = Datatype.named("cf32" if recording.is_iq else "f32")
    datatype = getattr(recording, "datatype", floats)
    tags = [(recording.position_of(index), key, value) for index, key, value in recording.tags]
    name = Path(recording.name).name
    metadata = sigmf.metadata(datatype, recording.channels, recording.rate, name, tags)
    samples = Path(str(recording.files[0]))
    if (
        isinstance(recording, StoredRecording)
        and len(recording.extents) == 1
        and _is_beside(samples, path)
    ):
        header = recording.extents[0].offset
        trailer = samples.stat().st_size - header - (recording.length or 0) * recording.frame
        metadata["global"]["core:dataset"] = samples.name
        if header:
            metadata["captures"][0]["core:header_bytes"] = header
            metadata["global"] |= {"core:trailing_bytes": trailer} if trailer else {}
    else:
        metadata["global"]["core:metadata_only"] = True
    return metadata


def _annotation(event: Event, recording: Recording, offset: int) -> Fields:
    start, stop = (offset + recording.position_of(event[end]) for end in ("start", "stop"))
    band = whole_band(recording.rate, event.get("frequency"), recording.is_iq)
    return annotation(event, start, stop, band)


def whole_band(rate: float | None, tuning: float | None, is_iq: bool) -> list[float] | None:
    return [(tuning or 0) - rate / 2 * is_iq, (tuning or 0) + rate / 2] if rate else None


def annotation(event: Event, start: int, stop: int, band: list[float] | None) -> Fields:
    """Of an event at these positions in a file. `band` stands in if the event has none."""
    fields = {
        "core:sample_start": start,
        "core:sample_count": stop - start,
        "core:label": event["kind"],
        "core:generator": "renyiflow",
        "core:comment": ", ".join(
            f"{key} {value}" for key, value in event.items() if key not in _PLACED
        ),
    }
    if band := event.get("band", band):
        fields["core:freq_lower_edge"], fields["core:freq_upper_edge"] = band
    return fields
