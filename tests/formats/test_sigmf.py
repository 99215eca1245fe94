import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import sigmf
from numpy.testing import assert_array_equal

from renyiflow.blocks import FileSource, SigMFSink
from renyiflow.errors import FormatError
from renyiflow.formats.opening import is_recording, open_recording
from tests.formats.forms import PAIRS, SIGNAL, read, write_sigmf

pytestmark = pytest.mark.usefixtures("folder")

NOON = 1767268800.0
WIDE = "f4", "f8", "i2", "i4", "u2", "u4"


def core(**fields):
    return {f"core:{key}": value for key, value in fields.items()}


def describe(*captures, data=bytes(range(100)), **fields):
    metadata = {"global": core(datatype="ri8", **fields), "captures": captures}
    Path("a.sigmf-meta").write_text(json.dumps(metadata))
    Path(fields.get("dataset", "a.sigmf-data")).write_bytes(data)


def stream(source):
    """Each sample's index, and the tags."""
    chunks = list(source)
    indices = [index for chunk in chunks for index in range(chunk.start, chunk.stop)]
    return indices, [tuple(tag) for chunk in chunks for tag in chunk.tags]


@pytest.fixture
def gapped(folder):
    describe(
        core(sample_start=0, global_index=1000, frequency=1e6, datetime="2026-01-01T12:00:00Z"),
        core(sample_start=40, global_index=1100),
        core(sample_start=70, frequency=2e6),
        sample_rate=10,
    )
    return [*range(1000, 1040), *range(1100, 1160)]


@pytest.mark.parametrize("domain", "cr")
@pytest.mark.parametrize("part", ["|i1", "|u1", *(order + each for each in WIDE for order in "<>")])
def test_every_datatype(domain, part):
    order = {"<": "_le", ">": "_be", "|": ""}[part[0]]
    write_sigmf("a.sigmf-meta", f"{domain}{part[1]}{8 * int(part[2])}{order}", part)
    assert_array_equal(read("a").samples, SIGNAL if domain == "c" else [PAIRS.ravel()])


@pytest.mark.parametrize("chunk_length", [1, 7, 40, None])
def test_gaps_and_retunes(gapped, chunk_length):
    assert stream(FileSource("a", chunk_length=chunk_length)) == (
        gapped,
        [
            (1000, "frequency", 1e6),
            (1000, "time", NOON),
            (1100, "gap", 60),
            (1130, "frequency", 2e6),
        ],
    )
    assert stream(FileSource("a", from_zero=True))[0] == [index - 1000 for index in gapped]


def test_indices_and_positions(gapped):
    recording = open_recording("a")
    assert [recording.index_of(position) for position in range(100)] == gapped
    assert [recording.position_of(index) for index in gapped] == list(range(100))
    assert [recording.position_of(index) for index in (0, 1040, 1099, 9999)] == [0, 40, 40, 100]


def test_a_later_start_has_the_tags_in_force(gapped):
    assert stream(FileSource("a", start=50)) == (
        gapped[50:],
        [(1110, "frequency", 1e6), (1110, "time", NOON + 11), (1130, "frequency", 2e6)],
    )
    assert (1100, "gap", 60) in stream(FileSource("a", start=40))[1]


@pytest.mark.parametrize("count", [20, 40, 60])
def test_resuming_around_a_gap(gapped, count):
    first, second = FileSource("a", chunk_length=20), FileSource("a")
    for _ in zip(range(count // 20), first.generate(), strict=False):
        pass
    first.close()
    second.restore(first.state())
    indices, tags = stream(second)
    assert indices == gapped[count:]
    assert ((1100, "gap", 60) in tags) == (count <= 40)


def test_what_we_write_is_valid_and_keeps_its_indices(gapped):
    (FileSource("a") | SigMFSink("b")).run()
    written = sigmf.fromfile("b")
    written.validate()
    assert [each["core:global_index"] for each in written.get_captures()] == [1000, 1100, 1130]
    indices, tags = stream(FileSource("b"))
    assert indices == gapped
    assert set(tags) >= set(stream(FileSource("a"))[1])


def test_a_count_that_restarts_is_a_gap_of_unknown_length():
    starts = {0: 0, 50: 5, 60: 25}
    describe(*(core(sample_start=at, global_index=index) for at, index in starts.items()))
    assert stream(FileSource("a")) == (
        [*range(60), *range(70, 110)],
        [(50, "gap", None), (70, "gap", 10)],
    )


@pytest.mark.parametrize("first", [0, 5000])
def test_captures_may_count_from_the_offset(first):
    describe(core(sample_start=first), core(sample_start=first + 9, frequency=5), offset=5000)
    assert stream(FileSource("a"))[1] == [(9, "frequency", 5)]


@pytest.mark.parametrize("name", ["a", "a.sigmf-meta", "a.dat"])
def test_headers_between_captures_are_not_samples(name):
    describe(
        core(sample_start=0, header_bytes=4),
        core(sample_start=3, header_bytes=2),
        data=b"HEAD\0\1\2HH\3\4END",
        dataset="a.dat",
        trailing_bytes=3,
    )
    assert_array_equal(read(name, chunk_length=2).samples * 128, [np.arange(5)])
    assert [path.name for path in Path().iterdir() if is_recording(path, "cu8")] == ["a.sigmf-meta"]


def test_a_dataset_stays_in_its_folder(folder):
    describe(dataset="a.dat")
    Path("inner").mkdir()
    Path("a.sigmf-meta").rename("inner/a.sigmf-meta")
    Path("inner/a.dat").symlink_to(folder / "a.dat")
    with pytest.raises(FormatError, match="leads out of its folder"):
        FileSource("inner/a")


def test_an_archive_of_several_is_read_in_place():
    with tarfile.open("all.sigmf", "w") as archive:
        for stem, data in {"one": b"\1", "two": b"\2"}.items():
            describe(data=data)
            for suffix in ".sigmf-meta", ".sigmf-data":
                archive.add(f"a{suffix}", f"{stem}/{stem}{suffix}")
    before = set(Path().iterdir())
    with pytest.raises(FormatError, match=r"holds one, two: choose one, as in all\.sigmf/one"):
        FileSource("all")
    assert read("all.sigmf/two").samples == 2 / 128
    assert set(Path().iterdir()) == before


def test_an_archive_may_be_compressed_without_saying_so():
    write_sigmf("a.sigmf.gz")
    expected = read("a.sigmf.gz").samples
    np.testing.assert_array_equal(read(Path("a.sigmf.gz").rename("b.sigmf")).samples, expected)


@pytest.mark.parametrize("name", ["a.sigmf", "a.sigmf.gz", "a.sigmf.xz", "a.sigmf.zip"])
def test_half_an_archive(name):
    write_sigmf(name)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: len(whole) // 3])
    with pytest.raises(FormatError, match="not a whole, readable archive"):
        read(name)


@pytest.mark.parametrize("field", [{"frequency": "high"}, {"datetime": "noon"}])
def test_a_bad_optional_field_is_left_out(field, caplog):
    describe(core(**field))
    assert not FileSource("a").tags
    assert f"core:{min(field)} must be" in caplog.text


@pytest.mark.parametrize("field", [{"global_index": -1}, {"header_bytes": 0.5}])
def test_a_bad_capture_names_its_field(field):
    describe(core(**field))
    with pytest.raises(FormatError, match=f"core:{min(field)} must be"):
        FileSource("a")
