import gzip
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import psutil
import pytest

from renyiflow import blocks as b
from renyiflow.cluster import scan, scanning
from renyiflow.cluster.connecting import connected
from renyiflow.errors import ClusterError, FormatError, ParameterError
from tests.cli.conftest import COMMAND
from tests.conftest import free_address
from tests.scenes import events_of

NAMES = ["a.cf32", "deep/b é.cu8", "deep/c.sigmf-meta"]
EARLIER = '{"file": "z.cu8", "kind": "signal", "channel": 0, "start": 1, "stop": 2}\n'


def record(name, seed, length=3 << 16):
    path = Path("archive", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    sink = b.SigMFSink(path) if "sigmf" in name else b.RawSink(path)
    (b.Scenario(seed=seed, length=length, rate=1e6) | sink).run()


def expected(names, **settings):
    return [
        {"file": name} | event
        for name in sorted(names)
        for event in events_of(b.FileSource(Path("archive", name)), **settings)
    ]


def logged():
    return [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def archive(folder):
    for seed, name in enumerate(NAMES):
        record(name, seed)
    Path("archive/notes.txt").write_text("not a recording")


def test_the_command_on_a_local_cluster():
    Path("archive/broken.wav").write_bytes(b"RIFF" + bytes(99))
    Path("archive/vague.bin").write_bytes(bytes(99))
    line = "scan archive --workers 2 --channels 4 --events log.jsonl"
    result = subprocess.run(COMMAND + line.split(), capture_output=True, text=True)
    assert result.returncode == 1
    assert logged() == expected(NAMES, channels=4) != []
    assert [row.split()[-1] for row in result.stdout.splitlines()[1:]] == [
        "done",
        "failed",
        "done",
        "done",
    ]
    assert "error: broken.wav" in result.stderr and "give --format" in result.stderr
    assert all(line.startswith("renyiflow: ") for line in result.stderr.splitlines())


def test_a_second_run_does_only_what_has_changed(cluster):
    def redone(**settings):
        reports = scan("archive", "log.jsonl", scheduler=cluster[0], **settings)
        return [report.file for report in reports if not report.is_skipped]

    assert redone() == NAMES
    assert redone() == []
    assert logged() == expected(NAMES)
    record("new.cs16", 7)
    Path("archive/a.cf32").unlink()
    os.truncate("archive/deep/c.sigmf-data", 8 << 17)
    assert redone() == ["deep/c.sigmf-meta", "new.cs16"]
    assert logged() == expected([*NAMES[1:], "new.cs16"])
    assert len(redone(frame=128)) == 3


def test_another_folder_is_not_taken_for_this_one(cluster):
    shutil.copytree("archive", "other")
    scan("archive", "log.jsonl", scheduler=cluster[0])
    assert not any(each.is_skipped for each in scan("other", "log.jsonl", scheduler=cluster[0]))


def test_a_format_is_for_the_files_that_name_none(cluster):
    os.link("archive/a.cf32", "archive/a.bin")
    reports = scan("archive", "log.jsonl", scheduler=cluster[1], reader={"format": "cf32"})
    assert [(report.samples, report.error) for report in reports] == [(3 << 16, None)] * 4


def test_a_killed_worker_loses_and_doubles_nothing(cluster):
    address, client, add_worker = cluster
    record("long.cf32", 9, 1 << 23)
    names = [*NAMES, "long.cf32", *(f"copy{number}.cf32" for number in range(12))]
    for name in names[4:]:
        os.link("archive/long.cf32", Path("archive", name))
    others, victim, interrupted = set(client.nthreads()), add_worker(), []
    (its_address,) = set(client.nthreads()) - others

    def kill_while_busy():
        deadline = time.monotonic() + 60
        while not interrupted and time.monotonic() < deadline:
            interrupted.extend(client.processing()[its_address])
        victim.kill()

    killer = threading.Thread(target=kill_while_busy)
    killer.start()
    scan("archive", "log.jsonl", scheduler=address, channels=16)
    killer.join()
    assert interrupted
    assert logged() == expected(names, channels=16)


def test_an_interrupted_scan_keeps_what_it_has_done(cluster):
    def interrupt(done, total):
        raise KeyboardInterrupt

    Path("log.jsonl").write_text(EARLIER)
    with pytest.raises(KeyboardInterrupt):
        scan("archive", "log.jsonl", scheduler=cluster[0], progress=interrupt)
    assert Path("log.jsonl").read_text() == EARLIER
    assert sum(each.is_skipped for each in scan("archive", "log.jsonl", scheduler=cluster[0])) == 1
    assert logged() == expected(NAMES)


def test_tasks_start_no_threads_of_their_own(cluster):
    record("long.cf32", 9, 1 << 21)
    scan("archive", "log.jsonl", scheduler=cluster[1], channels=16)
    names = cluster[1].run(lambda: [thread.name for thread in threading.enumerate()])
    assert not [name for each in names.values() for name in each if name.startswith("renyiflow")]


def test_a_local_cluster_listens_on_loopback_and_only_to_us():
    with connected(1, None, 1) as client:
        processes = psutil.Process(), *psutil.Process().children(recursive=True)
        links = [link for process in processes for link in process.net_connections()]
        assert {link.laddr.ip for link in links if link.status == "LISTEN"} == {"127.0.0.1"}
        assert client.scheduler.address.startswith("tls://")


@pytest.mark.parametrize(
    ("arguments", "settings", "error", "words"),
    [
        (("nowhere", "log.jsonl"), {}, FileNotFoundError, "nowhere"),
        (("archive/notes.txt", "log.jsonl"), {}, NotADirectoryError, "notes.txt"),
        (("archive", "archive/a.cf32"), {}, ParameterError, "named like a recording"),
        (("archive", "log.jsonl"), {"channels": 0}, ParameterError, "channels"),
        (("archive", "log.jsonl"), {"reader": {"format": "x"}}, FormatError, "unknown format"),
        (("archive", "log.jsonl"), {"workers": 1, "scheduler": "x"}, ParameterError, "not both"),
    ],
)
def test_mistakes_are_refused_before_a_cluster_starts(arguments, settings, error, words):
    with pytest.raises(error, match=words):
        scan(*arguments, **settings)


def test_a_silent_scheduler_is_named_and_the_log_is_kept(monkeypatch):
    monkeypatch.setattr("renyiflow.cluster.connecting._PATIENCE", 0.2)
    Path("log.jsonl").write_text(EARLIER)
    with pytest.raises(RuntimeError, match="no Dask scheduler answers"):
        scan("archive", "log.jsonl", scheduler=free_address())
    assert Path("log.jsonl").read_text() == EARLIER


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['distributed'] = None; from renyiflow.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "scan", "archive"], capture_output=True)
    assert result.returncode == 1 and b"pip install 'renyiflow[cluster]'" in result.stderr


def test_each_recording_of_an_archive_is_scanned(cluster):
    with tarfile.open("archive/two.sigmf", "w") as bundle:
        for stem in "first", "second":
            for suffix in ".sigmf-meta", ".sigmf-data":
                bundle.add(f"archive/deep/c{suffix}", f"{stem}/{stem}{suffix}")
    scan("archive", "log.jsonl", scheduler=cluster[0], reader={"format": "cu8"})
    assert logged() == expected([*NAMES, "two.sigmf/first", "two.sigmf/second"])


def test_a_compressed_archive_is_read_a_few_times_however_many_it_holds(monkeypatch):
    with tarfile.open("all.sigmf.gz", "w:gz", compresslevel=1) as archive:
        for number in reversed(range(30)):
            record(f"parts/{number}.sigmf-meta", number, length=20_000)
            for suffix in (".sigmf-data", ".sigmf-meta")[:: 1 if number % 3 else -1]:
                archive.add(f"archive/parts/{number}{suffix}")
    counts, read = [], gzip._GzipReader.read
    monkeypatch.setattr(
        gzip._GzipReader, "read", lambda *given: counts.append(len(data := read(*given))) or data
    )
    names = tuple(sorted(f"all.sigmf.gz/{number}" for number in range(30)))
    results = scanning._watch_all(names, Path.cwd(), reader={}, settings={})
    assert [report.samples for report, *_ in results] == [20_000] * 30
    assert 1 < sum(counts) / (30 * 20_000 * 8) < 5


def test_a_scheduler_without_renyiflow_is_named(cluster):
    def hide(is_hidden):
        import sys

        sys.modules["renyiflow"] = None
        if not is_hidden:
            del sys.modules["renyiflow"]

    cluster[1].run_on_scheduler(hide, True)
    try:
        with pytest.raises(ClusterError, match="installed for the Dask scheduler"):
            scan("archive", "log.jsonl", scheduler=cluster[0])
    finally:
        cluster[1].run_on_scheduler(hide, False)
