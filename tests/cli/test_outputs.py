"""Slips that would cost a user data."""

import contextlib
import io
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from renyiflow import blocks as b
from renyiflow.blocks.sinks import clip_folder
from renyiflow.errors import InUseError, OverwriteError
from renyiflow.flowgraphs import Tag
from tests.reference import draw

HAND_WRITTEN = {
    "global": {"core:datatype": "cu8", "core:sample_rate": 1e6, "core:author": "A. Engineer"},
    "captures": [],
    "annotations": [{"core:sample_start": 5, "core:label": "mine"}],
}


@pytest.fixture(autouse=True)
def recordings_and_notes(folder):
    for seed, name in enumerate(["a.cu8", "b.cu8"]):
        (b.Scenario(length=1 << 17, seed=seed) | b.RawSink(name)).run()
    shutil.copy("a.cu8", "s.sigmf-data")
    Path("s.sigmf-meta").write_text(json.dumps(HAND_WRITTEN))
    Path("scope.csv").write_text("time,volts\n0,1.5\n1,2.5\n")
    Path("like.csv").write_text("sample,volts\n0,1.5\n1,2.5\n")
    Path("photo.png").write_bytes(b"\x89PNG a holiday")
    np.save("capture.npy", draw("gaussian", 1000))
    np.float32(draw("gaussian", 1000)).tofile("capture.f32")


@pytest.fixture(params=["with extended attributes", "without"])
def any_file_system(request, monkeypatch):
    if request.param == "without":
        monkeypatch.delattr(os, "setxattr")


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def logged(name="events.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


@contextlib.contextmanager
def disk_full_at(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def live(seed=0):
    (b.Scenario(length=1 << 17, seed=seed) | (kept := b.Collect())).run()
    return b.IterableSource([kept.samples], live=True)


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("monitor --events a.cu8 b.cu8", "a.cu8"),
        ("monitor a.cu8 --events scope.csv", "scope.csv"),
        ("monitor b.cu8 --events s.sigmf-meta", "s.sigmf-meta"),
        ("monitor a.cu8 --events e.jsonl --plot photo.png", "photo.png"),
        ("entropy -o scope.csv a.cu8", "scope.csv"),
        ("entropy -o like.csv a.cu8", "like.csv"),
        ("entropy -o capture.npy a.cu8", "capture.npy"),
        ("entropy -o capture.f32 a.cu8", "capture.f32"),
        ("entropy -o s.sigmf-data b.cu8", "s.sigmf-meta"),
        ("simulate b.cu8", "b.cu8"),
        ("simulate a.cu8 --samples 1000", "a.cu8"),
        ("simulate new.cu8 --truth scope.csv", "scope.csv"),
        ("demo --plot photo.png", "photo.png"),
    ],
)
def test_other_data_is_replaced_only_by_force(run, line, victim, any_file_system):
    before = everything()
    status, _, err = run(line)
    assert status == 2 and victim in err and "--force" in err
    assert everything() == before
    assert run(f"{line} --force")[0] == 0
    assert Path(victim).read_bytes() != before[Path(victim)]


@pytest.mark.parametrize(
    "line",
    [
        *(f"entropy a.cu8 -o h.{suffix}" for suffix in ("csv", "npy", "f32", "sigmf-meta")),
        *(f"entropy a.cu8 --plot h.{suffix}" for suffix in ("png", "svg", "pdf", "jpg")),
        "monitor a.cu8 --events events.jsonl --events a.sigmf-meta --clips clips",
        "monitor s --events notes.sigmf-meta",
        "simulate new.cu8 --samples 100000",
        "install-grc blocks",
    ],
)
def test_a_command_can_be_repeated(run, line, any_file_system):
    assert run(line)[0] == 0
    before = everything()
    assert run(line)[0] == 0
    after = everything()
    assert after.keys() == before.keys()
    assert all(after[path] == before[path] for path in after if path.suffix not in ".svg.pdf")


@pytest.mark.parametrize("name", ["h.csv", "h.npy", "h.f32", "h.sigmf-data"])
def test_a_result_is_replaced_by_another_unless_it_was_edited(run, name):
    assert run(f"entropy a.cu8 -o {name}")[0] == run(f"entropy b.cu8 --every 9 -o {name}")[0] == 0
    with Path(name).open("ab") as file:
        file.write(b"my notes")
    assert run(f"entropy a.cu8 -o {name}")[0] == 2
    assert Path(name).read_bytes().endswith(b"my notes")


@pytest.mark.parametrize("options", ["", "--force"])
def test_a_run_that_fails_leaves_the_old_file(run, options):
    before = everything()
    assert run(f"entropy a.cu8 -o b.cu8 {options}")[0] == 1
    assert everything() == before


@pytest.mark.parametrize(
    "line", ["entropy {} --plot h.png", "entropy {} -o h.npy", "monitor {} --events events.jsonl"]
)
def test_a_full_disk_leaves_the_old_file(run, line):
    run(line.format("a.cu8"))
    before = everything()
    with disk_full_at(150), contextlib.redirect_stderr(io.StringIO()):
        status = run(line.format("b.cu8"))[0]
    assert status == 1 and everything() == before


def test_annotations_are_not_read_back_as_input(run):
    line = "monitor a.cu8 --events a.sigmf-meta --checkpoint state"
    assert run(line)[0] == 0
    first = json.loads(Path("a.sigmf-meta").read_text())["annotations"]
    assert "resuming" in run(line)[2]
    for source in "a.cu8", "a.sigmf-meta":
        assert run(f"monitor {source} --events other.sigmf-meta")[0] == 0
        assert json.loads(Path("other.sigmf-meta").read_text())["annotations"] == first != []


@pytest.mark.parametrize("annotations", [5, "text", [3], [{"core:sample_start": "x"}], {"a": 1}])
def test_malformed_annotations_are_named(run, annotations):
    Path("s.sigmf-meta").write_text(json.dumps(HAND_WRITTEN | {"annotations": annotations}))
    status, _, err = run("monitor s --events notes.sigmf-meta")
    assert status == 1 and "annotations must be a list" in err


@pytest.mark.parametrize("moment", ["9999-12-31T23:59:59.99-23:00", "0001-01-01T00:00:00+23:00"])
def test_a_time_out_of_range_is_left_out(run, moment):
    captures = [{"core:sample_start": 0, "core:datetime": moment}]
    Path("s.sigmf-meta").write_text(json.dumps(HAND_WRITTEN | {"captures": captures}))
    assert "out of range" in run("info s")[1]
    assert run("monitor s --events events.jsonl --clips clips -o h.sigmf-meta")[0] == 0
    assert logged() and all("time" not in event for event in logged())


def test_a_live_run_keeps_what_earlier_ones_wrote(run):
    def watch(seed, **force):
        sinks = b.EventSink("events.jsonl", **force) | b.NpySink("h.npy") | b.PlotSink("h.png")
        (live(seed) | b.Monitor() | sinks).run()

    watch(0)
    events, track = logged(), Path("h.npy").read_bytes()
    with Path("events.jsonl").open("a") as log:
        log.write('{"kind": "sig')  # as a kill leaves it
    watch(1, force=True)
    assert logged()[: len(events)] == events and len(logged()) == 2 * len(events)
    assert Path("h.1.npy").read_bytes() == track and Path("h.1.png").exists()

    before = everything()
    for line in "monitor a.cu8 --events events.jsonl", "entropy a.cu8 -o h.npy":
        status, _, err = run(line)
        assert status == 2 and "live" in err
    with pytest.raises(OverwriteError):
        (live() | b.RawSink("a.cu8")).run()
    assert everything() == before


def test_a_scan_does_not_replace_a_monitors_log(run, any_file_system):
    (live() | b.Monitor() | b.EventSink("events.jsonl")).run()
    before = everything()
    assert run("scan . --events events.jsonl")[0] == 2
    assert everything() == before


def test_a_live_run_that_gets_nothing_changes_nothing(address):
    def wait_briefly():
        sinks = [b.EventSink("events.jsonl"), b.CsvSink("h.csv"), b.PlotSink("h.png")]
        graph = b.ZmqSource(address) | b.Monitor() | sinks
        graph.run(progress=graph.stop)

    wait_briefly()
    (live() | b.Monitor() | [b.EventSink("events.jsonl"), b.CsvSink("h.csv")]).run()
    before = everything()
    wait_briefly()
    assert everything() == before


@pytest.mark.parametrize(("log", "checkpoint"), [("events.jsonl", "other"), ("other", "state")])
def test_a_second_run_on_one_log_or_checkpoint_is_refused(log, checkpoint):
    def second():
        with pytest.raises(InUseError, match="in use by another run"):
            (live() | b.Monitor() | b.EventSink(log)).run(checkpoint)

    (live() | b.Monitor() | b.EventSink("events.jsonl")).run("state", started=second)
    assert not list(Path().glob(".*"))


def test_recordings_can_share_a_folder_of_clips():
    def clips_of(gain):
        source = b.FileSource("a.cu8") | (lambda x: gain * x)
        (source | b.Clips(b.Monitor(), "clips") | (found := b.Collect())).run()
        return {event["clip"] for event in found.events}

    first, before = clips_of(1), everything()
    assert len(second := clips_of(0.5)) == len(first) and not first & second
    assert everything().items() > before.items()
    assert clips_of(0.5) == second


def test_a_clip_has_the_time_of_its_first_sample():
    source = b.Scenario("tone", length=1 << 16, rate=1e3) | (kept := b.Collect())
    source.run()
    dated = b.ArraySource(kept.samples, 1e3, tags=[Tag(0, "time", 1e9)])
    (dated | b.Clips(b.Monitor(), "clips") | (found := b.Collect())).run()
    clip = b.FileSource(Path("clips", found.events[-1]["clip"]))
    (time,), (chunk,) = clip.recording.values_of("time"), clip
    rise = np.argmax(np.abs(chunk.samples[0]) > np.abs(chunk.samples[0]).max() / 2)
    (truth,) = (tag for tag in kept.tags if tag.key == "truth")
    assert time + rise / clip.rate == pytest.approx(1e9 + truth.index / 1e3, abs=0.003)


def test_clips_stop_at_their_cap_and_events_go_on(run):
    line = "monitor {} --events events.jsonl --clips clips --clips-limit 300k"
    status, _, err = run(line.format("a.cu8"))
    assert status == 0 and err.count("clips have stopped") == 1
    assert ["clip" in event for event in logged()] == [True, False]
    run(line.format("b.cu8"))
    assert ["clip" in event for event in logged()] == [False, False]
    assert sum(path.stat().st_size for path in Path("clips").iterdir()) <= 300_000


@pytest.mark.parametrize("is_foreseen", [True, False])
def test_clips_stop_on_a_full_disk_and_events_go_on(run, monkeypatch, is_foreseen):
    run("monitor a.cu8")  # so that no kernel is cached under the limit
    if is_foreseen:
        usage = shutil.disk_usage(".")._replace(free=10**6)
        monkeypatch.setattr(clip_folder.shutil, "disk_usage", lambda _: usage)
    with disk_full_at(10**9 if is_foreseen else 10_000):
        status, _, err = run("monitor a.cu8 --events events.jsonl --clips clips")
    assert status == 0 and "clips have stopped" in err
    assert len(logged()) == 2 and not list(Path("clips").iterdir())


def test_repeating_a_refused_run_with_a_checkpoint_costs_nothing():
    samples = np.load("capture.npy").astype("f4")
    np.r_[samples, samples].tofile("longer.f32")
    for _ in range(3):
        graph = b.ArraySource(samples, chunk_length=100) | b.RawSink("longer.f32")
        with contextlib.suppress(OverwriteError):
            graph.run("checkpoint", progress=graph.stop)
        assert np.fromfile("longer.f32", "f4").size == 2 * samples.size


def test_labels_laid_out_as_events_are_not_taken_for_a_log():
    Path("labels.jsonl").write_text('{"kind": "signal", "channel": 0, "start": 1, "stop": 9}\n')
    with pytest.raises(OverwriteError):
        (b.FileSource("a.cu8") | b.Monitor() | b.EventSink("labels.jsonl")).run()


@pytest.mark.parametrize("name", ["events.jsonl", "notes.sigmf-meta", "h.sigmf-meta"])
def test_an_edited_result_is_kept(name):
    def run():
        source = b.FileSource("a.cu8")
        sinks = b.EventSink("events.jsonl") | b.AnnotationSink("notes.sigmf-meta", source)
        (source | b.Monitor() | sinks | b.SigMFSink("h")).run()

    run()
    run()
    Path(name).write_text(edited := Path(name).read_text() + "\n")
    with pytest.raises(OverwriteError):
        run()
    assert Path(name).read_text() == edited


def test_a_track_of_one_channel_is_known_by_its_header(run, any_file_system):
    assert run("entropy a.cu8 -o h.csv")[0] == run("entropy a.cu8 --every 9 -o h.csv")[0] == 0


def test_help_in_a_narrow_encoding():
    command = [sys.executable, "-m", "renyiflow", "entropy", "--help"]
    assert b"--forgetting" in subprocess.check_output(command, env={"PYTHONIOENCODING": "cp1252"})
