import json
import wave
from pathlib import Path

import numpy as np
import pytest
import sigmf
from numpy.testing import assert_array_equal

from renyiflow.blocks import FileSource
from renyiflow.errors import FormatError
from renyiflow.flowgraphs.chunk import join

pytestmark = pytest.mark.usefixtures("folder")

STEPS = np.arange(-128, 128)
IQ = (STEPS[0::2] + 1j * STEPS[1::2]) / 128


def read(path, **settings):
    return join(list(FileSource(path, chunk_length=50, **settings)))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.cu8", (STEPS + 128).astype("u1")),
        ("a.CS8", STEPS.astype("i1")),
        ("a.cs16", (STEPS * 256).astype("<i2")),
        ("a.cf32", (STEPS / 128).astype("<f4")),
        ("a.cfile", (STEPS / 128).astype("<f4")),
        ("a.complex", (STEPS / 128).astype("<f4")),
        ("a.complex16s", STEPS.astype("i1")),
        ("a.complex16u", (STEPS + 128).astype("u1")),
        ("a.complex32s", (STEPS * 256).astype("<i2")),
    ],
)
def test_raw_formats_give_one_signal(name, values):
    values.tofile(name)
    assert_array_equal(read(name).samples, [IQ])


def test_interleaved_big_endian_channels():
    (STEPS << 24).astype(">i4").tofile("a.bin")
    assert_array_equal(read("a.bin", format="ri32_be", channels=2).samples, [IQ.real, IQ.imag])


def test_two_wav_channels_are_i_and_q_unless_said_otherwise():
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes((STEPS * 256).astype("<i2").tobytes())
    assert_array_equal(read("a.wav").samples, [IQ])
    assert_array_equal(read("a.wav", iq=False).samples, [IQ.real, IQ.imag])
    assert (read("a.wav").rate, read("a.wav", rate=5).rate) == (8000, 5)


@pytest.mark.parametrize("order", "CF")
def test_npy(order):
    x = np.array([STEPS, -STEPS], ">i2", order=order)
    np.save("a.npy", x)
    assert_array_equal(read("a.npy").samples, x)


def test_a_partial_last_sample_is_reported_and_the_rest_used(caplog):
    Path("a.cf32").write_bytes(IQ.astype("c8").tobytes() + b"123")
    assert_array_equal(read("a.cf32").samples, [IQ])
    assert "partial sample (3 of 8 bytes)" in caplog.text


def test_sigmf_by_any_of_its_names_is_what_the_sigmf_package_reads(recordings):
    expected = sigmf.fromfile(recordings / "sigmf_logo").read_samples().T
    for suffix in "", ".sigmf-meta", ".sigmf-data":
        found = join(list(FileSource(recordings / f"sigmf_logo{suffix}")))
        assert_array_equal(found.samples, expected)
        assert (found.rate, found.tags[0].key) == (48000, "time")


def meta(**fields):
    return json.dumps(
        {"global": {f"core:{name}": value for name, value in fields.items()}}
    ).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.cu8", b"", "is empty"),
        ("a.cf32", b"123", "no whole sample"),
        ("a.bin", b"1234", "give --format"),
        ("a.wav", b"not a wave", "not a readable WAV"),
        ("a.flac", b"not a sound", "not a readable FLAC"),
        ("a.sigmf", b"not an archive", "not a whole, readable archive"),
        ("a.sigmf.zip", b"not an archive", "not a whole, readable archive"),
        ("a.sigmf-meta", meta(datatype="cu8"), "samples are missing"),
        ("a.sigmf-meta", meta(datatype="cu8", metadata_only=True), "without samples"),
        ("a.npy", b"not an array", "not a whole .npy"),
        ("a.sigmf-meta", b"{", "not SigMF metadata"),
        ("a.sigmf-meta", b"[" * 100_000, "not SigMF metadata"),
        ("a.sigmf-meta", meta(), "no 'core:datatype' field"),
        ("a.sigmf-meta", meta(datatype="cf7"), "unknown format 'cf7'"),
        ("a.sigmf-meta", meta(datatype="cu8", num_channels=0), "core:num_channels"),
        ("a.sigmf-meta", meta(datatype="cu8", dataset="../elsewhere"), "in the same folder"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(FormatError, match=message):
        FileSource(name)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.ones((500, 2)), "save its transpose"), (np.array([{}]), "of numbers")],
)
def test_npy_that_is_not_channels_by_time(array, message):
    np.save("a.npy", array)
    with pytest.raises(FormatError, match=message):
        FileSource("a.npy")
