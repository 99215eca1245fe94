"""Checks what a rig's monitor wrote against what its sender is known to have sent."""

import collections

import numpy as np

from benchmarks.endurance import radio
from benchmarks.endurance.rig import CHANNELS, FRAME

_SPAN = CHANNELS * FRAME  # samples in a row of the track


def audit(rig):
    """Returns counts, or raises AssertionError."""
    events = rig.events()
    gaps = [event for event in events if event["kind"] == "gap"]
    rows = np.loadtxt(rig.folder / "h.csv", np.int64, delimiter=",", skiprows=1, usecols=0)
    _check_track(rows, gaps)
    found, shifts = _identify(event for event in events if event["kind"] == "invalid")
    assert sorted(shifts) == list(range(rig.lives)), "a life of the sender was never heard"
    breaks = [gap["start"] for gap in gaps if gap["samples"] is None]
    assert len(breaks) == rig.lives - 1, f"{rig.lives - 1} restarts, but breaks at {breaks}"
    edges, missed = [rows[0], *breaks, rows[-1]], 0
    for life, shift in shifts.items():
        sent = int((rig.folder / f"sent-{life}").read_text().split()[-1])
        for period in range(sent // radio.PERIOD):
            start = shift + period * radio.PERIOD + radio.BURST_AT
            stop = start + radio.burst_length(life, period) + 8192  # with the pause that ends it
            if edges[life] < start and stop < edges[life + 1] and (life, period) not in found:
                assert _meets(gaps, start, stop), f"the burst at {start} is in no event and no gap"
                missed += 1
    lost = int((np.diff(rows) - _SPAN).sum())
    kinds = collections.Counter(event["kind"] for event in events)
    return {
        "Samples processed": len(rows) * _SPAN,
        "Samples in gaps": lost,
        "Sender restarts": rig.lives - 1,
        "Monitor resumptions": len(rig.open_files) - 1,
        "NaN bursts found at their place": len(found),
        "NaN bursts in gaps": missed,
        "Signals": kinds["signal"],
    }


def _meets(gaps, start, stop):
    return any(gap["start"] <= stop and start <= gap["stop"] for gap in gaps)


def _check_track(rows, gaps):
    """Every index is in one row, or within a frame of a gap."""
    steps = np.diff(rows)
    assert steps.min() == _SPAN, "samples were processed twice"
    for before, after in zip(rows[:-1][steps > _SPAN], rows[1:][steps > _SPAN], strict=True):
        reached = before + _SPAN
        for gap in sorted(gaps, key=lambda gap: gap["start"]):
            reached = max(reached, gap["stop"] + _SPAN) if gap["start"] <= reached else reached
        assert reached >= after, f"samples {before} to {after} are in no gap"


def _identify(bursts):
    """Within a life of the sender, its offsets and our indices must keep a fixed distance."""
    found, shifts = set(), {}
    for event in bursts:
        life, period = radio.burst_named(event["samples"])
        shift = event["start"] - period * radio.PERIOD - radio.BURST_AT
        assert shifts.setdefault(life, shift) == shift, f"{event} is out of place"
        assert (life, period) not in found, f"{event} is reported twice"
        assert event["frequency"] == radio.tuning(life, period), f"{event} has a stale tuning"
        found.add((life, period))
    return found, shifts
