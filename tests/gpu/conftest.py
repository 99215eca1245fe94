import sys

import pytest

from renyiflow.devices import load_cupy
from renyiflow.errors import DeviceError
from renyiflow.gpu import feeding
from tests.gpu.harness import Card


@pytest.fixture(params=["forwards", "backwards", "card"])
def cupy(request, monkeypatch):
    """The CPU harness, with threads run in either order, and then a real GPU if there is one."""
    # Small batches, so that small inputs go round the ring of buffers.
    monkeypatch.setattr(feeding, "HOST_BATCH", 5000)
    monkeypatch.setattr(feeding, "DEVICE_BATCH", 15_000)
    if request.param != "card":
        monkeypatch.setitem(sys.modules, "cupy", Card(backwards=request.param == "backwards"))
    try:
        return load_cupy()
    except DeviceError:
        pytest.skip("needs a GPU")


@pytest.fixture
def harness(monkeypatch):
    """Installs a harness with given settings, for what a real card cannot show."""

    def install(**settings):
        monkeypatch.setitem(sys.modules, "cupy", Card(**settings))
        return sys.modules["cupy"]

    return install
