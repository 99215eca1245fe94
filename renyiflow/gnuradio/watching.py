"""Hosts a block that finds events, and that may hold samples back until the stream has ended.

GNU Radio tells a block of the end only when it can no longer give any output. So one block takes
the input, and a second, which is a source and outlives it, gives out the results.
"""

import queue
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pmt
from gnuradio import blocks, gr

from renyiflow.flowgraphs import Block, Chunk, Source, Tag
from renyiflow.formats import gr_stream
from renyiflow.formats.pmt import dumps

# Samples, over all channels. GNU Radio's own 4,096 leave Python most of the time.
BUFFERED = 1 << 17

_EVENTS, _INDEX = "events", "index"
_FOLLOWED = "rx_freq", "rx_time"
_MOST_WAITING = 16  # chunks, after which the input is held up
_PATIENCE = 0.02  # seconds that a block may wait before the scheduler gets its turn
_DONE = -1

# GNU Radio does not keep a Python block alive, and crashes if one is collected while it is in use.
alive: list[object] = []

Results = queue.SimpleQueue[Chunk | None]  # None marks the end


class _Intake(gr.sync_block):  # type: ignore[misc]
    def __init__(
        self, make: Callable[[], Block], item: Any, source: Source, tags: list[Tag]
    ) -> None:
        gr.sync_block.__init__(self, "renyiflow intake", [item], None)
        self._make, self._block, self._source, self._tags = make, make(), source, tags
        self.results: Results = queue.SimpleQueue()
        self.is_wanted, self.is_running = True, False
        # The buffer before it is sized by this, and then `start` takes it back.
        self.set_output_multiple(max(BUFFERED // int(np.prod(np.dtype(item).shape)), 1))

    def start(self) -> bool:
        self.set_output_multiple(1)
        self.is_running = True
        return True

    def work(self, inputs: list[Any], _: list[Any]) -> int:
        if not self.is_wanted:
            return _DONE
        if self.results.qsize() > _MOST_WAITING:
            time.sleep(_PATIENCE / 10)
            return 0
        samples, tags, self._tags = inputs[0], self._tags, []
        shift = self._source.position - self.nitems_read(0)
        for each in self.get_tags_in_window(0, 0, len(samples)):
            if (key := str(each.key)) in _FOLLOWED:
                ours = gr_stream.as_ours(key, pmt.to_python(each.value))
                tags.append(Tag(each.offset + shift, *ours))
        # The buffer is only lent, and a block may keep what it is given.
        chunk = self._source.emit(samples.reshape(len(samples), -1).T.copy(), tags)
        self._post(self._block.work(chunk))
        return len(samples)

    def stop(self) -> bool:
        self._post(self._block.drain())
        self.is_running = False
        self.results.put(None)
        self._block = self._make()  # a flowgraph that is locked stops, and then starts again
        return True

    def _post(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            if chunk.length or chunk.events:
                self.results.put(chunk)


class _Outlet(gr.sync_block):  # type: ignore[misc]
    def __init__(self, intake: _Intake, item: Any, has_output: bool) -> None:
        gr.sync_block.__init__(self, "renyiflow outlet", None, [item])
        self.message_port_register_out(pmt.intern(_EVENTS))
        self._intake, self._has_output = intake, has_output
        self._rest: Chunk | None = None  # for which there was no room
        self._expected: int | None = None  # the index of the next sample to go out

    def start(self) -> bool:
        self._intake.is_wanted = True
        return True

    def stop(self) -> bool:
        self._intake.is_wanted = False
        return True

    def work(self, _: list[Any], outputs: list[Any]) -> int:
        try:
            chunk = self._rest or self._intake.results.get(timeout=_PATIENCE)
        except queue.Empty:
            return 0
        if chunk is None:
            return 0 if self._intake.is_running else _DONE
        for event in chunk.events:
            self.message_port_pub(pmt.intern(_EVENTS), pmt.deserialize_str(dumps(event)))
        count = min(chunk.length, len(outputs[0])) * self._has_output
        self._rest = chunk.part(count) if 0 < count < chunk.length else None
        if count:
            if chunk.start != self._expected:
                index = pmt.from_uint64(chunk.start)
                self.add_item_tag(0, self.nitems_written(0), pmt.intern(_INDEX), index)
            for index, key, value in chunk.part(0, count).tags:
                if theirs := gr_stream.as_theirs(key, value):
                    place = self.nitems_written(0) + index - chunk.start
                    self.add_item_tag(0, place, *(pmt.deserialize_str(dumps(x)) for x in theirs))
            outputs[0][:count] = chunk.samples[:, :count].T.reshape(outputs[0][:count].shape)
            self._expected = chunk.start + count
        return count


class Watching(gr.hier_block2):  # type: ignore[misc]
    """Each event is sent from the port `events`, as a dictionary.

    If the block `has_output`, its samples go out too, with an `index` tag after each jump.
    """

    def __init__(
        self,
        make: Callable[[], Block],
        given: type,
        channels: int = 1,
        rate: float | None = None,
        frequency: float | None = None,
        has_output: bool = False,
    ) -> None:
        item, size = (
            (given, channels) if channels > 1 else given,
            np.dtype(given).itemsize * channels,
        )
        ports = (gr.io_signature(count, count, size * count) for count in (1, int(has_output)))
        gr.hier_block2.__init__(self, f"renyiflow {make()!r}", *ports)
        self.message_port_register_hier_out(_EVENTS)
        source = Source(rate or None)
        source.is_live = True
        tags = [Tag(0, "frequency", frequency)] if frequency else []
        self._intake = _Intake(make, item, source, tags)
        self._outlet = _Outlet(self._intake, item, has_output)
        alive.append(self)
        self.connect(self, self._intake)
        self.connect(self._outlet, self if has_output else blocks.null_sink(size))
        self.msg_connect(self._outlet, _EVENTS, self, _EVENTS)
