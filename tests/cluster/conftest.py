import contextlib
import subprocess
import sys

import pytest
from distributed import Client

from tests.conftest import free_address

DASK = [sys.executable, "-m", "dask"]


@contextlib.contextmanager
def running(*arguments, cwd):
    with subprocess.Popen([*DASK, *arguments], stderr=subprocess.DEVNULL, cwd=cwd) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real scheduler on loopback, its client, and a function that adds a worker process."""
    address, elsewhere = free_address(), tmp_path_factory.mktemp("cluster")
    quiet = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with contextlib.ExitStack() as resources:
        resources.enter_context(running("scheduler", "--host", address, *quiet, cwd=elsewhere))
        client = resources.enter_context(Client(address, timeout=60, set_as_default=False))

        def add_worker():
            count = len(client.nthreads())
            options = "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *quiet
            worker = resources.enter_context(running("worker", address, *options, cwd=elsewhere))
            client.wait_for_workers(count + 1, timeout=60)
            return worker

        add_worker()
        yield address, client, add_worker
