"""`renyiflow report`, on logs whose emitters are known."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from renyiflow.events import iso_time
from tests.cli.conftest import start

pytestmark = pytest.mark.usefixtures("folder")
STORED = Path(__file__).parents[1] / "flowgraphs/stored/46e80fb"
BEGINNING = 1_800_000_000
# The frequency, width, length and interval of each. Two share a frequency, and one lies in another.
EMITTERS = [
    (433.92e6, 2e4, 0.02, 30),
    (433.92e6, 2e4, 0.5, 100),
    (433.96e6, 1e4, 0.1, 60),
    (434.5e6, 2e3, 1.0, 45),
    (434.52e6, 2e5, 0.05, 20),
]


def line(kind, seconds, duration, slip=0, **fields):
    start, stop = round(seconds * 1e6), round((seconds + duration) * 1e6)
    times = {"seconds": seconds, "duration": duration, "time": iso_time(BEGINNING + seconds + slip)}
    return json.dumps({"kind": kind, "channel": 0, "start": start, "stop": stop} | times | fields)


def band_log(seconds=7200):
    rng, lines = np.random.default_rng(0), []
    for frequency, width, length, interval in EMITTERS:
        for at in range(0, seconds, interval):
            middle, half = rng.normal(frequency, width / 15), rng.uniform(0.4, 0.6) * width
            fields = {"frequency": middle, "band": [middle - half, middle + half], "snr": 20}
            fields["id"] = f"{len(lines)}"
            lines += [(at, line(kind, at, length, **fields)) for kind in ("onset", "signal")]
    return "".join(f"{text}\n" for _, text in sorted(lines))


def emitters_in(run, logs):
    assert run(f"report {logs} -o a.csv")[0] == 0
    return [*csv.DictReader(Path("a.csv").read_text().splitlines())]


def test_emitters_are_told_apart_and_measured(run):
    Path("a.jsonl").write_text(band_log())
    found = sorted(emitters_in(run, "a.jsonl"), key=lambda row: float(row["length"]))
    for row, truth in zip(found, sorted(EMITTERS, key=lambda each: each[2]), strict=True):
        frequency, width, length, interval = truth
        assert float(row["frequency"]) == pytest.approx(frequency, abs=width / 20)
        measured = [
            float(row[key]) for key in ("bandwidth", "count", "length", "interval", "share")
        ]
        expected = [width, 7200 / interval, length, interval, length / interval]
        assert measured == pytest.approx(expected, rel=0.05)
        assert row["first_seen"].startswith("2027-01-15T08:00:00")


def bursts(*kinds):
    """A log of 200 signals for each function, which gives a frequency, a width and a length."""
    rng, lines = np.random.default_rng(0), []
    for second, kind in enumerate(kinds * 200):
        middle, width, length = kind(rng)
        band, power = [middle - width / 2, middle + width / 2], 10 * np.log10(width)
        lines.append(line("signal", second, length, frequency=middle, band=band, power=power))
    return "\n".join(lines)


def wide(frequency, width):
    return lambda rng: (*rng.normal([frequency, width], width / 100), rng.uniform(1e-3, 2e-3))


def keyed(length):
    """Its sidebands are above the noise for half of the time."""
    return lambda rng: (
        rng.normal(433.9e6, 50),
        rng.choice([4e3, 3e4]) * rng.uniform(0.8, 1.2),
        length,
    )


def frames(width):
    return lambda rng: (800e6, rng.normal(width, width / 100), 1e-3)


def voice(frequency):
    return lambda rng: (rng.normal(frequency, 200), rng.lognormal(8.3, 0.1), rng.lognormal(1, 0.6))


def spread(rng):
    return rng.normal(446e6, 1e3), rng.lognormal(9, 0.2), rng.exponential(0.1)


def mostly(length):
    """One packet in a hundred is cut short, or runs into another."""
    return lambda rng: (868e6, 1e5, length if rng.random() > 0.01 else rng.uniform(0.01, 0.03))


@pytest.mark.parametrize(
    "kinds",
    [
        *([wide(2412e6, 2e7), wide(2412e6 + step, 2e7)] for step in np.arange(5e6, 2e7, 1.5e6)),
        [wide(2412e6, 2e7), wide(2412e6, 1e7)],
        [wide(2412e6, 2e7), wide(2423e6, 8e6)],
        [wide(2412e6, 2e7), wide(2412e6, 1e7), wide(2417e6, 2e7), wide(2422e6, 2e7)],
        [keyed(0.1)],
        [keyed(0.1), keyed(0.3)],
        [spread],
        [frames(1.1e6), frames(18e6)],
        [voice(860e6 + 6250 * each) for each in range(4)],
        [mostly(0.01), mostly(0.03)],
    ],
)
def test_each_kind_of_burst_is_one_emitter(run, kinds):
    Path("a.jsonl").write_text(bursts(*kinds))
    counts = [int(row["count"]) for row in emitters_in(run, "a.jsonl")]
    assert [count for count in counts if count > 2] == pytest.approx([200] * len(kinds), abs=4)


def counts_for(run, signals):
    """Of signals that are 20 kHz wide, with these frequencies and lengths."""
    lines = (
        line("signal", second, length, frequency=middle, band=[middle - 1e4, middle + 1e4])
        for second, (middle, length) in enumerate(signals)
    )
    Path("a.jsonl").write_text("\n".join(lines))
    return [int(row["count"]) for row in emitters_in(run, "a.jsonl")]


def test_a_rare_emitter_is_not_lost_beside_a_frequent_one(run):
    assert counts_for(run, [(433.92e6, 0.01)] * 1000 + [(433.92e6, 0.2)] * 8) == [1000, 8]


def test_a_crystal_may_move_but_does_not_go_to_and_fro(run):
    cold, warm = [(433.92e6, 0.01)], [(433.923e6, 0.01)]
    assert counts_for(run, cold * 50 + warm * 50) == [100]
    assert counts_for(run, (cold + warm) * 50) == [50, 50]


def test_logs_as_they_are_really_kept(run):
    lines = band_log(600).splitlines()
    Path("a.jsonl").write_text("\n".join(lines))
    Path("b.1.gz").write_bytes(gzip.compress("\n".join(lines[:50]).encode()))
    Path("b").write_bytes(b"\0" * 99 + "\r\n".join([*lines[50:], lines[0][:40]]).encode())
    assert emitters_in(run, "b b.1.gz b") == emitters_in(run, "a.jsonl")
    assert "1 line(s) hold no whole event" in run("report b")[2]


def test_faults_and_time_not_covered(run):
    lines = [
        line("signal", 0, 1),
        line("gap", 10, 20, samples=20_000_000),
        line("clipping", 40, 2),
        line("signal", 99, 1, slip=3600),
    ]
    Path("a.jsonl").write_text("\n".join(lines))
    printed = run("report a.jsonl")[1]
    assert "last event: 80 s" in printed
    assert "Not covered: 60.3 min" in printed
    assert "1 clipping (2 s), 1 gap (20 s)" in printed


def test_the_parts_of_a_long_fault_count_once(run):
    parts = [line("stuck", at, 60, channel=each) for at in range(0, 600, 60) for each in (0, 1)]
    Path("a.jsonl").write_text("\n".join([*parts, line("stuck", 700, 60)]))
    assert "3 stuck (21 min)" in run("report a.jsonl")[1]
    Path("a.jsonl").write_text("\n".join(line("invalid", at, 0.999) for at in (0, 1, 2, 9)))
    assert "2 invalid" in run("report a.jsonl")[1]


def test_a_reader_that_has_seen_enough():
    signals = (line("signal", each, 1, frequency=1e6 * each) for each in range(1, 5000))
    Path("a.jsonl").write_text("\n".join(signals))
    with start("report a.jsonl") as process:
        process.stdout.close()
        assert process.stderr.read().endswith(b"error: standard output was closed by its reader\n")


def test_text_stays_text(run):
    Path("a.jsonl").write_text(line("signal", 0, 1, name="=1+1<script>\x1b[2J"))
    assert emitters_in(run, "a.jsonl")[0]["name"].startswith("'=1+1")
    assert run("report a.jsonl -o a.html")[0] == 0
    assert "<script" not in Path("a.html").read_text()
    assert "&lt;script" in Path("a.html").read_text()
    assert "\x1b" not in run("report a.jsonl")[1]


def test_occupancy_is_by_the_hour(run):
    lines = [line("signal", *each, frequency=1e8) for each in ((0, 36), (3240, 720), (7199, 1))]
    Path("a.jsonl").write_text("\n".join(lines))
    run("report a.jsonl -o a.html")
    titles = Path("a.html").read_text().split("title='")[1:]
    assert [each.split("'")[0] for each in titles] == ["11%", "10%"]


@pytest.mark.parametrize(
    "name", ["live_command/events.jsonl", "monitor_command/events.jsonl", "scan_command/scan.jsonl"]
)
def test_released_logs(run, name):
    kinds = [json.loads(each)["kind"] for each in (STORED / name).read_text().splitlines()]
    assert sum(int(row["count"]) for row in emitters_in(run, STORED / name)) == kinds.count(
        "signal"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("b.csv", "is not a log"),
        ("none", "No such file"),
        ("a -o b.csv", "--force"),
        ("a -o b", ".html"),
    ],
)
def test_refusals(run, words, message):
    Path("a").write_text(line("signal", 0, 1))
    Path("b.csv").write_text("a,b\n1,2\n")
    status, _, said = run(f"report {words}")
    assert (status > 0, Path("b.csv").read_text()) == (True, "a,b\n1,2\n")
    assert message in said


def test_receivers_that_overlap_cover_their_time_once(run):
    for name, began in ("a", 0), ("b", 1030):
        lines = [line("signal", at + began, 1, -began + began % 60) for at in range(0, 6000, 60)]
        Path(name).write_text("\n".join(lines))
    Path("copy").write_text(Path("a").read_text())
    assert "99.2 min.\nNot covered: none" in run("report a b copy")[1]
    assert emitters_in(run, "a b copy")[0]["count"] == "200"


def test_an_outage_follows_the_break_that_began_it(run):
    lines = line("signal", 0, 1), line("gap", 3600, 0), line("signal", 14_500, 1, slip=7200)
    Path("a").write_text("\n".join(lines))
    run("report a -o a.html")
    cells = Path("a.html").read_text().split("</thead>")[1].split("</tr>")[0].split("<td")[1:]
    assert [hour for hour, cell in enumerate(cells) if "missed" in cell] == [1, 2]


def test_logs_with_no_utc_may_be_rotated_or_appended_to(run):
    lines = [
        line("signal", at, 6, time=None, frequency=9, band=[8, 10]) for at in range(54, 6000, 60)
    ]
    for name, some in {"a": lines[50:], "a.1": lines[:50], "twice": lines * 2}.items():
        Path(name).write_text("\n".join(some), encoding="utf-16" if name == "a" else "utf-8")
    for logs in "a a.1", "twice":
        (row,) = emitters_in(run, logs)
        assert (row["interval"], row["share"]) == ("60", "0.1")


def test_a_carrier_that_is_still_on_is_an_emitter(run):
    Path("a").write_text(line("onset", 0, 1, frequency=1e8, id="a"))
    assert emitters_in(run, "a")[0]["count"] == "1"
