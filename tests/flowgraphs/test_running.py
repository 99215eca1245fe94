import os
import signal
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from renyiflow.blocks import (
    Add,
    ArraySource,
    Callback,
    Collect,
    CsvSink,
    Entropy,
    Head,
    NoiseSource,
    NpySink,
    PlotSink,
    Scaler,
    Stack,
    Tee,
)
from renyiflow.errors import WiringError
from renyiflow.flowgraphs import Block, Chunk, Sink, Tag, check_block, fan_in
from renyiflow.flowgraphs.chunk import join

X = np.arange(100.0)


def source(samples=X, length=7, **settings):
    return ArraySource(samples, chunk_length=length, **settings)


def output(graph):
    return join(list(graph))


class Delay(Block):
    """Holds each chunk until the next one comes."""

    held = None

    def work(self, chunk):
        yield from self.drain()
        self.held = chunk

    def drain(self):
        if self.held:
            yield self.held
        self.held = None


class Watch(Sink):
    is_open, count = False, 0

    def open(self):
        self.is_open = True

    def write(self, chunk):
        self.count += chunk.length

    def close(self):
        self.is_open = False


def doubled(chunks):
    for chunk in chunks:
        yield chunk.with_samples(2 * chunk.samples)


def test_blocks_functions_and_generators_chain():
    tags = [Tag(0, "frequency", 1e6), Tag(50, "frequency", 2e6)]
    result = output(source(rate=10, tags=tags) | np.negative | (Delay() | doubled | Delay()))
    assert_array_equal(result.samples, [-2 * X])
    assert (result.rate, list(result.tags)) == (10, tags)


def test_decimation_moves_rate_indices_and_tags():
    tags = [Tag(12, "time", 100.0), Tag(12, "rate", 10.0)]
    result = output(source(rate=10, tags=tags) | Entropy(every=5) | Entropy(every=2))
    assert_array_equal(result.source_indices(), np.arange(9, 100, 10))
    assert result.rate == 1
    assert result.tags == (Tag(1, "time", pytest.approx(100.7)), Tag(1, "rate", 1.0))


def test_branches_of_an_endless_source_end_it_when_all_are_done():
    short, long = Collect(), Collect()
    (NoiseSource(chunk_length=9) | [Head(10) | Delay() | short, Head(50) | long]).run()
    assert long.samples.shape == (1, 50)
    assert_array_equal(short.samples, long.samples[:, :10])


def test_a_tee_passes_its_input_on():
    assert_array_equal(output(source() | Tee(Head(3)) | np.abs).samples, [X])


def test_fan_in_lines_up_unlike_chunks_and_ends_with_the_shortest():
    stacked = Stack(source() | Delay(), source(-X[:90], 31, tags=[Tag(40, "frequency", 5.0)]))
    result = output(stacked)
    assert_array_equal(result.samples, [X[:90], -X[:90]])
    assert result.tags == (Tag(40, "frequency", 5.0),)


def test_fan_out_and_in_again():
    assert_array_equal(output(source() | Add(Delay(), np.square)).samples, [X + X**2])


def test_integers_do_not_wrap_when_added():
    assert output(Add(source(np.int8([100])), source(np.int8([100])))).samples == 200


def test_a_branch_that_holds_everything_back_is_refused(monkeypatch):
    class Swallow(Block):
        def work(self, chunk):
            yield from ()

    monkeypatch.setattr(fan_in, "MAX_BACKLOG_BYTES", 10_000)
    with pytest.raises(WiringError, match="ahead of the other inputs"):
        (NoiseSource(chunk_length=100) | Stack(np.abs, Swallow())).run()


def test_memory_is_flat_in_the_length_of_the_stream(folder):
    def peak(length):
        inputs = NoiseSource(length=length, chunk_length=5000), NoiseSource(chunk_length=777)
        graph = Stack(*inputs) | Scaler() | [Entropy() | PlotSink("h.png"), NpySink("x.npy")]
        peaks = []
        tracemalloc.start()
        graph.run(progress=lambda: peaks.__setitem__(slice(None), tracemalloc.get_traced_memory()))
        tracemalloc.stop()
        return peaks[1]

    peak(10_000)
    assert peak(500_000) < 1.2 * peak(50_000)


def twice():
    scaler = Scaler()
    return source() | [scaler, Entropy() | scaler]


def again():
    block = source()
    block.run()
    return block | Collect()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Scaler() | Entropy(), r"Scaler \| Entropy has no source"),
        (twice, "one Scaler is used twice"),
        (again, "ArraySource has already run"),
        (lambda: source() | NoiseSource(), "NoiseSource is a source, so it cannot follow"),
        (lambda: source() | Scaler, r"write Scaler\(\)"),
        (lambda: X | Scaler(), "ndarray is not a block"),
        (lambda: source() | np.diff, r"Map\(diff\) gave \(1, 6\)"),
        (lambda: source() | [doubled], "doubled cannot be fed by a branch"),
        (lambda: Stack(source(rate=1), source(rate=2)), "different rates: 1.0 from .* 2.0 from"),
        (lambda: Stack(source(), source(X + 0j)), "different kinds of sample"),
        (lambda: source() | Stack(Entropy(), Entropy(every=2)), "different decimations"),
        (lambda: Add(source(), source([X, X])), "different channel counts"),
        (lambda: Stack(source(), Scaler()), "Scaler has no source"),
        (lambda: source() | CsvSink("a.csv") | CsvSink("./a.csv"), "a.csv would be written twice"),
    ],
)
def test_mistakes_in_wiring_are_named(build, message, folder):
    with pytest.raises(WiringError, match=message):
        build().run()


def test_an_abandoned_iteration_flushes_and_closes():
    watch = Watch()
    graph = source() | Delay() | watch
    with graph:
        next(iter(graph))
        assert watch.is_open
    assert (watch.is_open, watch.count) == (False, 14)

    watch = Watch()
    for _ in NoiseSource(chunk_length=5) | doubled | Delay() | watch:
        break
    assert (watch.is_open, watch.count) == (False, 10)


def test_an_error_closes_every_block():
    watch = Watch()
    with pytest.raises(ZeroDivisionError):
        (source() | watch | Callback(lambda chunk: 1 / 0)).run()
    assert not watch.is_open


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_stops_between_chunks(number):
    watch, before = Watch(), signal.getsignal(number)
    interrupt = Callback(lambda chunk: chunk.start == 14 and os.kill(os.getpid(), number))
    outcome = (source() | interrupt | Delay() | watch).run()
    assert (outcome.signal, outcome.stopped, watch.count) == (number, True, 21)
    assert signal.getsignal(number) == before


def test_the_second_signal_aborts():
    watch = Watch()
    interrupt = Callback(lambda chunk: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt):
        (source() | interrupt | watch).run()
    assert (watch.is_open, watch.count) == (False, 0)


def test_a_generator_that_yields_nothing_can_be_stopped():
    def silent(chunks):
        for chunk in chunks:
            if chunk.start > 100:
                graph.stop()
        yield from ()

    graph = NoiseSource(chunk_length=5) | silent
    assert graph.run().stopped


class Centres(Block):
    def update(self, samples):
        return samples - samples.sum(axis=1, keepdims=True)


class Scribbles(Block):
    def update(self, samples):
        samples *= 2
        return samples


class Total(Block):
    total = 0.0

    def update(self, samples):
        sums = self.total + np.cumsum(samples, axis=1, dtype=float)
        self.total = self.total + samples.sum(axis=1, keepdims=True, dtype=float)
        return sums


class Forgets(Total):
    def state(self):
        return {}


class NeedsASample(Block):
    def update(self, samples):
        return samples + 0 * samples.max()


class RestartsIndices(Block):
    def work(self, chunk):
        yield Chunk(chunk.samples)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (Centres, "a sample at a time, the block gave different samples"),
        (Scribbles, "writes to its input"),
        (Forgets, "across a checkpoint, the block gave different samples"),
        (NeedsASample, "with empty chunks, the block failed"),
        (RestartsIndices, "different indices"),
    ],
)
def test_the_conformance_check_catches(block, message):
    with pytest.raises(AssertionError, match=message):
        check_block(block)


@pytest.mark.parametrize("block", [Total, Delay])
def test_a_plain_block_is_saved_without_any_code_for_it(block):
    check_block(block)
