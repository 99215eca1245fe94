"""The CuPy route, on a stand-in that refuses to mix host and device arrays. No GPU is used."""

import sys
import types

import numpy as np
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from renyiflow import kde

# All that the code may use. CuPy has each of these.
FUNCTIONS = "arange empty exp expm1 log maximum minimum ones sign stack where zeros"
METHODS = "astype copy max mean min reshape std sum swapaxes take"


def unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was used on the device")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    return value.values if isinstance(value, OnDevice) else value


def on_device(function):
    def call(*args, **kwargs):
        return OnDevice(function(*unwrap(args), **{key: unwrap(kwargs[key]) for key in kwargs}))

    return call


class OnDevice(NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = np.asarray(values)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.values, name)
        if name in METHODS.split():
            return on_device(getattr(self.values, name))
        raise AttributeError(name)

    def __array__(self, *_, **__):
        raise TypeError("a device array was used on the host")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return on_device(getattr(ufunc, method))(*args, **kwargs)

    def __dlpack_device__(self):
        return 2, 0

    def __len__(self):
        return len(self.values)

    def __float__(self):
        return float(self.values)

    def __getitem__(self, index):
        return OnDevice(self.values[unwrap(index)])

    def __setitem__(self, index, value):
        self.values[unwrap(index)] = unwrap(value)

    def get(self):
        return self.values.copy()


@pytest.fixture(autouse=True)
def cupy(monkeypatch):
    module = types.SimpleNamespace(
        **{name: on_device(getattr(np, name)) for name in FUNCTIONS.split()},
        asarray=lambda array: array if isinstance(array, OnDevice) else OnDevice(np.array(array)),
        ndarray=OnDevice,
        cuda=types.SimpleNamespace(runtime=types.SimpleNamespace(getDeviceCount=lambda: 1)),
    )
    monkeypatch.setitem(sys.modules, "cupy", module)
    functions = types.SimpleNamespace(log_ndtr=on_device(special.log_ndtr))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.special", functions)


CALLS = {
    "density": lambda points: [kde.density(points, np.eye(3)), kde.density(points, points, 1)],
    "grid": lambda points: [kde.grid_density(points, (0, 1), grid=5)],
    "shannon": lambda points: kde.entropy_and_gradient(points, (0, 2), [1, 2, 3], 6),
    "line": lambda points: kde.entropy_and_gradient(points[0, :, :1], (0, 2)),
    "quadratic": kde.quadratic_entropy_and_gradient,
    "in a box": lambda points: kde.quadratic_entropy_and_gradient(points, bounds=(0, 1)),
    "sample": lambda points: [kde.max_entropy_sample(points[..., :1], 1, (0, 1))],
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_gives_the_hosts_results_on_the_device(call):
    points = np.random.default_rng(0).random((2, 7, 3))
    for found, expected in zip(call(OnDevice(points)), call(points), strict=True):
        np.testing.assert_allclose(found.get(), expected, atol=1e-12)
