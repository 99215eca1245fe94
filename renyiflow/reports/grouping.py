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
_FREQUENCY_GAP = 0.1  # of a width
_FEWEST = 5  # signals, to show a pattern
_CLEAR = 2.0  # times the scatter of the signals on either side, for a gap to be believed
_STRAYS = 0.05  # of those on its smaller side may lie in it, as collisions and fades do
_STEADY = 1.05  # the ratio within which a length or a width counts as fixed


def by_emitter(rows: Array, events: Events) -> list[Array]:
    """Either all of these signals have a frequency, or none has."""
    if np.isnan(events.frequency[rows[0]]):
        return [rows]
    groups = [part for near in _by_frequency(rows, events) for part in _split_at_gaps(near, events)]
    return _join_keyed(groups, events)


def grouped(rows: Array, *keys: Array) -> list[Array]:
    order = np.lexsort(keys)
    is_new = np.any([each[order][1:] != each[order][:-1] for each in keys], axis=0)
    return np.split(rows[order], np.flatnonzero(is_new) + 1) if len(rows) else []


def _by_frequency(rows: Array, events: Events) -> list[Array]:
    # With no measured band, the frequency is the tuning, and only equal ones belong together.
    frequencies, widths = events.frequency[rows], np.fmax(events.width[rows], 1e-9)
    # Signals that are nearly alike start in one group, so that a long log is no more work.
    sizes = 2 ** (np.round(2 * np.log2(widths)) / 2)
    labels = np.round(4 * frequencies / sizes) + 1j * sizes
    # Drift comes second, as it may reach across several channels, and must take each one whole.
    for drift in 0, _DRIFT:
        _, owners, counts = np.unique(labels, return_inverse=True, return_counts=True)
        centres, sizes = (np.bincount(owners, each) / counts for each in (frequencies, widths))
        order = np.argsort(centres)
        leaders = _leaders(counts[order], centres[order], sizes[order], drift)
        labels = leaders[np.argsort(order)][owners]
    return grouped(rows, labels)


def _leaders(counts: Array, centres: Array, widths: Array, drift: float) -> Array:
    """For groups in order of frequency. The largest leads those near it, then the next, and so on.

    A group that is near two leaders goes to the nearer.
    """
    leaders, distances = np.full(len(counts), -1), np.full(len(counts), np.inf)
    drifts = drift * abs(centres) * (widths > 1e-8)
    reaches = np.maximum(_NEAR * widths, drifts)
    firsts = centres.searchsorted(centres - reaches)
    stops = centres.searchsorted(centres + reaches, "right")
    for group in np.argsort(-counts, kind="stable").tolist():
        if leaders[group] >= 0:
            continue
        near = slice(firsts[group], stops[group])
        offsets = abs(centres[near] - centres[group])
        ratios = abs(np.log(widths[near] / widths[group]))
        distance = offsets / widths[near] + ratios
        is_near = (offsets <= reaches[near]) & (ratios <= np.log(_WIDTH_RATIO))
        is_led = is_near & (distance < distances[near])
        leaders[near][is_led], distances[near][is_led] = group, distance[is_led]
    return leaders


def _split_at_gaps(rows: Array, events: Events) -> list[Array]:
    """Split at the widest gap, and then each side likewise."""
    if len(rows) < 2 * _FEWEST:
        return [rows]
    lengths, widths = (np.fmax(each[rows], 1e-12) for each in (events.length, events.width))
    frequencies = events.frequency[rows]
    size, is_below = _widest_gap(frequencies / (_FREQUENCY_GAP * np.median(widths)))
    if size > 1 and _has_drifted(rows[is_below], rows[~is_below], events):
        size = 0
    gaps = [
        (size, is_below),
        _widest_gap(np.log(lengths) / np.log(_LENGTH_GAP)),
        _widest_gap(np.log(widths) / np.log(_WIDTH_GAP)),
    ]
    size, is_below = max(gaps, key=itemgetter(0))
    if not size > 1:
        return [rows]
    return _split_at_gaps(rows[is_below], events) + _split_at_gaps(rows[~is_below], events)


def _widest_gap(values: Array) -> tuple[float, Array]:
    """The size of the widest clear one, or zero, and which values lie below it."""
    ordered, cuts = np.sort(values), np.arange(_FEWEST, len(values) - _FEWEST + 1)
    smaller = np.minimum(cuts, len(values) - cuts)
    strays, beside = (_STRAYS / 2 * smaller).astype(int), np.maximum(smaller // 2, _FEWEST - 1)
    lows, highs = ordered[cuts - 1 - strays], ordered[cuts + strays]
    scatter = np.maximum(lows - ordered[cuts - 1 - beside], ordered[cuts + beside] - highs)
    sizes = np.where(highs - lows > _CLEAR * scatter, highs - lows, 0)
    best = sizes.argmax()
    return float(sizes[best]), values <= lows[best] + sizes[best] / 2


def _has_drifted(lower: Array, upper: Array, events: Events) -> bool:
    """Whether one frequency follows the other in time, and a crystal could have moved so far."""
    below, above = events.frequency[lower].max(), events.frequency[upper].min()
    earlier, later = sorted((events.start[lower], events.start[upper]), key=np.min)
    return bool(above - below < _DRIFT * abs(above) and earlier.max() < later.min())


def _join_keyed(groups: list[Array], events: Events) -> list[Array]:
    """A keyed carrier can measure ten times as wide when its sidebands rise out of the noise.

    So a group with a fixed length and a varying width takes in the others that have its frequency
    and length, if they are wider and stronger, or narrower and weaker.
    """
    rows, counts = np.concatenate(groups), np.array([len(each) for each in groups])
    frequencies, widths, lengths, powers = (
        _quartiles(column[rows], counts)
        for column in (events.frequency, events.width, events.length, events.power)
    )
    is_fixed = lengths[2] <= _STEADY * lengths[0]
    is_keyed = is_fixed & (widths[2] > _STEADY * widths[0]) & (counts >= _FEWEST)
    frequency, width, length, power = frequencies[1], widths[1], lengths[1], powers[1]
    leaders, order = np.arange(len(groups)), np.argsort(frequency)
    reach = _FREQUENCY_GAP * width
    firsts, stops = frequency[order].searchsorted([frequency - reach, frequency + reach])
    for keyed in np.flatnonzero(is_keyed).tolist():
        near = order[firsts[keyed] : stops[keyed]]
        is_same = (
            is_fixed[near]
            & (abs(frequency[near] - frequency[keyed]) <= reach[near])
            & (abs(length[near] - length[keyed]) <= (_STEADY - 1) * length[keyed])
            & ((width[near] - width[keyed]) * (power[near] - power[keyed]) > 0)
        )
        leaders[near[is_same]] = leaders[keyed]
    return grouped(rows, leaders.repeat(counts))


def _quartiles(values: Array, counts: Array) -> Array:
    """(3, groups), for groups of these sizes that follow one another."""
    ordered = values[np.lexsort((values, np.arange(len(counts)).repeat(counts)))]
    return np.asarray(ordered[counts.cumsum() - counts + np.outer([1, 2, 3], counts) // 4])
