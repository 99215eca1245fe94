"""The threads that kernels run on.

Numba's own `parallel=True` can abort when it is called from several threads or after a fork, as
GNU Radio and Dask do. Kernels that release the GIL, on a plain pool, are safe in both.
"""

import contextlib
import contextvars
import functools
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from renyiflow.errors import require_count

Job = TypeVar("Job")

TILE_SAMPLES = 1 << 16  # a job of this size is worth a thread, and its scratch fits the cache
MAX_THREADS = 1024
_chosen: int | None = None
_beside: set[Future[Any]] = set()  # work in the background, while its caller is busy too
_is_alone = contextvars.ContextVar("is_alone", default=False)


def set_threads(count: int | None) -> None:
    """Use at most `count` threads a call. None goes back to the default."""
    global _chosen
    _chosen = None if count is None else require_count("threads", count, most=MAX_THREADS)


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """For a task whose scheduler already has one for each core. Other threads are not affected."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def get_threads() -> int:
    """The count set by `set_threads`, else RENYIFLOW_THREADS, else the cores open to us."""
    if _is_alone.get():
        return 1
    if _chosen:
        return _chosen
    if text := os.environ.get("RENYIFLOW_THREADS"):
        return require_count("RENYIFLOW_THREADS", int(text) if text.isdecimal() else text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="renyiflow")


def run_jobs(work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Do every job. They start in order, so one may wait for another that comes before it."""
    if len(jobs) == 1:
        work(jobs[0])
        return
    waiting = deque(jobs)

    def serve() -> None:
        try:
            while True:
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                work(job)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    threads = min(get_threads() - len(_beside), len(jobs))
    helpers = [_pool(os.getpid()).submit(serve) for _ in range(threads - 1)]
    serve()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@contextlib.contextmanager
def in_background(work: Callable[[], Job]) -> Iterator[Callable[[], Job]]:
    """Do some work beside the body of a `with`. Gives what returns its result, after that.

    While both are busy, neither shares its own jobs with the core that the other is using.
    """
    if get_threads() == 1:
        yield work
        return
    future = _pool(os.getpid()).submit(work)
    _beside.add(future)
    future.add_done_callback(_beside.discard)
    try:
        yield future.result
    finally:
        _beside.discard(future)
        wait([future])


def run_by_rows(work: Callable[[slice], None], channels: int, length: int) -> None:
    """Share out whole channels, enough at a time to be worth a thread."""
    together = max(1, TILE_SAMPLES // length)
    if channels <= together:
        return work(slice(0, channels))
    return run_jobs(work, [slice(row, row + together) for row in range(0, channels, together)])


def run_by_tile(
    work: Callable[[slice, slice], None], channels: int, groups: int, size: int, least: int = 1
) -> None:
    """Share out rows and runs of groups, each of `size` samples, in tiles that fit the cache."""
    across = min(groups, max(least, TILE_SAMPLES // 2 // size))
    down = max(1, TILE_SAMPLES // 2 // (across * size))
    tiles = [
        (slice(row, row + down), slice(first, min(first + across, groups)))
        for row in range(0, channels, down)
        for first in range(0, groups, across)
    ]
    run_jobs(lambda tile: work(*tile), tiles)


def run_by_channel(work: Callable[[int], None], channels: int, length: int) -> None:
    def work_through(rows: slice) -> None:
        for row in range(channels)[rows]:
            work(row)

    run_by_rows(work_through, channels, length)
