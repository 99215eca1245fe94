"""A whole flowgraph's state in one file: an .npz of arrays, with a JSON manifest among them."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from renyiflow.errors import CheckpointError, naming
from renyiflow.flowgraphs import saving
from renyiflow.flowgraphs.block import Block, Source, walk

VERSION = 1


def _saved_blocks(graph: Block) -> list[Block]:
    return [block for block in walk(graph) if not block.is_view]


def _outline(block: Block) -> dict[str, Any]:
    parameters = {name: saving.describe(value) for name, value in block.parameters().items()}
    parts = sum(not part.is_view for part in block.parts())
    return {"block": type(block).__name__, "parts": parts, "parameters": parameters}


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Replace a file in one step, so that a kill at any moment leaves a whole one."""
    if path.exists() and not path.is_file():
        with naming(path), path.open("wb") as device:
            yield device
        return
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{target.name}.part")
    try:
        with naming(path), draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def save(path: Path, graph: Block) -> None:
    arrays: list[Any] = []
    blocks = [
        _outline(block) | {"state": saving.encode(block.state(), arrays, repr(block))}
        for block in _saved_blocks(graph)
    ]
    manifest = json.dumps({"version": VERSION, "blocks": blocks}).encode()
    with replacing(path) as file:
        np.savez(file, *arrays, manifest=np.frombuffer(manifest, np.uint8))


def load(path: Path, graph: Block) -> None:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            manifest = json.loads(archive["manifest"].tobytes())
            arrays = [archive[f"arr_{number}"] for number in range(len(archive) - 1)]
        version, saved = manifest["version"], manifest["blocks"]
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
        raise CheckpointError(f"{path} is not a renyiflow checkpoint, or is damaged") from None
    if version != VERSION:
        raise CheckpointError(f"{path} has format version {version}, from a newer renyiflow")

    blocks = _saved_blocks(graph)
    _check_same(path, saved, [_outline(block) for block in blocks])
    for block, entry in zip(blocks, saved, strict=True):
        block.restore(saving.decode(entry["state"], arrays))
    kept_to = max(block.kept_to for block in blocks)
    for block in blocks:
        if isinstance(block, Source):
            block.skip_to(kept_to)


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
