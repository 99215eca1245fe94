"""The estimators' part of `migrations`. Users' blocks may hold these states anywhere."""

from collections.abc import Callable
from typing import Any

import numpy as np

from renyiflow.state import State

_GROUP = 32
_WIDTHS = {1: 0.1, 2: 0.25}  # by axes, in deviations. The estimator moves on to its own


def _scales(trackers: Any) -> State:
    """From records that begin with the means, the variance and the age in samples."""
    mean_x, mean_y, variance, age = np.moveaxis(trackers, -1, 0)[:4]
    zero, has_varied = np.zeros_like(age), variance > 0
    return dict.fromkeys(["calm", "step", "repeats"], zero) | {
        "mean_x": mean_x,
        "mean_y": mean_y,
        "deviation": np.sqrt(variance),
        "groups": has_varied * age / _GROUP,
        "age": has_varied * 2.0,
        "last_x": zero + np.nan,
        "last_y": zero + np.nan,
    }


def _scaler(old: State) -> State:
    if not (channels := len(old["trackers"])):
        return {}
    held = np.zeros((channels, old["axes"], _GROUP), np.float32)
    return {"held": held, "filled": np.zeros(channels, np.int64)} | _scales(old["trackers"])


def _forgetting(old: State) -> State:
    history, potentials = old["history"], old["potentials"]
    channels, rows, _ = history.shape
    trackers = old["trackers"] if old["trackers"].ndim == 3 else old["trackers"][:, None]
    if trackers.shape[2] <= 1:  # the literal recursion, with or without a tracked variance
        kept = {name: old[name] for name in old.keys() - {"trackers"}}
        return kept | {"variances": trackers.prod(axis=2)}
    scales = _scales(trackers)
    axes = rows // scales["age"].shape[1]
    # The latest samples, repeated if they are too few, become two whole groups.
    ring = np.zeros((channels, rows, 3 * _GROUP), history.dtype)
    for row, count in enumerate(np.minimum(old["seen"], history.shape[2])):
        if count:
            ring[row, :, : 2 * _GROUP] = history[row][:, -1 - np.arange(2 * _GROUP)[::-1] % count]
    widths = scales["deviation"] * _WIDTHS.get(rows, 0.4)
    with np.errstate(all="ignore"):
        entropies = -potentials if rows > axes else -np.log(potentials)
        volumes = axes * np.log(np.sqrt(2 * np.pi) * widths).sum(axis=1)
        is_known = (entropies != 0) & widths.all(axis=1)
        overlaps = np.where(is_known, np.exp(np.minimum(volumes - entropies, 0)), 0)
    groups = is_known * scales["groups"].min(axis=1)
    return {f"scale_{name}": field for name, field in scales.items()} | {
        "history": ring,
        "slot": np.full(channels, 2),
        "seen": old["seen"] - old["seen"] % _GROUP,
        "skipped": old["skipped"],
        "widths": widths,
        "latest": np.where(entropies != 0, entropies, np.nan),
        "overlap_exact": overlaps,
        "overlap_squared": overlaps * 0.5 ** (rows / 2),
        "overlap_groups": groups,
        "overlap_smooth": overlaps,
        "overlap_samples": groups * _GROUP,
    }


def _exact(old: State) -> State:
    new = dict(old)
    opening = new.pop("opening")
    added = opening and {
        "stride": 1,
        "position": 0,
        "recent": opening["points"],
        "steps": [],
        "is_settled": False,
    }
    return new | {"reservoir": opening and opening | added}


def _adaptive(old: State) -> State:
    return old | {"centres": np.pad(old["centres"], [(0, 0), (0, 0), (0, 0), (0, 3)])}


# By the names in a state of version 1.
BY_NAMES: dict[frozenset[str], Callable[[State], State]] = {
    frozenset(["axes", "trackers"]): _scaler,
    frozenset(["history", "trackers", "potentials", "seen", "skipped"]): _forgetting,
    frozenset(["axes", "sigma", "totals", "grid", "opening"]): _exact,
    frozenset(
        ["history", "weights", "lead", "gradient", "totals", "centres", "skipped"]
    ): _adaptive,
    frozenset(["size", "checksum"]): lambda old: old | {"unconfirmed": 0},
}
