"""The resample block."""

import math
from collections.abc import Iterator
from fractions import Fraction

from renyiflow.dsp.resampling import Resampler, ratio_of
from renyiflow.errors import WiringError, require_positive
from renyiflow.events import recounted
from renyiflow.flowgraphs import Block, Chunk, Stream, Tag
from renyiflow.flowgraphs.ends import CHUNK_SAMPLES
from renyiflow.numerics.samples import Array
from renyiflow.state import State, require_names


class Resample(Block):
    """Changes the sample rate to any other, as `scipy.signal.resample_poly` does to a whole array.

        FileSource("speech.wav") | Resample(16_000)

    It does not delay the samples. Its filter passes 84% of the narrower band within 0.02 dB, and is
    54 dB down from 116%. Samples in a gap count as zero, and NaN spreads as far as the filter does.

    If the old rate is a whole multiple of the new one, indices still count the source's samples.
    Otherwise they count the new samples from here on, and times stay true.

    Takes real or I/Q samples with a known rate, and gives the same kind at the new rate.
    """

    def __init__(self, rate: float) -> None:
        self._rate = require_positive("rate", rate)
        self._resampler: Resampler | None = None  # of the stretch since the last gap
        self._given: Chunk | None = None  # the input's ending
        self._end: Chunk | None = None  # and the output's
        self._tags: list[Tag] = []  # for outputs that are not yet made

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if not chunk.rate:
            if chunk.length or self._given:
                raise WiringError(f"{self} needs the input's sample rate: give the source a rate")
            yield chunk
            return
        if self._given and not math.isclose(chunk.rate, self._given.rate or 0):
            raise WiringError(
                f"{self} cannot follow a change of rate, from {self._given.rate:g} to "
                f"{chunk.rate:g} at sample {chunk.start:,}: start a new run there"
            )
        ratio = ratio_of(self._rate, chunk.rate)
        if self._resampler and chunk.length and chunk.start != self._resampler.position:
            yield from self.drain()
        # A rise in rate must not make a chunk too large for memory.
        most = max(4 * CHUNK_SAMPLES, chunk.samples.size)
        step = max(int(most / ratio) // chunk.channels, 1)
        for part in chunk.split((), range(chunk.start, chunk.stop, step)):
            yield self._resampled(part, ratio)

    def _resampled(self, chunk: Chunk, ratio: Fraction) -> Chunk:
        resampler = self._resampler or Resampler(ratio, chunk.start)
        stream, start = self._described(chunk.stream, ratio), resampler.made
        if self._tags and self._end:  # the input's tuning and time are not yet the output's
            stream = stream.replace(tuning=self._end.stream.tuning, time=self._end.stream.time)
        self._tags += (_moved(tag, ratio, start, chunk.stream, stream) for tag in chunk.tags)
        if chunk.length:
            self._resampler, self._given = resampler, chunk.ending()
        events = recounted(chunk.events, stream.counts_in(chunk.stream))
        return self._output(resampler.update(chunk.on_host()), start, stream).replace(events=events)

    def _described(self, stream: Stream, ratio: Fraction) -> Stream:
        stream = stream.amplified(min(float(ratio), 1)).replace(frames=None)
        if ratio.numerator > 1:
            return stream.recounted(self._rate)
        # An output lies at the first of its group, which is that much before the last.
        decimation = stream.decimation * ratio.denominator
        delay = stream.delay + decimation - stream.decimation
        return stream.replace(rate=self._rate, decimation=decimation, delay=delay)

    def _output(self, samples: Array, start: int, stream: Stream) -> Chunk:
        stop = start + samples.shape[1]
        tags = tuple(tag._replace(index=max(tag.index, start)) for tag in self._tags)
        due = tuple(tag for tag in tags if tag.index < stop)
        self._tags = [tag for tag in tags if tag.index >= stop]
        self._end = (chunk := Chunk(samples, None, start, due, stream=stream)).ending()
        return chunk

    def drain(self) -> Iterator[Chunk]:
        if self._resampler and self._end:
            resampler, self._resampler = self._resampler, None
            start = resampler.made
            yield self._output(resampler.finish(), start, self._end.stream)

    def state(self) -> State:
        resampler = self._resampler and self._resampler.state()
        return {"resampler": resampler, "given": self._given, "end": self._end, "tags": self._tags}

    def restore(self, state: State) -> None:
        require_names(str(self), state, self.state())
        self._given, self._end, self._tags = state["given"], state["end"], state["tags"]
        if state["resampler"]:
            self._resampler = Resampler(ratio_of(self._rate, state["given"].rate))
            self._resampler.restore(state["resampler"])


def _moved(tag: Tag, ratio: Fraction, earliest: int, old: Stream, new: Stream) -> Tag:
    index, value = max(math.floor(tag.index * ratio), earliest), tag.value
    if tag.key == "rate":
        value = new.rate
    elif tag.key == "time":
        value += new.seconds_at(index) - old.seconds_at(tag.index)
    elif tag.key == "gap" and value:
        value = round(value * new.counts_in(old))
    return Tag(index, tag.key, value)
