import pytest

from benchmarks.endurance.audit import audit
from benchmarks.endurance.rig import endure


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return endure(tmp_path_factory.mktemp("endurance"), seconds=0)


def test_every_sample_is_processed_or_in_a_gap(rig):
    counts = audit(rig)
    assert counts["Samples in gaps"] and counts["Signals"]


def test_restarts_of_the_sender_leave_no_files_open(rig):
    files = rig.open_files[1]
    assert max(files) <= files[0] + 2  # a checkpoint may be being written


def test_the_audit_sees_a_gap_that_is_not_reported(rig, monkeypatch):
    kept = [event for event in rig.events() if event["kind"] != "gap" or not event["samples"]]
    monkeypatch.setattr(rig, "events", lambda: kept)
    with pytest.raises(AssertionError, match="in no gap"):
        audit(rig)
