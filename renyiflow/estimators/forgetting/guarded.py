"""The default estimator: its settings, and its engine on the CPU."""

import copy
import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from renyiflow.errors import require_count, require_positive
from renyiflow.estimators.forgetting import kernels, lags
from renyiflow.estimators.forgetting.group_loop import kernel_for
from renyiflow.estimators.forgetting.memory import Memory
from renyiflow.estimators.forgetting.reference import Reference
from renyiflow.numerics import groups
from renyiflow.numerics.group_rules import Settings
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import Array, axes_of, fits_float32, interleaved
from renyiflow.numerics.threads import TILE_SAMPLES, get_threads, run_by_rows, run_jobs
from renyiflow.state import State

MAX_WINDOW = 1 << 20

_SIGMAS = {1: 0.1, 2: 0.25}  # by the number of axes, as fractions of the tracked deviation
_LEADS = 4  # in a piece at least, so that guessing is a small part of the work
_LONGEST_COPY = 2 * TILE_SAMPLES  # of samples that the kernel cannot read as they lie
_NO_STEPS = np.empty((0, 0, 0))


@dataclasses.dataclass(frozen=True)
class Config:
    """Other measures than entropy change its kernel, its defaults and what it remembers."""

    memory: ClassVar[type[Memory]] = Memory
    sums_for_each_lag: ClassVar[int] = 1
    has_pairs_on_gpu: ClassVar[bool] = False

    forgetting: float
    window: int
    gap: int | None
    sigma: float | None
    reference: Reference | None = None

    @classmethod
    def checked(cls, forgetting: float, window: int, gap: int | None, sigma: float | None) -> Self:
        return cls(
            require_positive("forgetting", forgetting, most=0.5),
            require_count("window", window, most=MAX_WINDOW),
            None if gap is None else require_count("gap", gap, least=0, most=MAX_WINDOW),
            None if sigma is None else require_positive("sigma", sigma, 1e-4, 1e2),
        )

    def kernel(self, axes: int, dimensions: int) -> Callable[..., None]:
        return kernel_for(kernels.entropy, axes, 1 if dimensions == 1 else None)

    def default_sigma(self, axes: int, dimensions: int) -> float:
        """The kernel's width, as a fraction of the tracked deviation.

        Neighbours grow rare as axes are added. Past two, this is the width at which the kernel of a
        pair of Gaussian samples has a deviation of about 8 times its mean, so readings stay steady.
        """
        ratio = 64 ** (-2 / (axes * dimensions)) / 2  # σ² / (2 + σ²)
        return _SIGMAS.get(axes * dimensions) or math.sqrt(2 * ratio / (1 - ratio))

    def default_gap(self, axes: int, dimensions: int) -> int:
        """The nearest lags make oversampled noise read low, but a tone reads high without them.

        So they are left out only while they hold little of the weight. With more than two axes they
        may hold all of the overlap.
        """
        return min(int(0.0061 / self.forgetting), 3) if axes * dimensions <= 2 else 0

    @property
    def lead(self) -> int:
        return groups.lead_for(self.forgetting) + (self.gap or 0)

    def parameters(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in ("forgetting", "window", "gap", "sigma")}
        return (
            {"scale": "guarded"}
            | given
            | ({"reference": self.reference.digest} if self.reference else {})
        )

    def plan(self, shape: tuple[int, int, int]) -> lags.Lags:
        gap = self.default_gap(*shape[1:]) if self.gap is None else self.gap
        return lags.plan(self.forgetting, self.window, gap, math.prod(shape))

    def lead_on_gpu(self, shape: tuple[int, int, int]) -> float:
        """Which groups a thinned history keeps cannot be told there from a piece's state."""
        lead = groups.lead_for(self.forgetting, groups.MEMORIES_ON_GPU) + (self.gap or 0)
        return lead if self.plan(shape).thinning == 1 else math.inf

    def settings(self, shape: tuple[int, int, int], itemsize: int) -> Settings:
        (_, axes, dimensions), plan = shape, self.plan(shape)
        return groups.settings_for(
            self.forgetting,
            axes,
            itemsize,
            dimensions=dimensions,
            sigma=self.sigma or self.default_sigma(axes, dimensions),
            lags=plan.table.shape[1],
            oldest=plan.slots - 1,
        )

    def fresh(self, channels: int, axes: int, dimensions: int) -> Memory:
        return self.memory.fresh(channels, axes, dimensions, np.dtype(np.float32))

    def restored(self, state: State) -> Memory:
        memory = self.memory.restored(state)
        memory.check(self.plan(memory.shape).slots, self.settings(memory.shape, 8))
        return memory


class CpuEngine:
    def __init__(self, config: Config, memory: Memory) -> None:
        self._config, self._memory, self._plan = config, memory, config.plan(memory.shape)
        _, self._axes, dimensions = memory.shape
        self._kernel = config.kernel(self._axes, dimensions)
        self._note_type()

    def _note_type(self) -> None:
        self._real = self._memory.history.dtype
        self._numbers = tuple(self._config.settings(self._memory.shape, self._real.itemsize))

    @property
    def skipped(self) -> Array:
        return self._memory.skipped

    def export(self) -> Memory:
        return self._memory

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        if samples.ndim == 2:
            samples, steps = samples[:, None], None if steps is None else steps[:, None]
        (channels, _, length), memory = samples.shape, self._memory
        real = self._real if fits_float32(samples.dtype) else np.dtype(np.float64)
        memory.make_room(length, self._plan.slots, real)
        if real != self._real:
            self._note_type()
        kept = range(length)[keep]
        call = _Call(samples, steps, kept, np.empty((channels, len(kept))))
        pieces = length // max(_LEADS * self._config.lead, TILE_SAMPLES // 2)
        if (
            pieces > 1
            and (threads := get_threads()) > 1
            and channels % threads
            and channels < 8 * threads
        ):
            self._share_out(call, min(pieces, threads))
        else:
            run_by_rows(lambda rows: self._run(call, rows, range(length), memory), channels, length)
        return call.out

    def _run(
        self, call: "_Call", rows: slice, times: range, memory: Memory, row: int | None = None
    ) -> None:
        """Take some of a call's samples into `memory`, from its `row` on."""
        scratch = np.empty(memory.history.shape[1], self._real), np.empty(2 * GROUP)
        state, row = tuple(vars(memory).values()), rows.start if row is None else row
        reference = self._config.reference
        given = reference.of(rows, self._real) if reference else _NO_STEPS
        for start in range(times.start, times.stop, _LONGEST_COPY):
            stop = min(start + _LONGEST_COPY, times.stop)
            if call.steps is not None:
                given = np.array(call.steps[rows, :, start:stop], float, order="C")
            kept = call.kept
            parts = interleaved(call.samples[rows, :, start:stop], self._axes, self._real)
            samples = parts, given, call.out[rows]
            place = row, kept.start - start, kept.stop - start, kept.step
            self._kernel(samples, place, state, tuple(self._plan), scratch, self._numbers)

    def _share_out(self, call: "_Call", count: int) -> None:
        """Cut each of a few long channels in time.

        The estimator forgets, so each piece guesses its starting state from the samples before
        it. Silence and NaN hold a state for any length of time, so every guess is compared with
        the state in which the piece before ended, and a piece that guessed wrong is done again.
        """
        (channels, _, length), lead, slots = call.samples.shape, self._config.lead, self._plan.slots
        edges = [0, *(lead + (length - lead) * at // count for at in range(1, count + 1))]
        spans = list(itertools.starmap(range, itertools.pairwise(edges)))
        self._memory.make_room(slots * GROUP, slots, self._real)
        guesses: dict[tuple[int, range], tuple[Memory, Memory]] = {}

        def guess(job: tuple[int, range]) -> None:
            row, times = job
            rows, memory = slice(row, row + 1), self._memory.row(row)
            if times.start:
                before = call.samples[row, :, : times.start - lead]
                memory = self._config.memory.fresh(1, *memory.shape[1:], self._real)
                memory.make_room(slots * GROUP, slots, self._real)
                memory.seen += seen[row] + count_valid(before)
                silent = dataclasses.replace(call, kept=range(0))
                self._run(silent, rows, range(times.start - lead, times.start), memory, 0)
                guesses[job] = copy.deepcopy(memory), memory
            self._run(call, rows, times, memory, 0)

        seen = self._memory.seen.copy()
        run_jobs(guess, list(itertools.product(range(channels), spans)))
        for row, times in itertools.product(range(channels), spans[1:]):
            (began, ended), true = guesses[row, times], self._memory.row(row)
            if true.is_like(began, slots):
                ended.skipped += true.skipped - began.skipped
                for ours, theirs in zip(vars(true).values(), vars(ended).values(), strict=True):
                    ours[...] = theirs
            else:
                self._run(call, slice(row, row + 1), times, true, 0)


def count_valid(samples: Array) -> int:
    """In one channel, shaped (dimensions, time)."""
    if samples.dtype.kind not in "fc":
        return int(samples.shape[1])
    axes, real = axes_of(samples.dtype), np.dtype("f4" if fits_float32(samples.dtype) else "f8")
    starts = range(0, samples.shape[1], _LONGEST_COPY)
    tiles = (samples[:, start : start + _LONGEST_COPY] for start in starts)
    return sum(groups.count_valid(interleaved(tile, axes, real), axes) for tile in tiles)


@dataclasses.dataclass
class _Call:
    """One `update`."""

    samples: Array  # (channels, dimensions, time)
    steps: Array | None
    kept: range  # the times whose readings are wanted
    out: Array
