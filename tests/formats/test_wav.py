import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from renyiflow.errors import FormatError
from renyiflow.formats.opening import open_recording
from tests.formats.forms import PAIRS, SIGNAL, WRITERS, read, write_wave

LIST = b"LIST" + struct.pack("<I", 4) + b"INFO"


@pytest.fixture
def whole(folder):
    write_wave("a.wav")
    return Path("a.wav").read_bytes()


@pytest.mark.parametrize("stated", [0, 4000, 15_998, 16_004, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wrong_length_field(whole, stated, caplog):
    Path("a.wav").write_bytes(whole[:40] + struct.pack("<I", stated) + whole[44:])
    assert_array_equal(read("a.wav").samples, SIGNAL)
    assert f"states {stated:,} bytes of samples, but it holds 16,000" in caplog.text


@pytest.mark.parametrize("trailer", [LIST, LIST * 2, b"TAG" + bytes(125)], ids=len)
@pytest.mark.parametrize("wraps", [0, 2])
def test_a_length_that_wrapped_and_what_follows_the_samples(whole, trailer, wraps):
    with Path("a.wav").open("r+b") as file:
        file.seek(len(whole) + wraps * 2**32)
        file.write(trailer)
    assert open_recording("a.wav").length == 4000 + wraps * 2**30


@pytest.mark.parametrize(
    "auxi",
    [
        bytes(32) + struct.pack("<I", 7_100_000) + bytes(128),
        '<?xml version="1.0"?><Definition RadioCenterFreq="7100000"/>'.encode("utf-16-le"),
    ],
    ids=["binary", "xml"],
)
@pytest.mark.parametrize("place", [36, None])
def test_auxi_outranks_the_name_and_yields_to_the_option(whole, auxi, place):
    place, name = place or len(whole), "HDSDR_20260101_120000Z_9999kHz_RF.wav"
    chunk = b"auxi" + struct.pack("<I", len(auxi)) + auxi
    Path(name).write_bytes(whole[:place] + chunk + whole[place:])
    assert_array_equal(read(name).samples, SIGNAL)
    assert open_recording(name).values_of("frequency") == [7.1e6]
    assert open_recording(name, frequency=5).values_of("frequency") == [5]


@pytest.mark.parametrize("subtype", ["PCM_24", "ULAW", "IMA_ADPCM", "GSM610"])
def test_other_encodings_are_what_libsndfile_reads(subtype, folder):
    soundfile.write("a.wav", PAIRS[:3999, 0] * 0.987, 8000, subtype)
    assert_array_equal(read("a.wav", start=77).samples[0], soundfile.read("a.wav")[0][77:])


def test_flac_that_was_streamed_or_cut(folder):
    WRITERS["a.flac"]("a.flac")
    whole = Path("a.flac").read_bytes()
    Path("a.flac").write_bytes(whole[:22] + bytes(4) + whole[26:])  # its count of samples
    assert_array_equal(read("a.flac", start=5).samples, SIGNAL[:, 5:])
    Path("a.flac").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(FormatError, match=r"a\.flac"):
        read("a.flac")


def test_a_damaged_header_raises_nothing_but_format_errors(whole):
    rng, opened = np.random.default_rng(0), 0
    for _ in range(200):
        data = np.frombuffer(whole[:400], np.uint8).copy()
        data[rng.integers(44, size=2)] = rng.choice([0, 1, 3, 255], 2)
        data.tofile("a.wav")
        try:
            opened += bool(read("a.wav").length)
        except FormatError as error:
            assert "a.wav" in str(error)
    assert 20 < opened < 180
