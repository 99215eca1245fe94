"""The page in real Chromium."""

import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import missing
from tests.gnuradio.test_gnuradio import PYTHON, peer
from tests.viewer.serving import BUSY, CHANNELS, DIRECT, TITLE, busy_bank, command

pytestmark = pytest.mark.usefixtures("folder")
ROWS = "#events tr"


@pytest.fixture
def page():
    if not shutil.which("chromium"):
        missing("Chromium")
    from playwright import sync_api

    sync_api.expect.set_options(timeout=60_000)
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(viewport={"width": 1400, "height": 800}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda each: "//127.0.0.1:" in each.url or errors.append(each.url))
        page.expect = lambda selector: sync_api.expect(page.locator(selector))
        yield page
        assert not errors


def place(page, across, up):
    """A point of the waterfall's plotting area, from shares of its size."""
    box = page.locator("#waterfall").bounding_box()
    x, y = box["x"] + 104, box["y"] + box["height"] - 24
    return x + across * (box["width"] - 170), y - up * (box["height"] - 44)


def expect_readout(page, across, up, pattern):
    """Pointing again and again, as the picture may be on its way."""
    for attempt in range(300):
        x, y = place(page, across, up)
        page.mouse.move(x + attempt % 2, y)
        if re.search(pattern, text := page.inner_text("#readout")):
            return
        page.wait_for_timeout(100)
    pytest.fail(f"{text!r} does not match {pattern!r}")


def two_bursts():
    x = np.random.default_rng(0).normal(0, 0.001, (1_000_000, 2)) @ [1, 1j]
    for first, cycles, size in (200_000, 0.25, 0.1), (700_000, -0.125, 0.01):
        x[first : first + 50_000] += size * np.exp(2j * np.pi * cycles * np.arange(50_000))
    x.astype("c8").tofile("a.cf32")
    return "a.cf32 --rate 1M --frequency 100M"


def test_a_recording_can_be_looked_through(page):
    with command(f"view {two_bursts()}") as (_, url):
        page.goto(url)
        page.expect("#status").to_have_text("The recording has ended.")
        page.expect(ROWS).to_contain_text([re.compile(r"100\.25.*-20\.0 dBFS"), "99.87"])
        expect_readout(page, 0.225, 0.75, r"0\.22\d s · 100\.2\d+ MHz · -2\d\.\d dBFS")

        page.mouse.click(*place(page, 0.5, 0.5))  # on nothing
        page.expect("[aria-selected=true]").to_have_count(0)
        page.mouse.click(*place(page, 0.725, 0.375))
        page.expect("[aria-selected=true]").to_contain_text("99.87")
        page.click("#focus")
        expect_readout(page, 0.01, 0.5, r"^0\.67\d+ s · 99\.87")

        page.click("th:has-text('Start') button")
        page.expect(ROWS).to_contain_text(["99.87", "100.25"])
        page.locator(ROWS).first.focus()
        page.keyboard.press("ArrowDown")
        page.expect("tr:focus[aria-selected=true]").to_contain_text("100.25")
        page.fill("#text", "100.25")
        page.expect("#listed").to_have_text("1 event")

        page.set_viewport_size({"width": 360, "height": 640})
        assert page.locator("#waterfall").bounding_box()["height"] >= 320
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_one_busy_channel_shows_among_thousands(page):
    with busy_bank() as view:
        page.goto(view.url)
        page.expect(ROWS).to_contain_text(["100.4649"])
        page.expect("#title").to_have_text(TITLE)
        page.uncheck("#boxes")
        page.wait_for_timeout(500)
        expect_readout(page, 0.56, 0.1, " nats")
        height = page.evaluate("""() => {
            const { width, height } = waterfall;
            const { data } = waterfall.getContext("2d").getImageData(0.55 * width, 20, 1, height - 44);
            const greens = data.filter((_, at) => at % 4 === 1);
            return 1 - greens.indexOf(Math.max(...greens)) / greens.length;
        }""")  # noqa: E501
    assert height == pytest.approx(BUSY / CHANNELS, abs=0.006)


def test_sensors_have_their_names(page):
    x = np.random.default_rng(0).normal(size=(12_000, 2))
    x[8000:9000, 1] += 6
    np.savetxt("a.csv", x, delimiter=",", header="Flow,<b>Pressure", comments="")
    with command("view a.csv --rate 10") as (_, url):
        page.goto(url)
        page.expect(ROWS).to_contain_text(["<b>Pressure"])
        expect_readout(page, 0.3, 0.25, "· Flow ·")


def test_a_radio_that_retunes_stops_and_comes_back(page, address):
    if not PYTHON.exists():
        missing("GNU Radio")
    with command(f"monitor {address} --format cf32 --socket pull --events a.jsonl") as (run, url):
        page.goto(url)
        page.expect("#status").to_contain_text("No samples yet")
        page.mouse.click(*place(page, 0.5, 0.5))
        with peer("tune_through", address, 250_000, [100e6, 100.5e6]):
            page.expect(ROWS).to_contain_text(["100.55", "100.05"])
            page.expect("#status.bad").to_contain_text("No samples for")
        page.check("#pause")
        with peer("tune_through", address, 500_000, [101e6] * 3):
            page.expect("#counts").to_contain_text("signal: 5")
        page.mouse.click(*place(page, 0.5, 0.1))
        page.expect(ROWS).to_have_count(2)
        page.uncheck("#pause")
        page.select_option("#kind", "faults")
        page.expect(ROWS).to_contain_text([re.compile(r"about [\d.]+ s")])
        page.select_option("#kind", "signals")
        page.expect(ROWS).to_contain_text([re.compile(r"\d(100|101|99\.\d) ms")] * 5)

        # The first burst is still at its own frequency, in the picture too.
        page.locator(ROWS).last.dblclick()
        expect_readout(page, 0.5, 0.5, r"100\.0[45]\d+ MHz · -2\d\.\d dBFS")
        run.send_signal(signal.SIGSTOP)
        page.expect("#status.bad").to_contain_text("stopped or hung")
        run.send_signal(signal.SIGCONT)


def test_a_resumed_run_has_its_earlier_events(page, address):
    if not PYTHON.exists():
        missing("GNU Radio")
    line = f"monitor {address} --format cf32 --socket pull --events a.jsonl --checkpoint a.ck"
    for count in 1, 2:
        with command(line) as (_, url), peer("tune_through", address, 250_000, [100e6]):
            page.goto(url)
            page.expect(f"{ROWS}:not(.fault)").to_have_count(count)
            with DIRECT.open(url + "metrics") as answer:
                assert f'events_total{{kind="signal"}} {count}.0'.encode() in answer.read()
        kinds = [json.loads(each)["kind"] for each in Path("a.jsonl").read_text().splitlines()]
        assert kinds.count("signal") == count
