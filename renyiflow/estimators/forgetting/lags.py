"""Which earlier samples each sample is compared with, and how much history that takes.

A pair's weight falls as (1 − λ)^lag, so the lags are drawn from that distribution. It is cut into
strata of equal weight, and each group of samples takes one lag from each stratum, at a place that
moves from group to group. No period can stay in step with them, as it can with fixed lags.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from renyiflow.numerics.groups import CYCLE
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import Array

MAX_LAGS = 512  # past this, the noise of choosing among pairs is far below that of the samples
MAX_HISTORY = 1 << 28  # values, over all channels

_REACH = 3  # memories of 1/λ samples. Older pairs have 5% of the weight, which nearer ones share
_SHORTEST_MEMORY = 16  # samples, so that a large λ still has distinct lags to choose among
_FEWEST_SLOTS, _MOST_SLOTS = 3, 2048
_GOLDEN = (math.sqrt(5) - 1) / 2


class Lags(NamedTuple):
    table: Array  # a row for each age of a history that is still filling, and then CYCLE rows
    slots: int  # groups in the history, the one being filled included
    thinning: int  # the history keeps one group in so many


@functools.lru_cache(16)
def plan(forgetting: float, count: int, gap: int, rows: int) -> Lags:
    """For `rows` axes over all channels. Lags count the samples that the history has kept."""
    memory = max(-1 / math.log1p(-forgetting), _SHORTEST_MEMORY)
    needed = math.ceil((gap + _REACH * memory) / GROUP)
    affordable = min(max(MAX_HISTORY // (rows * GROUP) - 1, _FEWEST_SLOTS), _MOST_SLOTS)
    thinning = min(-(-needed // (affordable - 1)), 1 << 30)
    full = min(-(-needed // thinning), affordable - 1)

    count, numbers = min(count, MAX_LAGS), np.arange(full + CYCLE)[:, None]
    farthest = GROUP * np.clip(numbers, 1, full)
    nearest = 1 + np.minimum(max(gap // thinning, min(gap, GROUP // 2)), farthest * 7 // 8)
    # RandomState's stream is the same in every NumPy, so readings are too.
    places = (np.random.RandomState(0).random_sample(count) + _GOLDEN * numbers) % 1
    # The nearest come last, when the group's own samples have had time to reach the cache.
    quantiles = (np.arange(count)[::-1] + places) / count
    memory = min(memory / thinning, 1e9)
    spans = -memory * np.log1p(quantiles * np.expm1((nearest - farthest - 1) / memory))
    table = np.minimum(nearest + spans.astype(np.int32), farthest).astype(np.int32)
    return Lags(table, full + 1, thinning)
