"""A client of a local cluster, or of one that is already running."""

import contextlib
import importlib.util
import logging
from collections.abc import Iterator

import dask
from distributed import Client, LocalCluster

from renyiflow.errors import ClusterError, ParameterError, require_count
from renyiflow.numerics.threads import MAX_THREADS, get_threads

logger = logging.getLogger(__name__)

Scheduler = str | Client | None

_PATIENCE = 10  # seconds, for a scheduler to answer
_LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    # Dask has malloc give memory back at once, so that every chunk's is paged in afresh.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
}


def check_choice(workers: int | None, scheduler: Scheduler) -> None:
    if workers is not None and scheduler is not None:
        raise ParameterError("give workers for a local cluster, or a scheduler, but not both")
    if workers is not None:
        require_count("workers", workers, most=MAX_THREADS)


@contextlib.contextmanager
def connected(workers: int | None, scheduler: Scheduler, tasks: int) -> Iterator[Client]:
    """A local cluster has a process of one thread for each core, or each task if those are few."""
    with contextlib.ExitStack() as resources:
        if isinstance(scheduler, Client):
            client = scheduler
        elif scheduler is None:
            cluster = resources.enter_context(_local(min(workers or get_threads(), tasks)))
            client = resources.enter_context(Client(cluster, set_as_default=False))
        else:
            try:
                client = Client(scheduler, timeout=_PATIENCE, set_as_default=False)
            except (OSError, ValueError) as error:
                raise ClusterError(f"no Dask scheduler answers at {scheduler}: {error}") from None
            resources.enter_context(client)
        if scheduler is not None:
            _require_installed(client)
        if not client.nthreads():
            logger.info("waiting for the cluster's first worker")
        yield client


def _require_installed(client: Client) -> None:
    """The scheduler unpacks each task graph, so it must be able to import our functions too."""
    if not client.run_on_scheduler(importlib.util.find_spec, "renyiflow"):
        raise ClusterError("renyiflow must be installed for the Dask scheduler, as for its workers")
    found = client.run(importlib.util.find_spec, "renyiflow", on_error="ignore")
    if lacking := [worker for worker, module in found.items() if not module]:
        raise ClusterError(f"renyiflow is not installed for the Dask worker at {lacking[0]}")


@contextlib.contextmanager
def _local(workers: int) -> Iterator[LocalCluster]:
    with (
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            # Workers run whatever they are sent, so other users of this computer are kept out.
            security=True,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
