"""PMTs and the tag header, against frames captured from GNU Radio, and against noise."""

import contextlib
import json
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_equal

from renyiflow.errors import FormatError
from renyiflow.formats import gr_stream, pmt
from renyiflow.formats.pmt import Pair

META = {"n": 3, "freq": 433.92e6}
MESSAGES = {
    "msg_dict": META,
    "msg_pair": Pair("freq", 1e8),
    "msg_pdu_c32": Pair(META, np.complex64([1 + 2j, 3 + 4j, 5 + 6j])),
    "msg_pdu_f32": Pair(META, np.float32([1.5, -2])),
    "msg_pdu_u8_emptymeta": Pair(None, np.uint8([1, 2, 3])),
    "msg_all_types": (
        True,
        False,
        None,
        "a",
        -2,
        2**40,
        np.uint64(5),
        1.5,
        1 + 2j,
        ([1, 1], np.int16([1, -2]), np.float64([0.5])),
    ),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_captured_messages_both_ways(frames, name):
    captured = (frames / f"{name}.0.bin").read_bytes()
    assert_equal(pmt.loads(captured), MESSAGES[name])
    assert pmt.dumps(MESSAGES[name]) == captured


def test_captured_headers(frames):
    for name, entry in json.loads((frames / "expected.json").read_text())["messages"].items():
        frame, expected = memoryview((frames / entry["frames"][-1]).read_bytes()), entry["expected"]
        assert gr_stream.has_header(frame) == ("offset" in expected), name
        if "offset" in expected:
            offset, tags, items = gr_stream.parse(frame)
            assert offset == expected["offset"]
            assert [tag[0] for tag in tags] == [tag["offset"] for tag in expected["tags"]]
            assert_equal(np.frombuffer(items, "f4"), np.ravel(expected["samples"]))
    tagged = gr_stream.parse(memoryview((frames / "pub_tags_cf32.0.bin").read_bytes()))
    assert tagged.tags[:3] == [
        (0, "time", 1700000000.25),
        (0, "frequency", 433.92e6),
        (0, "rate", 250e3),
    ]
    assert (
        gr_stream.header(0, [(2, "n", 7)])
        == (frames / "push_tags_vlen4_f32.0.bin").read_bytes()[:-48]
    )


simple = st.one_of(
    st.none(),
    st.booleans(),
    st.text(max_size=9),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 2**64 - 1).map(np.uint64),
    st.floats(),
    st.complex_numbers(),
    arrays(st.sampled_from(["u1", "i2", "u8", "f4", "c16"]), st.integers(0, 4)),
)
values = st.recursive(
    simple,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(st.text(max_size=3), inner, min_size=1, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(values, st.integers(0, 2**53))
def test_round_trips(value, offset):
    assert_equal(pmt.loads(pmt.dumps(value)), value)
    frame = gr_stream.header(offset, [(offset, "key", value)]) + b"items"
    assert_equal(
        tuple(gr_stream.parse(memoryview(frame))), (offset, [(offset, "key", value)], b"items")
    )


def test_mutated_frames_raise_nothing_but_format_errors():
    rng, parsed = np.random.default_rng(0), 0
    tags = [
        (0, "time", 1e9),
        (1, "rate", 1e6),
        *((2, name, each) for name, each in MESSAGES.items()),
    ]
    whole = np.frombuffer(gr_stream.header(0, tags), np.uint8)
    for _ in range(5000):
        frame = whole[: rng.integers(len(whole)) if rng.random() < 0.1 else None].copy()
        places = rng.integers(len(frame) or 1, size=rng.integers(4) if len(frame) else 0)
        frame[places] = rng.choice([*range(15), 127, 255], len(places))
        with contextlib.suppress(FormatError):
            message = gr_stream.parse(frame.data)
            gr_stream.header(message.offset, message.tags)  # whatever comes in can go out again
            parsed += 1
    assert 500 < parsed < 4500


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x07" * 100_000, "32 levels"),
        (b"\x08\xff\xff\xff\xff" + b"\x06" * 1_000_000, "65,536 values"),
        (b"\x0a\x0b\xff\xff\xff\xff\x01\x00", "cut short"),
        (b"\x09\x06", "no simple key"),
        (b"\x06\x06", "goes on"),
    ],
    ids=range(5),
)
def test_limits_hold_without_a_large_allocation(data, message):
    tracemalloc.start()
    with pytest.raises(FormatError, match=message):
        pmt.loads(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20


def test_absurd_headers_and_tags():
    with pytest.raises(FormatError, match="8,192 tags"):
        gr_stream.parse(memoryview(b"\xf0\x5f\x01" + struct.pack("<QQ", 0, 2**60)))
    frame = gr_stream.header(0, [(0, "rx_rate", -1.0), (0, "rx_time", "noon")])
    assert [key for _, key, _ in gr_stream.parse(memoryview(frame)).tags] == [
        "unusable_rx_rate",
        "unusable_rx_time",
    ]
