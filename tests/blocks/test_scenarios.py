import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from renyiflow.blocks import ArraySource, FileSource, RawSink, Scenario, Throttle
from renyiflow.blocks.processing import throttle
from renyiflow.blocks.sources.scenarios import EVENTS, NOISE_DEVIATION, PERIOD
from renyiflow.flowgraphs.chunk import join

NOISE_POWER = 2 * NOISE_DEVIATION**2


def test_the_truth_is_true():
    scene = join(list(Scenario(snr=6, channels=2, length=len(EVENTS) * PERIOD, seed=3)))
    assert [tag.value.get("signal", tag.value["kind"]) for tag in scene.tags] == EVENTS
    is_idle = np.ones(scene.samples.shape, bool)
    for _, _, truth in scene.tags:
        where = truth["channel"], slice(truth["start"], truth["stop"])
        is_idle[where], during = False, scene.samples[where]
        if truth["kind"] == "signal":
            assert_allclose(10 * np.log10(np.mean(abs(during) ** 2) / NOISE_POWER - 1), 6, atol=1.5)
        if truth.get("signal") == "tone":
            peak = np.fft.fftfreq(len(during))[abs(np.fft.fft(during)).argmax()]
            assert_allclose(peak, truth["cycles_per_sample"], atol=1e-4)
        assert (np.mean(abs(during.real) == 1) > 0.2) == (truth["kind"] == "clipping")
        assert (len(np.unique(during)) == 1) == (truth["kind"] == "stuck")
    assert_allclose(np.mean(abs(scene.samples[is_idle]) ** 2), NOISE_POWER, rtol=0.01)


def test_a_seed_gives_one_scene_however_it_is_cut():
    first, cut, other = (
        join(list(Scenario(length=99_999, **s))) for s in ({}, {"chunk_length": 777}, {"seed": 1})
    )
    assert_array_equal(first.samples, cut.samples)
    assert first.tags == cut.tags != other.tags


@pytest.mark.parametrize(("name", "step"), [("x.cu8", 2**-7), ("x.cs16", 2**-15), ("x.cf32", 1e-7)])
def test_raw_files_read_back_and_saturate(folder, name, step):
    x = np.linspace(-1, 1, 999) * (1 - 1j)
    (ArraySource(np.r_[x, 5]) | RawSink(name)).run()
    read = join(list(FileSource(name))).samples[0]
    assert_allclose(read[:-1], x, rtol=0, atol=1.5 * step)
    assert read[-1] == (5 if name == "x.cf32" else 1 - step)


def test_a_throttle_keeps_to_the_rate(monkeypatch):
    class Clock:
        now = 100.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += max(seconds, 1e-9)

    monkeypatch.setattr(throttle, "time", clock := Clock())
    times = {chunk.stop: clock.now - 100 for chunk in ArraySource(np.ones(1000), 500) | Throttle()}
    assert len(times) == 100
    assert_allclose(list(times.values()), np.array(list(times)) / 500, atol=1e-6)
