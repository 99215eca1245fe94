"""Turns the state in an older checkpoint into today's. Nothing else knows of older formats.

Version 1 held each block's private attributes, and records by the order of their fields. Where
today's state has no counterpart there, it is left to be learned again from the stream. Up to
version 2, a `Monitor` had no `BandSearch` or `ChangeSearch`. In version 3, the latter had at most
two layers, and announced nothing in the second.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from renyiflow.flowgraphs import attributes, encoding
from renyiflow.flowgraphs.attributes import Kept
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.contract import Node
from renyiflow.flowgraphs.migrated_estimators import BY_NAMES
from renyiflow.flowgraphs.stream import Floors, Frames, Mark, Tag
from renyiflow.state import Outdated, State, declared

_KEEPERS = " keepers"  # held the states of the attributes that saved themselves, each in a list
_CHUNK_FIELDS = (
    "samples", "rate", "start", "tags", "decimation", "quantity", "step", "delay", "centres",
    "events",
)  # fmt: skip
_FINGERPRINT_SAMPLES = 4096


def with_searches(saved: list[State], present: list[State]) -> list[State]:
    """The stored blocks, with a stateless search wherever there is one now."""
    saved, parents = list(saved), list[list[int]]()  # each one's place, and its parts yet to come
    for place, block in enumerate(present):
        while parents and not parents[-1][1]:
            parents.pop()
        if block["block"] in ("BandSearch", "ChangeSearch") and place <= len(saved):
            saved.insert(place, block | {"state": {"dict": []}})
            saved[parents[-1][0]]["parts"] += 1
        if parents:
            parents[-1][1] -= 1
        parents.append([place, block["parts"]])
    return saved


def from_version_3(block: Node, old: State) -> State:
    def layer(first: State, starts: State, seconds: State) -> State:
        return {
            "first": first,
            "starts": starts,
            # Of each open event's finding, the usual mean and deviation.
            "normals": {each[1]: each[4][5:7] for each in first["open"] if each[1] in starts},
            "seconds": {channel: layer(each, {}, {}) for channel, each in seconds.items()},
            "announced": [],
        }

    is_search = "ChangeSearch" in (base.__name__ for base in type(block).__mro__)
    return old | {"search": layer(**old["search"])} if is_search and old.get("search") else old


def from_version_1(blocks: Sequence[Node], encoded: list[Any], arrays: list[Any]) -> list[State]:
    is_live = any(getattr(block, "is_live", False) for block in blocks)
    builders = {"Tag": lambda fields: Tag(*fields), "Chunk": lambda fields: _chunk(fields, is_live)}
    states = _renewed(encoding.decode(encoded, arrays, builders), is_live)
    return [_migrated(*pair, is_live) for pair in zip(blocks, states, strict=True)]


def _migrated(block: Node, old: State, is_live: bool) -> State:
    kind: type = type(block)
    old = dict(old)
    keepers = old.pop(_KEEPERS, None)
    ours = [base.__name__ for base in kind.__mro__ if base.__module__.startswith("renyiflow.")]
    if keepers is None and not block.state.__module__.startswith("renyiflow."):
        return old  # the user's own state() made it, and their restore() takes it
    kept = {name: _one_or_all(block, name, states) for name, states in (keepers or {}).items()}
    new: State = {}
    for name in reversed(ours):
        if name in _BLOCKS:
            new |= _BLOCKS[name](old | kept | {"is_live": is_live}, block)
    if not kind.__module__.startswith("renyiflow."):
        theirs = old | {name: Kept(state) for name, state in kept.items()}
        inherited = attributes.assigned_by(kind, True) - attributes.assigned_by(kind, False)
        is_plain = not set(ours) & _BLOCKS.keys() - {"Source"}
        new |= {
            attributes.stored_name(kind, name): value
            for name, value in theirs.items()
            if name not in {*inherited, *declared(kind).values()}
            and (
                is_plain or name in attributes.assigned_by(kind, False) or _adds_state(block, name)
            )
        }
    return new


def _adds_state(block: Node, name: str) -> bool:
    """Whether the user's own `state()` adds this name to ours."""
    is_theirs = not block.state.__module__.startswith("renyiflow.")
    return is_theirs and name in block.state().keys() - declared(type(block))


def _one_or_all(block: Node, name: str, states: list[State]) -> Any:
    return states if type(getattr(block, name, None)) in (list, tuple) else states[0]


def _renewed(old: Any, is_live: bool) -> Any:
    """With the state of every estimator, file and block inside it turned into today's."""
    if type(old) in (list, tuple):
        return type(old)(_renewed(each, is_live) for each in old)
    if type(old) is not dict:
        return old
    if convert := BY_NAMES.get(frozenset(old)):
        return convert(old)
    new = {name: _renewed(each, is_live) for name, each in old.items()}
    return Outdated(new, lambda block: _migrated(block, new, is_live)) if _KEEPERS in new else new


def parameters_from_version_1(old: dict[str, str], present: dict[str, str]) -> dict[str, str]:
    """The estimator's default gap has changed, and `paper` no longer reports one."""

    def renewed(text: str, now: str | None) -> str:
        without = re.sub(r"\['gap', \w+\], ", "", text)
        return now if now and without == re.sub(r"\['gap', \w+\], ", "", now) else text

    is_ours = "scale" in old and "estimator" in old
    return {k: renewed(v, present.get(k)) for k, v in old.items() if not (is_ours and k == "gap")}


def _chunk(fields: list[Any], is_live: bool) -> Chunk:
    named = dict(zip(_CHUNK_FIELDS, fields, strict=False))
    del named["step"]
    if (centres := named.get("centres")) is not None:
        named["spacing"] = float(centres[1] - centres[0]) if len(centres) > 1 else None
        named["is_from_real"] = bool(centres[0] > 0)
    return Chunk(**named, is_live=is_live)


def _clock(
    index: int = 0,
    seconds: float = 0.0,
    rate: float | None = None,
    frequency: float | None = None,
    epoch: float | None = None,
) -> State:
    return {
        "rates": [(0, seconds - index / rate, rate)] if rate else [],
        "tunings": [] if frequency is None else [Mark(0, frequency)],
        "times": [Mark(0, epoch + seconds - index / rate)] if rate and epoch is not None else [],
    }


def _renamed(**names: str) -> Callable[[State, Any], State]:
    return lambda old, _: {new: old[was] for new, was in names.items()}


def _source(old: State, block: Any) -> State:
    place = {"position": old.get("position", 0), "rate": old.get("rate", block.rate)}
    return place | {"latest tuning": None, "latest time": None}


def _file_source(old: State, _: Any) -> State:
    position = old["position"]
    count = min(position, _FINGERPRINT_SAMPLES)
    probes = [[0, count], [position - count, count]] if position else []
    fingerprint = {"probes": probes, "checksum": old["fingerprint"]}
    return {"position_in_file": position, "fingerprint": fingerprint}


def _fan_in(old: State, _: Any) -> State:
    inputs = [
        {
            "backlog": [chunk.replace(tags=(), events=()) for chunk in backlog],
            "tags": [tag for chunk in backlog for tag in chunk.tags],
            "events": [event for chunk in backlog for event in chunk.events],
            "has_ended": has_ended,
            "clock": _clock(),
        }
        for backlog, has_ended in zip(old["_backlogs"], old["_ended"], strict=True)
    ]
    return {"inputs": inputs, "end": [], "events": []}


def _health(old: State, _: Any) -> State:
    powers, due, end = old["_floors"], old["_floors_due"], old["_end"]
    return {
        "clock": _clock(**old["_bearings"]),
        "channels": old["_channels"],
        "end": end,
        "floors": Floors(0, powers) if end else None,
        "next_floors": None if due is None else Floors(due * end.decimation, powers.copy()),
    }


def _detector(old: State, _: Any) -> State:
    if end := old["_end"]:
        length, is_iq = old["_frames"]["length"], old["_frames"]["axes"] == 2
        frames = Frames(length, is_iq, np.ones(end.channels, int))
        end = end.replace(stream=end.stream.replace(frames=frames))
    names = {"channels": "_channels", "blind_until": "_blind_until", "dropouts": "_holes"}
    same = _renamed(**names, seen="_seen", unseen="_unseen")(old, None)
    return same | {"clock": _clock(**old["_bearings"]), "end": end}


def _clips(old: State, _: Any) -> State:
    recent, tags = [], list(old["_tuning"])
    for chunk in old["_recent"]:
        recent.append(chunk.replace(stream=chunk.stream.after(tags)))
        tags += chunk.tags
    return {"recent": recent}


def _event_sink(old: State, _: Any) -> State:
    log = {"has_begun": True, "is_live": old["is_live"], "written": old["_written"]}
    return {
        "log": {name: old["file"][name] for name in ("size", "checksum")}
        | log
        | {"saved_at": math.inf}
    }


def _plot(old: State, _: Any) -> State:
    return {
        "overview": old["overview"],
        "first": old["_first"],
        "events": old.get("_events", []),
        "clock": _clock(frequency=old.get("_tuning") or None),
        "has_retuned": False,
        "file": None,
    }


# By the name of a block's class or of one of its bases, each of which gives its own part.
_BLOCKS: dict[str, Callable[[State, Any], State]] = {
    "Source": _source,
    "FileSource": _file_source,
    "NoiseSource": _renamed(generator="_rng"),
    "LiveSource": _renamed(has_begun="has_begun", gaps="_gaps", losses="losses"),
    "ZmqSource": _renamed(numbering="numbering"),
    "FanIn": _fan_in,
    "Map": lambda old, _: {"function": old.get("_function")},
    "Head": _renamed(remaining="remaining", finished="finished"),
    "Timestamp": _renamed(is_needed="_is_needed"),
    "Scaler": _renamed(scale="_scale"),
    "Entropy": _renamed(estimator="estimator", decimation="_decimation"),
    "Density": _renamed(estimator="estimator", decimation="_decimation"),
    "AdaptiveFilter": _renamed(estimator="estimator"),
    "FirFilter": _renamed(grouper="_grouper", decimation="_decimation"),
    "Channeliser": lambda old, _: {name: old.get(name) for name in ("grouper", "decimation")},
    "Statistics": _renamed(grouper="_grouper", decimation="_decimation"),
    "Health": _health,
    "Detector": _detector,
    "Clips": _clips,
    "FileSink": _renamed(file="file", first="first", count="count"),
    "CsvSink": lambda old, _: {"clock": _clock(*old.get("clock", ()))},
    "SigMFSink": _renamed(tags="tags", expected="_expected", has_warned="_has_warned"),
    "EventSink": _event_sink,
    "AnnotationSink": _renamed(events="_events"),
    "PlotSink": _plot,
    "Collect": lambda old, _: {"chunks": old["chunks"], "events": old.get("events", [])},
    "Callback": lambda old, _: {"function": old.get("_function")},
    "_Tally": _renamed(count="count"),
    "_Range": _renamed(count="count", blanks="blanks", low="low", high="high"),
    "_Census": _renamed(kinds="kinds", frames="frames"),
}
