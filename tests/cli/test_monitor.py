import json
import os
import pty
import signal
import time
import urllib.request
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import sigmf
import zmq
from numpy.testing import assert_array_equal

from renyiflow import blocks as b
from tests.cli.conftest import start
from tests.scenes import events_of


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def logged(name="events.jsonl"):
    return lines(Path(name).read_text()) if Path(name).exists() else []


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(autouse=True)
def scene(folder):
    (b.Scenario(length=7 << 16) | b.RawSink("scene.cf32") | b.TruthSink("truth")).run()
    return np.fromfile("scene.cf32", np.complex64)


def test_every_truth_is_found_and_printed(run):
    status, out, err = run("monitor scene.cf32")
    assert status == 0 and "8 events (6 signal, 1 clipping, 1 stuck)" in err
    for truth in logged("truth"):
        assert any(
            event["kind"] == truth["kind"] and abs(event["start"] - truth["start"]) < 512
            for event in lines(out)
        )


def test_every_output_holds_the_same_events(run, scene):
    outputs = "--events events.jsonl --events notes.sigmf-meta --clips clips --plot p.png -o h.npy"
    status, out, _ = run(f"monitor scene.cf32 --channels 16 --rate 1M --frequency 433M {outputs}")
    assert (status, out) == (0, "")
    events = logged()
    expected = events_of(b.FileSource("scene.cf32", rate=1e6, frequency=433e6), channels=16)
    assert [{key: each[key] for key in each if key != "clip"} for each in events] == expected
    assert np.load("h.npy").shape == (16, len(scene) // 1024)

    notes = sigmf.fromfile("notes.sigmf-meta")
    notes.validate()
    assert_array_equal(notes.read_samples(), scene)
    found = [(each["core:sample_start"], each["core:label"]) for each in notes.get_annotations()]
    assert all(
        a["core:freq_lower_edge"] < a["core:freq_upper_edge"] for a in notes.get_annotations()
    )
    assert sorted(found) == sorted((each["start"], each["kind"]) for each in events)

    for event in events:
        clip = sigmf.fromfile(f"clips/{event['clip']}")
        clip.validate()
        assert clip.get_captures()[0]["core:frequency"] == pytest.approx(
            event["frequency"], abs=0.1
        )
        (note,), rate = clip.get_annotations(), clip.get_global_field("core:sample_rate")
        assert note["core:sample_count"] / rate == pytest.approx(event["duration"], abs=2 / rate)
        if event["kind"] != "signal":
            whole = scene[event["start"] - 4096 : event["stop"] + 4096]
            assert_array_equal(clip.read_samples(), whole)

    red, green, _, _ = np.moveaxis(matplotlib.image.imread("p.png"), 2, 0)
    assert ((red > 0.9) & (green < 0.4)).sum() > 500


def test_annotations_keep_a_recordings_own_and_never_overwrite_it(run, scene):
    (b.ArraySource(scene) | b.SigMFSink("own")).run()
    metadata = json.loads(Path("own.sigmf-meta").read_text())
    metadata["annotations"] = [{"core:sample_start": 100_000, "core:label": "mine"}]
    Path("own.sigmf-meta").write_text(json.dumps(metadata))
    assert run("monitor own --events own.sigmf-meta")[0] == 2
    assert run("monitor own --events new.sigmf-meta")[0] == 0
    written = json.loads(Path("new.sigmf-meta").read_text())
    sigmf.validate.validate(written)
    assert [each["core:label"] for each in written["annotations"][:4]] == [
        "signal",
        "signal",
        "mine",
        "signal",
    ]


def test_events_over_zeromq(address):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.subscribe(b"")
        socket.rcvtimeo = 90_000
        socket.connect(address)
        with start(f"monitor scene.cf32 --events {address}"):
            assert [socket.recv_json() for _ in range(8)] == events_of(b.FileSource("scene.cf32"))


def test_a_resumed_run_logs_each_event_once():
    def graph():
        return (
            b.FileSource("scene.cf32", chunk_length=30_000)
            | b.Monitor(4)
            | b.EventSink("events.jsonl")
        )

    graph().run()
    whole = Path("events.jsonl").read_text()
    first = graph()
    first.run("saved", progress=first.stop)  # within the first signal
    assert logged()[-1]["unfinished"]
    saved = Path("saved").read_bytes()
    graph().run("saved")
    assert Path("events.jsonl").read_text() == whole
    # As if killed in the middle of a line, long after its last checkpoint
    Path("saved").write_bytes(saved)
    Path("events.jsonl").write_text(whole[: len(whole) // 2])
    graph().run("saved")
    assert Path("events.jsonl").read_text() == whole


def test_a_kill_loses_no_event_of_a_live_stream(address):
    command = f"monitor {address} --format cf32 --events events.jsonl --checkpoint saved"
    with start(f"simulate {address} --pass-tags") as sender:
        try:
            with start(command) as first:
                wait_for(lambda: len(logged()) >= 3)
                first.kill()
            before = logged()
            with start(command) as second:
                wait_for(lambda: len(logged()) >= len(before) + 3)
                second.terminate()
        finally:
            sender.kill()
    assert second.returncode == 128 + signal.SIGTERM
    assert logged()[: len(before)] == before
    assert abs(time.time() - np.datetime64(before[0]["time"][:-1], "s").astype(int)) < 300


def test_the_page_and_metrics_are_served(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        start(f"simulate {address}") as sender,
        start(f"monitor {address} --format cf32 --web --listen 127.0.0.1:0") as monitor,
    ):
        try:
            url = next(line for line in monitor.stderr if b"live page" in line).split()[-1].decode()
            monitor.stdout.readline()
            with direct.open(url) as page, direct.open(f"{url}metrics") as metrics:
                assert b"<canvas" in page.read() and b"renyiflow_events_total" in metrics.read()
        finally:
            sender.kill(), monitor.terminate(), monitor.communicate()
    assert monitor.returncode == 128 + signal.SIGTERM


def test_a_terminal_shows_the_live_view_and_every_event(address):
    ours, theirs = pty.openpty()
    settings = {"stdout": theirs, "stderr": theirs, "env": os.environ | {"TERM": "xterm-256color"}}
    with (
        start(f"simulate {address}") as sender,
        start(f"monitor {address} --format cf32 --channels 16", **settings) as monitor,
    ):
        shown = b""
        try:
            while not (b"Entropy of channels 0 to 15" in shown and b'{"kind": "signal"' in shown):
                assert b"Traceback" not in shown
                shown += os.read(ours, 1 << 16)
        finally:
            sender.kill(), monitor.kill(), os.close(ours), os.close(theirs)
    assert "▀".encode() in shown


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--channels 65537", "from 1 to 65,536"),
        ("--frame 100", "multiple of 16"),
        ("--false-alarms 2", "did you mean 2/hour"),
        ("--false-alarms 2/week", "such as 2/hour"),
        ("--events scene.cf32", "would be overwritten"),
        ("--listen 8642", "HOST:PORT"),
    ],
)
def test_bad_options_are_named(run, options, words):
    status, _, err = run(f"monitor scene.cf32 {options}")
    assert status == 2 and words in err


def test_too_few_frames_are_not_passed_off_as_quiet(run):
    assert "too few for a sound baseline" in run("monitor scene.cf32 --channels 4096 --merge 9")[2]


def test_a_simulated_tuning_reaches_the_events(run, folder):
    run("simulate s.sigmf-meta --scenario tone --samples 65536 --frequency 433.92M")
    assert json.loads(run("monitor s.sigmf-meta")[1])["frequency"] == pytest.approx(
        433.92e6, abs=250e3
    )
