import dataclasses
import functools
import json
import types
from pathlib import Path

import numpy as np
import pytest

import renyiflow as rf
from renyiflow.blocks import (
    ArraySource,
    Callback,
    Channeliser,
    Collect,
    CsvSink,
    Entropy,
    FileSource,
    Monitor,
    NoiseSource,
    NpySink,
    PlotSink,
    Scaler,
    SigMFSink,
    Stack,
)
from renyiflow.errors import CheckpointError
from renyiflow.flowgraphs import Block, Map, Source, Tag, check_block, checkpoints, runner
from tests.reference import draw

OUTPUTS = ["h.csv", "h.npy", "h.png", "h.sigmf-data", "h.sigmf-meta"]


class Crash(Exception):
    pass


@pytest.fixture(autouse=True)
def recording(folder):
    draw("gaussian", 20_000).astype("f4").tofile("in.f32")


def graph(crash_at=np.inf, every=10, **settings):
    def maybe_crash(chunk):
        if chunk.stop * every > crash_at:
            raise Crash

    source = FileSource("in.f32", rate=1e3, frequency=1e6, chunk_length=999)
    both = Stack(source, NoiseSource(rate=1e3, chunk_length=1500))
    sinks = [CsvSink("h.csv"), NpySink("h.npy"), SigMFSink("h"), PlotSink("h.png")]
    return both | Scaler() | Entropy(every=every, **settings) | sinks | Callback(maybe_crash)


def contents():
    return [Path(name).read_bytes() for name in OUTPUTS]


def test_crashes_lose_and_double_nothing():
    graph().run()
    unbroken = contents()
    for crash_at in 500, 7000, 7001, 19_000:
        with pytest.raises(Crash):
            graph(crash_at).run("state", checkpoint_interval=0)
        # Until a checkpoint has some of the new output, the earlier run's files stay.
        assert (contents() == unbroken) == (crash_at == 500)
    for _ in range(2):  # the second time, it has already finished
        assert graph().run("state").resumed
        assert contents() == unbroken


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: graph(window=64), "Entropy's window = 32, not 64"),
        (lambda: graph(every=5), "every = 10, not 5"),
        (lambda: FileSource("in.f32") | Entropy(), "is from another flowgraph"),
    ],
)
def test_other_parameters_are_refused_and_nothing_is_touched(other, message):
    graph().run("state")
    before = contents(), Path("state").read_bytes()
    with pytest.raises(CheckpointError, match=message):
        other().run("state")
    assert (contents(), Path("state").read_bytes()) == before


def test_another_input_or_a_shortened_output_is_refused():
    graph().run("state")
    Path("h.csv").write_text("another run's rows\n" * 9999)
    with pytest.raises(CheckpointError, match=r"h\.csv has been written over"):
        graph().run("state")
    Path("h.csv").write_text("sample\n")
    with pytest.raises(CheckpointError, match=r"h\.csv is missing or shorter"):
        graph().run("state")
    draw("gaussian", 20_000, seed=1).astype("f4").tofile("in.f32")
    with pytest.raises(CheckpointError, match="not the recording"):
        graph().run("state")
    ArraySource([1, 2]).run("array")
    with pytest.raises(CheckpointError, match="ArraySource's samples"):
        ArraySource([1, 3]).run("array")


def test_damaged_pickled_and_newer_files_are_refused():
    graph().run("state")
    Path("cut").write_bytes(Path("state").read_bytes()[:-50])
    newer = np.frombuffer(json.dumps({"version": 99, "blocks": []}).encode(), np.uint8)
    np.savez("pickled.npz", np.array([{}], object), manifest=newer)
    np.savez("newer.npz", manifest=newer)
    for name, message in (
        ("cut", "damaged"),
        ("pickled.npz", "damaged"),
        ("newer.npz", "version 99"),
    ):
        with pytest.raises(CheckpointError, match=message):
            graph().run(name)


def test_a_failed_save_leaves_the_last_checkpoint(monkeypatch, folder):
    graph().run("state")
    saved = Path("state").read_bytes()

    def fill_the_disk(file, *_, **__):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space left on device: 'state'"):
        graph().run("state")
    assert Path("state").read_bytes() == saved
    assert not list(folder.glob(".*"))


def test_state_that_cannot_be_saved_is_named_before_the_run():
    class Odd(Block):
        def __init__(self):
            self.seen = set()

    def step(chunks):
        yield from chunks

    with pytest.raises(CheckpointError, match=r"Odd\.seen holds a set"):
        (NoiseSource() | Odd()).run("state")
    with pytest.raises(CheckpointError, match="step keeps its state in a frame"):
        (NoiseSource() | step).run("state")


@dataclasses.dataclass
class Gain:
    factor: float

    def __call__(self, samples):
        return samples * self.factor


@pytest.mark.parametrize(
    "times", [Gain, lambda k: functools.partial(np.multiply, k), lambda k: lambda x: k * x]
)
def test_a_function_with_other_numbers_is_refused(times):
    for _ in range(2):
        (ArraySource([1]) | times(2)).run("state")
    with pytest.raises(CheckpointError, match="Map's function"):
        (ArraySource([1]) | times(50)).run("state")


def test_estimators_behind_methods_and_in_lists_are_saved():
    class Pair(Block):
        def __init__(self):
            self.estimators = [rf.ForgettingEntropy(), rf.ExactEntropy(1)]

        def update(self, samples):
            return np.vstack([each.update(samples) for each in self.estimators])

    check_block(Pair)
    check_block(lambda: Map(rf.ForgettingEntropy().update))


def test_an_estimator_that_is_made_late_is_named():
    class Late(Block):
        estimator = None

        def update(self, samples):
            self.estimator = self.estimator or rf.ForgettingEntropy()
            return self.estimator.update(samples)

    with pytest.raises(AssertionError, match=r"Late\.estimator cannot be restored unless __init__"):
        check_block(Late)


def test_a_block_may_keep_one_of_its_own_methods():
    class Chooses(Block):
        def __init__(self):
            self.chosen = self.double

        def double(self, samples):
            return 2 * samples

        def update(self, samples):
            return self.chosen(samples)

    check_block(Chooses)


def test_another_frequency_is_refused():
    (FileSource("in.f32", frequency=1e6) | Entropy()).run("state")
    with pytest.raises(CheckpointError, match="frequency = 1000000, not 2000000"):
        (FileSource("in.f32", frequency=2e6) | Entropy()).run("state")


def counter(attribute, declared):
    """A class named Counter, as one version or another of a program might write it."""
    source = f"""
class Counter(Block):
    {f"state_fields = {{'count': '{attribute}'}}" * declared}
    def __init__(self):
        self.{attribute} = 0
    def update(self, samples):
        self.{attribute} += samples.shape[1]
        return samples
"""
    exec(source, names := {"Block": Block, "__name__": __name__})
    return names["Counter"]()


def test_declared_state_outlives_a_renamed_attribute():
    (ArraySource([1, 2, 3]) | counter("old", declared=True)).run("state")
    (ArraySource([1, 2, 3]) | (renamed := counter("new", declared=True))).run("state")
    assert renamed.new == 3


def test_a_renamed_attribute_is_never_silently_left_out():
    (ArraySource([1, 2, 3]) | counter("old", declared=False)).run("state")
    with pytest.raises(CheckpointError, match="state of Counter has no 'new'"):
        (ArraySource([1, 2, 3]) | counter("new", declared=False)).run("state")


def named_entries(value):
    """Every dict in a manifest, as its list of [name, value] pairs."""
    if isinstance(value, dict) and "dict" in value:
        yield value["dict"]
    for each in value.values() if isinstance(value, dict) else value:
        if isinstance(each, dict | list):
            yield from named_entries(each)


def test_no_name_in_a_checkpoint_can_be_changed_unnoticed():
    def watched():
        chain = Channeliser(2) | [Scaler() | Entropy() | NpySink("h.npy"), Monitor()]
        return FileSource("in.f32") | chain

    watched().run("state")
    with np.load("state") as stored:
        arrays = dict(stored)
    manifest = json.loads(arrays["manifest"].tobytes())
    pairs = [pair for entries in named_entries(manifest) for pair in entries]
    assert len(pairs) > 100
    for pair in pairs:
        pair[0] += "_renamed"
        np.savez(
            "changed", **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), "u1")}
        )
        with pytest.raises(CheckpointError):
            watched().run("changed.npz")
        pair[0] = pair[0].removesuffix("_renamed")


@pytest.mark.parametrize(
    ("size", "seconds", "saves"), [(1e3, 0.01, 101), (132e6, 0.1, 9), (1e3, 2, 10)]
)
def test_costly_checkpoints_are_made_less_often(monkeypatch, size, seconds, saves):
    """Over 1,000 s of a pretended clock, with one more save at the end."""
    now, times = [0.0], []

    def save(*_):
        times.append(now[0])
        now[0] += seconds
        return size

    def tick():
        now[0] += 1

    monkeypatch.setattr(runner, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(runner.checkpoints, "save", save)
    NoiseSource(length=1000, chunk_length=1).run("state", progress=tick)
    assert abs(len(times) - saves) <= max(saves // 10, 1)
    rests = np.diff(times[:-1])
    assert (seconds / rests < 0.02).all() and (size / rests <= 1e6).all()


def test_saving_does_not_read_the_recording_again():
    source, reads = FileSource("in.f32", chunk_length=999), []
    read = source.recording.read
    source.recording.read = lambda *place: reads.append(place) or read(*place)
    source.run("state", checkpoint_interval=0)
    assert reads == [(0, 999)]


class Ramp(Source):
    """Its attributes have names that a source's own state might have, and one is set unseen."""

    def __init__(self):
        self.time, self.tuning, self.names = 0, "A", 7

    def generate(self):
        while self.time < 30:
            vars(self)["calls"] = getattr(self, "calls", 0) + 1
            self.time += 10
            yield self.emit(np.full(10, self.time + self.calls))


def test_a_users_attributes_may_have_any_name():
    first = Ramp() | Collect()
    first.run("state", progress=first.stop)
    assert (Ramp() | (sink := Collect())).run("state").resumed
    assert sink.samples[0, ::10].tolist() == [11, 22, 33]


def test_a_break_is_saved_at_once_unless_breaks_keep_coming(folder, monkeypatch):
    class Breaking(Source):
        is_live = True

        def generate(self):
            for turn in range(6):
                yield self.emit(np.zeros(10), [Tag(self.position, "gap", None)] * (turn >= 2))

    source, saves = Breaking(), []
    monkeypatch.setattr(checkpoints, "save", lambda *_: saves.append(source.position) or 10**9)
    (source | Collect()).run("a.ck")
    assert saves == [0, 10, 30, 60]
