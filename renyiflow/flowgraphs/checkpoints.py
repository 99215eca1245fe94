"""A whole flowgraph's state in one file: an .npz of arrays, with a JSON manifest among them."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from renyiflow.errors import CheckpointError, RenyiflowError
from renyiflow.flowgraphs import encoding, migrations
from renyiflow.flowgraphs.contract import Node, walk
from renyiflow.flowgraphs.parameters import describe
from renyiflow.storage.files import replacing

VERSION = 4


def _saved_blocks(graph: Node) -> list[Node]:
    return [block for block in walk(graph) if not block.is_view]


def _outline(block: Node) -> dict[str, Any]:
    parameters = {name: describe(value) for name, value in block.parameters().items()}
    parts = sum(not part.is_view for part in block._inner_blocks())
    return {"block": type(block).__name__, "parts": parts, "parameters": parameters}


def save(path: Path, graph: Node) -> int:
    """Returns the number of bytes written."""
    arrays: list[Any] = []
    blocks = [
        _outline(block) | {"state": encoding.encode(block.state(), arrays, str(block))}
        for block in _saved_blocks(graph)
    ]
    manifest = json.dumps({"version": VERSION, "blocks": blocks}).encode()
    with replacing(path) as file:
        np.savez(file, *arrays, manifest=np.frombuffer(manifest, np.uint8))
    return len(manifest) + sum(array.nbytes for array in arrays)


def load(path: Path, graph: Node) -> None:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            manifest = json.loads(archive["manifest"].tobytes())
            arrays = [archive[f"arr_{number}"] for number in range(len(archive) - 1)]
        version, saved = manifest["version"], manifest["blocks"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, EOFError):
        raise CheckpointError(f"{path} is not a renyiflow checkpoint, or is damaged") from None
    if version not in range(1, VERSION + 1):
        raise CheckpointError(f"{path} has format version {version}, from a newer renyiflow")

    blocks, restoring = _saved_blocks(graph), graph
    try:
        present = [_outline(block) for block in blocks]
        saved = migrations.with_searches(saved, present) if version < 3 else saved
        for old, new in zip(saved, present, strict=False) if version == 1 else ():
            old["parameters"] = migrations.parameters_from_version_1(
                old["parameters"], new["parameters"]
            )
        _check_same(path, saved, present)
        encoded = [entry["state"] for entry in saved]
        if version > 1:
            states = encoding.decode(encoded, arrays)
        else:
            states = migrations.from_version_1(blocks, encoded, arrays)
        for restoring, state in zip(blocks, states, strict=True):
            restoring.restore(
                migrations.from_version_3(restoring, state) if version == 3 else state
            )
    except RenyiflowError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise CheckpointError(f"{path} does not hold the state of {restoring}: {cause}") from error
    kept_to = max(block.kept_to for block in blocks)
    for block in blocks:
        if skip_to := getattr(block, "skip_to", None):
            skip_to(kept_to)


def _check_same(path: Path, saved: list[dict[str, Any]], present: list[dict[str, Any]]) -> None:
    shapes = [[(each["block"], each["parts"]) for each in side] for side in (saved, present)]
    if shapes[0] != shapes[1]:
        was, now = (", ".join(name for name, _ in shape if name != "Flowgraph") for shape in shapes)
        raise CheckpointError(f"{path} is from another flowgraph: it had {was}, and this has {now}")
    for old, new in zip(saved, present, strict=True):
        # Only saved names are compared, so a block can gain a parameter and still read its past.
        for name, was in old["parameters"].items():
            if (now := new["parameters"].get(name)) != was:
                raise CheckpointError(
                    f"{path} was saved with {old['block']}'s {name} = {was}, not {now}"
                )
