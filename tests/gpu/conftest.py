import sys

import pytest

from renyiflow.errors import DeviceError
from renyiflow.gpu import card, feeding
from tests.gpu.harness import Card


@pytest.fixture(params=["forwards", "backwards", "card"])
def cupy(request, monkeypatch):
    """The CPU harness, with threads run in either order, and then a real GPU if there is one."""
    # Small slabs, so that small inputs go round the ring of buffers.
    monkeypatch.setattr(feeding, "HOST_SLAB", 5000)
    monkeypatch.setattr(feeding, "DEVICE_SLAB", 15_000)
    if request.param != "card":
        monkeypatch.setitem(sys.modules, "cupy", Card(backwards=request.param == "backwards"))
    try:
        return card.load_cupy()
    except DeviceError:
        pytest.skip("needs a GPU")


@pytest.fixture
def harness(monkeypatch):
    """Installs a harness with given settings, for what a real card cannot show."""

    def install(**settings):
        monkeypatch.setitem(sys.modules, "cupy", Card(**settings))
        return sys.modules["cupy"]

    return install
