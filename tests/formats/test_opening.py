"""Finding recordings, and options that they cannot honour."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from renyiflow.errors import FormatError, ParameterError
from renyiflow.formats.opening import open_recording, recordings_among

pytestmark = pytest.mark.usefixtures("folder")


def write_pair(meta, data, **fields):
    fields = {f"core:{key}": value for key, value in fields.items()}
    Path(meta).write_text(json.dumps({"global": {"core:datatype": "ri8", **fields}}))
    Path(data).write_bytes(bytes(10))
    return meta, data


def test_iq_is_refused_where_it_would_do_nothing():
    np.ones(100, "f4").tofile("a.f32")
    np.ones(100, "c8").tofile("a.cf32")
    np.save("a.npy", np.ones((2, 100)))
    for name, iq in ("a.f32", True), ("a.npy", True), ("a.cf32", False):
        assert open_recording(name, iq=not iq).length == 100
        with pytest.raises(ParameterError, match="cannot change"):
            open_recording(name, iq=iq)


@pytest.mark.parametrize("cased", [str.upper, str.title])
def test_sigmf_suffixes_in_any_case(cased):
    meta, data = write_pair(cased("M.sigmf-meta"), cased("M.sigmf-data"))
    assert [open_recording(name).length for name in (meta, data, "M")] == [10] * 3
    assert recordings_among([Path(meta), Path(data)], None) == [Path(meta)]


def test_the_recordings_of_a_folder():
    pairs = [write_pair(f"{stem}.sigmf-meta", f"{stem}.sigmf-data") for stem in "ab"]
    for name, held in ("one.sigmf", pairs[0]), ("two.sigmf", pairs[0] + pairs[1]):
        with tarfile.open(name, "w") as archive:
            for each in held:
                archive.add(each)
    write_pair("c.sigmf-meta", "other.cu8", dataset="other.cu8")
    Path("b.sigmf-meta").unlink()
    for name in "broken.sigmf", "broken.sigmf-meta", "notes.txt":
        Path(name).write_text("?")
    found = recordings_among(sorted(Path().iterdir()), None)
    assert " ".join(map(str, found)) == (
        "a.sigmf-meta b.sigmf-data broken.sigmf broken.sigmf-meta c.sigmf-meta "
        "one.sigmf two.sigmf/a two.sigmf/b"
    )
    assert open_recording(found[-1]).length == 10
    with pytest.raises(FormatError, match=r"no file b\.sigmf-meta"):
        open_recording("b.sigmf-data")
