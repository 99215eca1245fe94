"""Decides which of a channel's signals came from one emitter."""

from operator import itemgetter

import numpy as np

from renyiflow.numerics.samples import Array
from renyiflow.reports.logs import Events

# Two signals of one emitter are apart by so much of the narrower width, or a crystal's drift.
_NEAR, _DRIFT = 0.6, 10e-6
_WIDTH_RATIO = 3.0  # a measured width varies with the SNR
# Emitters that near are told apart by a gap in their lengths, their widths or their frequencies.
_LENGTH_GAP, _WIDTH_GAP = 2.0, 1.5  # ratios
_FREQUENCY_GAP = 0.2  # of a width
_FEWEST_APART, _LEAST_SHARE = 5, 0.02  # signals on each side of a gap
_STRAYS = 0.05  # of those on its smaller side may lie in it, as collisions and fades do
_SAME_LENGTH = 1.05  # as a ratio, for packets of one kind


def by_emitter(rows: Array, events: Events) -> list[Array]:
    """Either all of these signals have a frequency, or none has."""
    if np.isnan(events.frequency[rows[0]]):
        return [rows]
    groups = [part for near in _by_frequency(rows, events) for part in _split_at_gaps(near, events)]
    return _join_like_packets(groups, events)


def grouped(rows: Array, *keys: Array) -> list[Array]:
    order = np.lexsort(keys)
    is_new = np.any([each[order][1:] != each[order][:-1] for each in keys], axis=0)
    return np.split(rows[order], np.flatnonzero(is_new) + 1) if len(rows) else []


def median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def _by_frequency(rows: Array, events: Events) -> list[Array]:
    """The commonest frequency and width leads all that are near it, then the next, and so on.

    A signal that is near two leaders goes to the nearer.
    """
    # With no measured band, the frequency is the tuning, and only equal ones belong together.
    owners, counts, centres, widths = _cells(
        events.frequency[rows], np.fmax(events.width[rows], 1e-9)
    )
    leaders, distances = np.full(len(counts), -1), np.full(len(counts), np.inf)
    for cell in np.argsort(-counts, kind="stable").tolist():
        if leaders[cell] >= 0:
            continue
        centre, width = centres[cell], widths[cell]
        drift = _DRIFT * abs(centre) * (width > 1e-8)
        reach = max(_NEAR * width, drift)
        near = slice(
            centres.searchsorted(centre - reach), centres.searchsorted(centre + reach, "right")
        )
        offsets, ratios = abs(centres[near] - centre), abs(np.log(widths[near] / width))
        is_near = offsets <= np.maximum(_NEAR * widths[near], drift)
        distance = offsets / widths[near] + ratios
        is_led = is_near & (ratios <= np.log(_WIDTH_RATIO)) & (distance < distances[near])
        leaders[near][is_led], distances[near][is_led] = cell, distance[is_led]
    return grouped(rows, leaders[owners])


def _cells(frequencies: Array, widths: Array) -> tuple[Array, Array, Array, Array]:
    """Signals that are nearly alike share a cell, so that a long log is no more work to group.

    Returns each signal's cell, and each cell's count, mean frequency and mean width, by frequency.
    """
    sizes = 2 ** (np.round(2 * np.log2(widths)) / 2)
    places = np.round(4 * frequencies / sizes) + 1j * sizes
    _, owners, counts = np.unique(places, return_inverse=True, return_counts=True)
    centres, widths = (np.bincount(owners, each) / counts for each in (frequencies, widths))
    order = np.argsort(centres)
    return np.argsort(order)[owners], counts[order], centres[order], widths[order]


def _split_at_gaps(rows: Array, events: Events) -> list[Array]:
    """Split at the clearest gap, and then each side likewise."""
    fewest = max(_FEWEST_APART, int(_LEAST_SHARE * len(rows)))
    if len(rows) < 2 * fewest:
        return [rows]
    frequencies, widths = events.frequency[rows], events.width[rows]
    apart = np.maximum(_FREQUENCY_GAP * median(widths), _DRIFT * abs(frequencies[0]))
    with np.errstate(all="ignore"):
        measures = (  # each in units of its least gap
            np.emath.logn(_LENGTH_GAP, np.fmax(events.length[rows], 1e-12)),
            np.emath.logn(_WIDTH_GAP, np.fmax(widths, 1e-12)),
            frequencies / apart,
        )
    size, is_below = max((_widest_gap(each, fewest) for each in measures), key=itemgetter(0))
    if not size > 1:
        return [rows]
    return _split_at_gaps(rows[is_below], events) + _split_at_gaps(rows[~is_below], events)


def _widest_gap(values: Array, fewest: int) -> tuple[float, Array]:
    """Its size, and which values lie below it."""
    ordered, cuts = np.sort(values), np.arange(fewest, len(values) - fewest + 1)
    strays = (_STRAYS / 2 * np.minimum(cuts, len(values) - cuts)).astype(int)  # on each side
    lows, highs = ordered[cuts - 1 - strays], ordered[cuts + strays]
    best = np.nan_to_num(highs - lows).argmax()
    return float(np.nan_to_num(highs[best] - lows[best])), values < (lows[best] + highs[best]) / 2


def _join_like_packets(groups: list[Array], events: Events) -> list[Array]:
    """Packets of one length on one frequency are one emitter's, whatever their widths.

    A keyed carrier can measure ten times as wide when its sidebands rise out of the noise.
    """
    frequencies, widths, lengths = np.transpose([_packet(each, events) for each in groups])
    order, leaders = np.argsort(frequencies), np.arange(len(groups))
    reaches = np.searchsorted(frequencies[order], frequencies + _FREQUENCY_GAP * widths, "right")
    for place, group in enumerate(order.tolist()):
        if np.isnan(lengths[group] + widths[group]):
            continue
        near = order[place + 1 : reaches[group]]
        is_centred = frequencies[near] - frequencies[group] <= _FREQUENCY_GAP * widths[near]
        is_alike = abs(lengths[near] - lengths[group]) <= (_SAME_LENGTH - 1) * lengths[group]
        leaders[near[is_centred & is_alike]] = leaders[group]
    return grouped(np.concatenate(groups), leaders.repeat([len(each) for each in groups]))


def _packet(rows: Array, events: Events) -> tuple[float, float, float]:
    """The usual frequency, width and length. Where lengths vary, that is NaN."""
    lengths = np.sort(events.length[rows])
    shorter, usual, longer = lengths[np.arange(1, 4) * len(rows) // 4]
    is_steady = longer <= _SAME_LENGTH * shorter
    return (
        median(events.frequency[rows]),
        median(events.width[rows]),
        usual if is_steady else np.nan,
    )
