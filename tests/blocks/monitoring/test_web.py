"""The live page in real Chromium, and the metrics through Prometheus's own parser."""

import contextlib
import shutil
import socket
import urllib.error
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from renyiflow import blocks as b
from renyiflow.flowgraphs import Tag
from tests.conftest import missing
from tests.scenes import burst, noise

CHANNELS, BUSY = 4096, 3000
TITLE = "<img src=x onerror=alert(1)>"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def served():
    """A monitor that has been through its samples, with its page still up."""
    rng = np.random.default_rng(0)
    x = noise(1 << 23, rng)
    x[4_000_000:5_500_000] += burst("tone", -10, rng, (BUSY + 0.2) / CHANNELS - 0.5, 1_500_000)
    source = b.ArraySource(x, 2e6, tags=[Tag(0, "frequency", 100e6)])
    view = b.WebView("127.0.0.1:0", TITLE)
    with source | b.Monitor(CHANNELS) | view as graph:
        for _ in graph:
            pass
        yield view


@pytest.fixture(scope="module")
def view():
    with served() as view:
        yield view


@pytest.fixture
def page():
    if not shutil.which("chromium"):
        missing("Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1400, "height": 800})


def brightest_column(page):
    """As a share of the waterfall's width."""
    return page.evaluate("""() => {
        const { width, height } = waterfall;
        const { data } = waterfall.getContext("2d").getImageData(0, 0, width, height);
        const sums = new Array(width).fill(0);
        for (let at = 0; at < data.length; at += 4)
            sums[at / 4 % width] += data[at + 1] - data[at + 2];
        return sums.indexOf(Math.max(...sums)) / width;
    }""")


def test_the_page_shows_one_busy_channel_among_thousands(page):
    from playwright.sync_api import expect

    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    with served() as view:
        page.goto(view.url)
        expect(page.locator("#events tr")).to_contain_text(["signal", "onset"])
        expect(page.locator("#events tr").first).to_contain_text("100.4649")
        expect(page.locator("#title")).to_have_text(TITLE)
        assert brightest_column(page) == pytest.approx(BUSY / CHANNELS, abs=0.003)

        page.click("#events tr")
        expect(page.locator("#channel")).to_have_value(str(BUSY))
        expect(page.locator("#reading")).to_contain_text("100.46484 MHz")

        box = page.locator("#waterfall").bounding_box()
        page.mouse.move(box["x"] + 0.72 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.74 * box["width"], box["y"] + 50)
        page.mouse.up()
        expect(page.locator("#low")).not_to_have_value("0")
        low, high = (int(page.input_value(name)) for name in ("#low", "#high"))
        assert low + brightest_column(page) * (high + 1 - low) == pytest.approx(BUSY, abs=1)
    expect(page.locator("#status")).to_contain_text("has stopped")
    assert not errors
    assert all(url.startswith(view.url) for url in requests)


def test_metrics(view):
    with _DIRECT.open(view.url + "metrics") as answer:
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
        ("view?low=x", "localhost", 400),
        ("page/none", "localhost", 404),
    ],
)
def test_refusals(view, path, host, status):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        _DIRECT.open(urllib.request.Request(view.url + path, headers={"Host": host}))
    refusal.value.close()
    assert refusal.value.code == status


def test_a_viewer_that_never_reads_does_not_hold_up_the_stream():
    view, count = b.WebView("127.0.0.1:0"), 0
    with (
        b.Scenario(length=1 << 21, rate=1e4) | b.Monitor(1024) | view as graph,
        socket.create_connection(("127.0.0.1", int(view.url.split(":")[2][:-1]))) as viewer,
    ):
        for chunk in graph:
            viewer.sendall(b"GET /view HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
            count += chunk.length
    assert count == (1 << 21) // (1024 * 32)


def test_a_port_in_use_is_named(view):
    with pytest.raises(OSError, match="cannot listen here"):
        (b.NoiseSource(length=9) | b.WebView(view.url[7:-1])).run()
