"""The page's server, its pictures and its metrics, with no browser."""

import json
import shutil
import socket
import subprocess
import time
import types
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from renyiflow import blocks as b
from renyiflow.viewer.pictures import NOTHING, Pyramid, Slices, Window
from tests.conftest import free_address, missing
from tests.viewer.serving import CHANNELS, DIRECT, busy_bank


@pytest.fixture(scope="module")
def view():
    with busy_bank() as view:
        yield view


def test_metrics(view):
    with DIRECT.open(view.url + "metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    values = {
        (each.name, *each.labels.values()): each.value for f in families for each in f.samples
    }
    assert values["renyiflow_samples_total",] == 1 << 23
    assert values["renyiflow_events_total", "signal"] == 1
    assert values["renyiflow_entropy_nats", "7"] == pytest.approx(
        np.log(2 * np.pi / CHANNELS), abs=1
    )


@pytest.mark.parametrize(
    ("path", "host", "status"),
    [
        ("", "elsewhere.example", 403),
        ("picture?low=NaN", "localhost", 400),
        ("page/none", "localhost", 404),
    ],
)
def test_refusals(view, path, host, status):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        DIRECT.open(urllib.request.Request(view.url + path, headers={"Host": host}))
    refusal.value.close()
    assert refusal.value.code == status


def test_a_viewer_that_never_reads_does_not_hold_up_the_stream():
    view, count = b.WebView("127.0.0.1:0"), 0
    request = b"GET /picture?start=0&stop=9&low=0&high=9&width=999&height=999 HTTP/1.1\r\n"
    with (
        b.Scenario(length=1 << 21, rate=1e4) | b.Monitor(1024) | view as graph,
        socket.create_connection(("127.0.0.1", int(view.url.split(":")[2][:-1]))) as viewer,
    ):
        for chunk in graph:
            viewer.sendall((request + b"Host: localhost\r\n\r\n") * 20)
            count += chunk.length
    assert count == (1 << 21) // (1024 * 32)


def test_a_port_in_use_is_named(view):
    with pytest.raises(OSError, match="cannot listen here"):
        (b.NoiseSource(length=9) | b.WebView(view.url[7:-1])).run()


def test_prometheus_scrapes_the_age_of_the_last_sample(view, folder):
    if not shutil.which("prometheus"):
        missing("Prometheus")
    job = {"job_name": "renyiflow", "static_configs": [{"targets": [view.url[7:-1]]}]}
    Path("a.yml").write_text(json.dumps({"scrape_configs": [job | {"scrape_interval": "1s"}]}))
    address, found = free_address().removeprefix("tcp://"), []
    command = ["prometheus", "--config.file=a.yml", f"--web.listen-address={address}"]
    query = f"http://{address}/api/v1/query?query=renyiflow_last_sample_age_seconds%3E0.5"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        for _ in range(300):
            time.sleep(0.2)
            try:
                with DIRECT.open(query) as answer:
                    if found := json.load(answer)["data"]["result"]:
                        break
            except urllib.error.HTTPError as unready:
                unready.close()
            except OSError:
                pass
        server.kill()
    assert 0.5 < float(found[0]["value"][1]) < view.scene.age


def test_a_moment_long_past_is_still_drawn_in_its_place():
    pyramid, count = Pyramid(), 100_000
    readings = np.zeros((8, count))
    readings[5, 1234] = readings[2, -3] = 30
    for first in range(0, count, 1000):
        edges = np.arange(first, first + 1001.0)
        pyramid.add(Slices.of(edges, (0, 8), readings[:, first : first + 1000]))
    picture = pyramid.picture(Window(0, 2 * count, 0, 8, 200, 8))
    assert np.argwhere(picture > 0).tolist() == [[1, 5], [99, 2]]
    assert (picture[100:] == NOTHING).all()


@pytest.mark.parametrize("is_iq", [False, True])
def test_a_tone_reads_its_own_power_near_and_far(is_iq, folder):
    tone = 0.1 * np.exp(2j * np.pi / 8 * np.arange(1 << 19))
    x, name = (tone, "a.cf64") if is_iq else (tone.real * 2**0.5, "a.f64")
    x.tofile(name)
    source = b.FileSource(name, rate=8e5)
    for recording in source.recording, None:
        view = b.WebView("127.0.0.1:0", recording=recording)
        (b.FileSource(name, rate=8e5) | view.tap | b.Monitor() | view).run()
        picture = view.scene.picture("power", Window(0.1, 0.2, 500, 400_500, 50, 400))
        assert picture[25].argmax() == pytest.approx(99, abs=3)
        assert picture[25].max() / 100 == pytest.approx(-20, abs=0.05)


@pytest.mark.parametrize("value", [0.5, np.nan])
def test_a_receiver_that_sends_one_value_is_not_well(value, monkeypatch):
    view, states = b.WebView("127.0.0.1:0"), []
    clock = types.SimpleNamespace(monotonic=lambda: time.monotonic() + len(states))
    monkeypatch.setattr("renyiflow.viewer.scene.time", clock)
    x = np.r_[np.arange(2000.0), np.full(6000, value), np.arange(1000.0)]
    for _ in b.ArraySource(x, 1000, chunk_length=1000) | view.tap:
        states.append(view.scene.state)
    assert (states[2], states[7], states[8]) == ("running", "dead", "running")
