"""Tables laid out as instruments lay them out, with made-up samples."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from renyiflow.blocks import ArraySource, CsvSink
from renyiflow.errors import FormatError
from renyiflow.formats import table
from renyiflow.formats.opening import open_recording
from tests.formats.forms import SIGNAL, read

pytestmark = pytest.mark.usefixtures("folder")

VOLTS = np.random.default_rng(0).normal(size=120).round(3)


def rows(form, comma=False):
    text = "".join(
        form.format(n=n, t=n / 1000, ms=float(n), v=v) + "\n" for n, v in enumerate(VOLTS.tolist())
    )
    return text.replace(".", ",") if comma else text


def opened(text, **settings):
    Path("a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_recording("a.csv", **settings)


CLEAN = "time,volts\n" + rows("{t},{v}")
SIDE_NOTES = "Record Length,1.2e+02,", "Sample Interval,1.0e-03,", "Source,CH1,"
LAYOUTS = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,\r\n  \r\n",
    "no last newline": CLEAN.strip(),
    "units": "time,ratio\n-,-\n" + rows("{t},{v}"),
    "no names": rows("{t},{v}"),
    "titles": "Bench 3; run 2, 2026\n\nProbe,10\n" + CLEAN,
    "comments": "# made by hand\n# t,v\n" + rows("{t},{v}") + "# end\n",
    "quoted": '"time","volts"\n' + rows('"{t}","{v}"'),
    "quoted commas": "time,volts\n" + rows('"{t}","{v}"', comma=True),
    "padded": "time, volts,\n" + rows(" {t}, {v} ,"),
    "aligned": "   t     v\n" + rows("{t:8.3f} {v:8.3f}"),
    "tabs and commas": "Zeit (s)\tU\n" + rows("{t}\t{v}", comma=True),
    "counter": ",time_ms,volts\n" + rows("{n},{ms},{v}"),
    "time last": "volts,Time [s]\n" + rows("{v},{t}"),
    "microseconds": "Time (µs),V\n" + rows("{n}000,{v}"),
    "ISO": "when,volts\n" + rows("2026-01-01T12:00:00.{n:03}Z,{v}"),
    "date and clock": "date,clock,volts\n" + rows("2026-01-01,12:00:00.{n:03},{v}"),
    "Unix": "timestamp,volts\n" + rows("1767268800.{n:03},{v}"),
    "notes": "time,volts,state\n" + rows("{t},{v},ok"),
    "Rigol": "X,CH1,Start,Increment,\nSequence,Volt,-6.0e-02,1.0e-03\n" + rows("{n},{v:e},"),
    "Rigol, newer": "CH1(V),t0 =-6e-02s, tInc = 1e-03s\n" + rows("{v:e},,"),
    "Keysight": "x-axis,1\nsecond,Volt\n" + rows("{t:+E},{v:+E}"),
    "Siglent": "Record Length,Analog:120\nHorizontal Units,us\nSource,CH1\nSecond,Volt\n"
    + rows("{t},{v}"),
    "PicoScope": "Time;Channel A\n(ms);(V)\n\n" + rows("{ms};{v}", comma=True),
    "Tektronix": "Model,MSO\nRecord Length,120\n\nLabel,\nTIME,CH1\n" + rows("{t:e},{v}"),
    "Tektronix, older": rows("%s,{t:14.9f},{v:10.5f},") % (*SIDE_NOTES, *[",,"] * 117),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("block", [1000, 1 << 20])
def test_layouts(layout, block, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK", block)
    recording = opened(LAYOUTS[layout])
    assert (recording.rate, recording.length) == (1000, 120)
    for start, count in (0, 7), (61, 1000):
        assert_array_equal(np.hstack(list(recording.read(start, count))), [VOLTS[start:]])


@pytest.mark.parametrize(
    "text",
    [rows("{v}"), "T\n" + rows("{v}"), rows("{n},{v}"), rows("{v};", comma=True)],
    ids=range(4),
)
def test_samples_without_times(text):
    assert opened(text).rate is None
    assert_array_equal(read("a.csv").samples, [VOLTS])


def test_columns_are_real_unless_named_or_said_to_be_i_and_q():
    assert opened("a,b\n" + rows("{v},{v}")).channels == 2
    assert_array_equal(read("a.csv", iq=True).samples, [VOLTS * (1 + 1j)])
    (ArraySource(SIGNAL, 48e3) | CsvSink("ours.csv")).run()
    assert_array_equal(read("ours.csv").samples, SIGNAL)
    assert read("ours.csv").rate == 48e3


def test_an_empty_cell_keeps_its_place():
    opened("t,a,b\n0,,\n1,1.5,NaN\n2,,3\n3,4,5\n4,6,7\n")
    expected = [[np.nan, 1.5, np.nan, 4, 6], [np.nan, np.nan, 3, 5, 7]]
    assert_array_equal(read("a.csv").samples, expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("0.119,", "0.121,"), "uneven: sample 119 comes 0.003 after"),
        (CLEAN.replace("0.05,", ","), "sample 50 has no time"),
        ("time,v\n" + rows("-{t},{v}"), "run backwards"),
        ("timestamp,v\n" + rows("1767268800{n:03},{v}"), "names no unit"),
        ("time,v\n" + rows("46024.{n:03},{v}"), "names no unit"),
        ("Time (fortnights),v\n" + rows("{t},{v}"), "names no unit"),
    ],
    ids=range(6),
)
def test_doubtful_times_give_no_rate(text, cause, caplog):
    assert opened(text, rate=5).rate == 5
    assert not caplog.text
    assert opened(text).rate is None
    assert cause in caplog.text
    assert_array_equal(read("a.csv").samples, [VOLTS])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows("{v}", comma=True), "decimal commas"),
        ("time,volts\n" + rows("{t},{v}", comma=True), "decimal commas"),
        (rows("{n},{v}", comma=True), "decimal commas"),
        ("a\tb\n1,234\t5\n2,345\t6\n", "decimal comma or a thousands separator"),
        ("a;b\n1,5;5\n2.5;6\n", "mixes decimal commas and points"),
        (CLEAN + "0.12,oops\n", "line 122, '0.12,oops', has 'oops' in 'volts'"),
        (CLEAN.replace("\n0.0,", "\n#VALUE!,"), "line 2, .* has '#VALUE!' in 'time'"),
        (CLEAN + "0.12", "line 122, '0.12', has 1 cell"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("time,volts\n", "no column of plain numbers"),
        (rows("{v} V").replace(" ", ""), "without units"),
        ("1," * 600_000, "65,536 characters"),
    ],
    ids=range(12),
)
def test_what_cannot_be_read_surely_is_refused(text, message):
    with pytest.raises(FormatError, match=message):
        opened(text)
