"""Files as other programs write them."""

import gzip
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io

from renyiflow.errors import FormatError
from renyiflow.formats import names
from renyiflow.formats.opening import open_recording
from tests.formats.forms import read
from tests.reference import draw

pytestmark = pytest.mark.usefixtures("folder")

X = draw("complex", 3000) / 9
REFUSED = {
    "web_page.cu8": "web page",
    "cf32_called_cf64.sigmf-meta": "more likely cf32",
    "widened_cf64_called_cf32.sigmf-meta": "more likely cf64",
}


def test_the_shared_files(recordings):
    folder = recordings.with_name("files")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        print(name)  # shown if it fails
        if name in REFUSED:
            with pytest.raises(FormatError, match=REFUSED[name]):
                open_recording(folder / name)
        elif "length" in expected:
            for format in {None, expected["command"].partition("--format ")[2] or None}:
                recording = open_recording(folder / name, format)
                samples = np.hstack(list(recording.read(0, 700)))
                first = np.array(expected["first_samples"])
                first = first.view(complex)[..., 0] if first.ndim == 3 else first
                assert_allclose(samples[: len(first), :3], first, atol=1e-7)
                assert samples.shape[1] == expected["length"]
                assert len(samples) == expected["channels"] + 2 * (name == "eeg_named.txt")
                assert recording.rate == pytest.approx(expected.get("rate"))
                assert [*recording.values_of("frequency"), None][0] == expected.get("frequency")


@pytest.mark.parametrize("cut", [0, 1000])
def test_kiwisdr(cut, caplog):
    values = np.int16(X[:2048].view(float) * 32768)
    blocks = (
        struct.pack("<4sI10x4sI", b"kiwi", 10, b"data", 2048) + each.tobytes()
        for each in values.reshape(4, -1)
    )
    body = b"WAVE" + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 2, 12_000, 48_000, 4, 16)
    body += b"".join(blocks)
    Path("a.wav").write_bytes((b"RIFF" + struct.pack("<I", len(body)) + body)[: -cut or None])
    found = np.hstack(list(open_recording("a.wav").read(500, 700)))
    assert_array_equal(found[0], (values / 32768).view(complex)[500 : 2048 - cut // 4])
    assert not caplog.text


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_equal_channels_are_sound(suffix):
    sound = np.r_[np.zeros(9000), X.real]
    soundfile.write(f"a.{suffix}", np.c_[sound, sound], 8000)
    assert (open_recording(f"a.{suffix}").channels, read(f"a.{suffix}", iq=True).channels) == (2, 1)
    soundfile.write(f"a.{suffix}", np.c_[sound, np.roll(sound, 1)], 8000)
    assert open_recording(f"a.{suffix}").is_iq


@pytest.mark.parametrize(("bits", "part"), [(16, "<i2"), (24, "<i4")])
def test_sdrangel(bits, part):
    header = struct.pack("<IQQII", 48_000, 5_760_000_000, 1_700_000_000_250, bits, 0)
    values = np.rint(X.view(float) * 2 ** (bits - 1)).astype(part)
    Path("a.dat").write_bytes(header + struct.pack("<I", zlib.crc32(header)) + values.tobytes())
    chunk = read("a.dat")
    assert_allclose(chunk.samples[0], X, atol=2.0 ** (1 - bits))
    assert {tag.key: tag.value for tag in chunk.tags} == {
        "frequency": 5.76e9,
        "time": 1700000000.25,
    }


def test_matlab():
    io.savemat(
        "a.mat", {"x": np.c_[X, 2 * X], "Fs": 2e6, "t": np.arange(3000)}, do_compression=True
    )
    assert_array_equal(read("a.mat").samples, [X, 2 * X])
    assert read("a.mat").rate == 2e6
    Path("b.mat").write_bytes(Path("a.mat").read_bytes()[:999])
    io.savemat("a.mat", {"x": X, "y": X})
    io.savemat("c.mat", {"capture": {"x": X}, "calibration": [1, 2, 3]})
    refusals = {
        "a.mat": r"several arrays \(x, y\)",
        "b.mat": "not a whole MATLAB",
        "c.mat": "no plain array",
    }
    for name, message in refusals.items():
        with pytest.raises(FormatError, match=message):
            open_recording(name)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x89HDF\r\n\x1a\n" + X.tobytes(), "HDF5"),
        (b"MATLAB 7.3 MAT-file" + X.tobytes(), "-v7"),
        (gzip.compress(X.tobytes()), "gzip"),
        (b"\n<html><body>Not found</body></html>", "web page"),
        ("".join(f"{each.real},{each.imag}\n" for each in X).encode(), "is text"),
    ],
    ids=range(5),
)
def test_other_containers_are_refused_by_name(data, message):
    Path("a.bin").write_bytes(data)
    with pytest.raises(FormatError, match=message):
        open_recording("a.bin", "cu8")
    assert open_recording("a.bin", "cu8", check=False).length == len(data) // 2


@pytest.mark.parametrize("scale", [1e-4, 1, 3000])
def test_floats_of_the_wrong_width(scale):
    for stored, claim, truth in ("c8", "cf64", "cf32"), ("c16", "cf32", "cf64"):
        (X * scale).astype("c8").astype(stored).tofile("a.bin")
        assert open_recording("a.bin", truth).length == len(X)
        with pytest.raises(FormatError, match=f"more likely {truth}"):
            open_recording("a.bin", claim)


@pytest.mark.parametrize(
    ("name", "format", "rate", "frequency"),
    [
        ("2023-08-05_18-02-45-534_16000000SPS_2284000000Hz.f32", "cf32", 16e6, 2284e6),
        ("2023-08-05_08-02-00_6000000SPS_1000000Hz.s16", "cs16", 6e6, 1e6),
        ("sigdigger_20220308_165547Z_2560000_433500000_float32_iq.raw", "cf32", 2.56e6, 433.5e6),
        ("name-f8.683000e+08-s1.000000e+06-t20260101120000.cfile", "cf32", 1e6, 868.3e6),
        ("g1_1024k_868.3M.cu8", "cu8", 1.024e6, 868.3e6),
        ("usrp.fc32", "cf32", None, None),
        ("BBD_0001.C16", "cs16", 5e5, 315e6),
    ],
)
def test_names(name, format, rate, frequency):
    Path("BBD_0001.TXT").write_text("sample_rate=500000\r\ncenter_frequency=315000000\r\n")
    named = names.understand(Path(name))
    assert (named.format, *map(named.facts.get, ("rate", "frequency"))) == (format, rate, frequency)
