"""Events as the annotations of a SigMF metadata file."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from renyiflow.formats import sigmf
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import StoredRecording
from renyiflow.formats.recording import Recording
from renyiflow.formats.sigmf import Fields

_PLACED = "kind", "start", "stop", "seconds", "duration", "time", "frequency", "band"


def annotated(recording: Recording, events: Iterable[dict[str, Any]], path: Path) -> str:
    """The text for `path`: the recording's own metadata if it has any, with the events added."""
    own = recording.files[-1]
    if isinstance(own, Path) and own.suffix.lower() == sigmf.META:
        metadata = json.loads(own.read_bytes())
    else:
        metadata = _described(recording, path)
    offset = metadata["global"].get("core:offset") or 0
    ours = [_annotation(event, recording, offset) for event in events]
    metadata["annotations"] = sorted(
        [*(metadata.get("annotations") or []), *ours],
        key=lambda each: each.get("core:sample_start", 0),
    )
    return json.dumps(metadata, indent=2) + "\n"


def _described(recording: Recording, path: Path) -> Fields:
    """Bare samples beside it are named as its dataset, so that SigMF tools can open the two."""
    floats = Datatype.named("cf32" if recording.is_iq else "f32")
    datatype = getattr(recording, "datatype", floats)
    tags = [(recording.position_of(index), key, value) for index, key, value in recording.tags]
    metadata: Fields = json.loads(
        sigmf.metadata(
            datatype, recording.channels, recording.rate, Path(recording.name).name, tags
        )
    )
    samples = Path(str(recording.files[0]))
    is_bare = isinstance(recording, StoredRecording) and recording.extents[-1].offset == 0
    if (
        is_bare
        and not sigmf.is_archive(samples)
        and samples.resolve().parent == path.resolve().parent
    ):
        metadata["global"]["core:dataset"] = samples.name
    else:
        metadata["global"]["core:metadata_only"] = True
    return metadata


def _annotation(event: dict[str, Any], recording: Recording, offset: int) -> Fields:
    start, stop = (recording.position_of(event[end]) for end in ("start", "stop"))
    fields = {
        "core:sample_start": offset + start,
        "core:sample_count": stop - start,
        "core:label": event["kind"],
        "core:generator": "renyiflow",
        "core:comment": ", ".join(f"{key} {event[key]}" for key in event if key not in _PLACED),
    }
    if "band" in event:
        fields["core:freq_lower_edge"], fields["core:freq_upper_edge"] = event["band"]
    return fields
