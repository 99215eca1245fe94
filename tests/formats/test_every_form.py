"""What holds for every reader."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow.blocks import Collect, Entropy, FileSource
from renyiflow.errors import ParameterError
from renyiflow.formats.opening import is_recording, open_recording
from tests.formats.forms import RATE, SIGNAL, WRITERS, read

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(params=WRITERS)
def name(request, folder):
    WRITERS[request.param](request.param)
    return request.param


def test_one_signal_gives_one_track(name):
    source = FileSource(name, chunk_length=700)
    (source | Entropy() | (track := Collect())).run()
    assert_allclose(track.samples, rf.ForgettingEntropy().update(SIGNAL), rtol=0, atol=1e-3)
    is_bare = name.endswith(("8", "16", "32", ".npy"))
    assert source.rate == (None if is_bare else RATE)
    is_float = name.endswith(("f32", "npy", "sv", "FLOAT.wav", "DOUBLE.wav"))
    assert source.recording.full_scale == (None if is_float else 1.0)
    assert is_recording(name)


def test_reading_can_start_anywhere_and_in_another_process(name):
    recording = pickle.loads(pickle.dumps(open_recording(name)))
    assert_array_equal(np.hstack(list(recording.read(1234, 999))), SIGNAL[:, 1234:])
    rest = read(name, start=3999)
    assert (rest.start, rest.samples.tolist()) == (3999, SIGNAL[:, 3999:].tolist())
    assert not list(FileSource(name, start=4000))
    with pytest.raises(ParameterError, match="from 0 to 4,000"):
        FileSource(name, start=4001)


def test_resuming(name):
    first, second = FileSource(name, chunk_length=1500), FileSource(name)
    next(first.generate())
    first.close()
    second.restore(first.state())
    (rest,) = second
    assert rest.start == 1500
    assert_array_equal(rest.samples, SIGNAL[:, 1500:])


@pytest.mark.parametrize("huge", ["a.cu8", "wave.wav", "a.sigmf-meta"])
def test_twenty_gigabytes_need_no_more_memory(huge):
    WRITERS[huge](huge)
    with Path(huge.replace("-meta", "-data")).open("r+b") as file:
        file.truncate(20 * 10**9)
    tracemalloc.start()
    recording = open_recording(huge)
    last = next(recording.read(recording.length - 10, 1 << 16))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert recording.length > 4.9e9
    assert last.shape == (1, 10)
    assert peak < 4 << 20
