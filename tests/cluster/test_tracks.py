import json
import subprocess

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import renyiflow as rf
from renyiflow import blocks as b
from renyiflow.cluster import ClusterEntropy, entropy_track, tracks
from renyiflow.estimators.forgetting.memory import Memory
from renyiflow.flowgraphs.chunk import join
from tests.blocks.monitoring.test_detection import Lossy
from tests.cli.conftest import COMMAND
from tests.reference import draw

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore:Sending large")]


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(tracks, "PIECE_SAMPLES", 1)
    monkeypatch.setattr(tracks, "_LEADS", 1)


def awkward():
    """Channels whose state outlives any overlap."""
    x = draw("complex", (5, 200_000))
    x[1, 30_000:150_000] = np.nan
    x[2, 50_000:120_000], x[2, 120_000:] = 0, x[2, 120_000:] * 1e-3
    x[3] = np.round(x[3] * 0.7)
    x[3, ::7919] += 0.25
    x[4, 59_000:] *= 1e-9
    return x


@pytest.mark.parametrize("settings", [{}, {"forgetting": 0.01, "window": 2000}])
@pytest.mark.parametrize("chunks", [(1, 25_000), (2, 3000)])
def test_an_array_gives_the_single_pass(chunks, settings, cluster):
    x = awkward()
    track = entropy_track(dask.array.from_array(x, chunks), every=7, **settings)
    assert track.numblocks[1] > 4
    expected = rf.ForgettingEntropy(**settings).update(x)[:, 6::7]
    assert_allclose(cluster[1].compute(track).result(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("step", [1e-9, 0.5])
def test_ordinary_pieces_are_done_once(step, monkeypatch):
    verdicts, compare = [], Memory.is_like
    monkeypatch.setattr(
        Memory, "is_like", lambda *states: verdicts.append(compare(*states)) or True
    )
    x = dask.array.from_array(np.round(draw("laplacian", 500_000) / step), 50_000)
    assert entropy_track(x).compute(scheduler="synchronous").shape == x.shape
    assert verdicts == [True] * 9


def test_public_recordings_give_the_single_pass(recordings):
    for entry in json.loads((recordings / "manifest.json").read_text()):
        if "idle" in entry:
            path = recordings / entry["file"]
            expected = join(list(b.FileSource(path) | b.Entropy(forgetting=0.01))).samples
            assert_allclose(
                entropy_track(path, forgetting=0.01).compute(), expected, atol=1e-4, rtol=0
            )


def test_the_source_keeps_indices_and_tags_across_a_gap(cluster):
    (Lossy(awkward()[2], 70_001, 90_000) | b.SigMFSink("gappy")).run()
    ours, theirs = b.Collect(), b.Collect()
    (ClusterEntropy(b.FileSource("gappy"), every=100, scheduler=cluster[0]) | ours).run()
    (b.FileSource("gappy") | b.Entropy(every=100) | theirs).run()
    assert_allclose(ours.samples, theirs.samples, atol=1e-4, rtol=0)
    assert_array_equal(ours.indices, theirs.indices)
    assert ours.tags == theirs.tags != []


def test_the_command(cluster):
    x = awkward()[1].astype(np.complex64)
    x.tofile("x.cf32")
    line = f"entropy x.cf32 --scheduler {cluster[0]} --every 10 --window 16 -o h.npy"
    result = subprocess.run(COMMAND + line.split(), capture_output=True, text=True, check=True)
    assert "skipped 120,000 invalid samples" in result.stderr
    assert_allclose(np.load("h.npy"), rf.ForgettingEntropy(window=16).update(x)[9::10], atol=1e-4)
