"""Mistakes in a flowgraph that can be refused before it runs."""

import os
import stat
from pathlib import Path
from typing import Any

from renyiflow.errors import WiringError
from renyiflow.flowgraphs.contract import Node, walk

_FILTERS = {"filtfilt", "lfilter", "sosfilt", "sosfiltfilt"}


def check_used_once(graph: Node) -> None:
    seen = set()
    for block in walk(graph):
        if id(block) in seen:
            raise WiringError(f"one {block} is used twice; a block has state, so make a second one")
        seen.add(id(block))


class FilterGuard:
    """Refuses a function's second chunk if it plainly filters each one afresh."""

    def __init__(self, function: Any) -> None:
        self._filter, self._was_called = _restarting_filter(function), False

    def note_call(self, block: Node) -> None:
        if self._filter and self._was_called:
            raise WiringError(
                f"{block} calls {self._filter}, which would start afresh with each chunk: "
                "use IirFilter(sos) or FirFilter(taps), which carry their state over"
            )
        self._was_called = True


def _restarting_filter(function: Any) -> str | None:
    """The filter of SciPy's that a function plainly calls with no state, if there is one."""
    keywords = getattr(function, "keywords", {})
    function = getattr(function, "func", function)  # of a partial
    words = {getattr(function, "__name__", ""), *keywords}
    if (code := getattr(function, "__code__", None)) and words.isdisjoint(_FILTERS):
        words |= {*code.co_names, *code.co_freevars}
        words |= {word for each in code.co_consts if isinstance(each, tuple) for word in each}
    return None if "zi" in words else min(words & _FILTERS, default=None)


def check_runnable(graph: Node, checkpoint: Path | None) -> None:
    for block in walk(graph):
        if block._has_run:
            raise WiringError(f"{block} has already run; a block has state, so make a new one")
    _check_files(graph, checkpoint)


def _check_files(graph: Node, checkpoint: Path | None) -> None:
    inputs = {_identity(file) for block in walk(graph) for file in block.reads()}
    outputs = [file for block in walk(graph) for file in block.writes()]
    written = set()
    for file in outputs + ([checkpoint] if checkpoint else []):
        identity, name = _identity(file), file if isinstance(file, Path) else "standard output"
        if identity is None:
            continue
        if identity in inputs:
            raise WiringError(f"{name} is also an input, and would be overwritten")
        if identity in written:
            raise WiringError(f"{name} would be written twice")
        written.add(identity)


def _identity(file: Path | int) -> object:
    """The same for every name of one regular file, and None for pipes and devices."""
    try:
        status = os.stat(file)  # noqa: PTH116  it may be a descriptor
    except FileNotFoundError:
        return Path(str(file)).resolve()
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
