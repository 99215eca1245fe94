"""Tables laid out as instruments lay them out, with made-up samples."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from renyiflow.blocks import ArraySource, CsvSink
from renyiflow.errors import FormatError
from renyiflow.formats.opening import open_recording
from renyiflow.formats.tables import rows as table_rows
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
    "footer": CLEAN + "\nEnd of data\nSaved by, me",
    "markers": CLEAN.replace("\n0.05,", '\n# marker, 3\n# 5" probe\n0.05,'),
    "half a line": CLEAN + "0.12",
    "half a number": "t,v\n" + rows("{t},{v:.3f}") + "0.12,0.4",
    "filtered index": ",time,v\n" + rows("{n}0,{t},{v}"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows' micro": ("Time (µs),V (°C)\n" + rows("{n}000,{v}")).encode("cp1252"),
    "rate in a title": "% Sampling frequency [kHz]: 1\nV\n" + rows("{v}"),
    "rate in cells": "Sample rate;1000,0;Hz\nV;\n" + rows("{v};", comma=True),
    "interval in a title": "Sample Period = 1 ms\nV\n" + rows("{v}"),
    "LabVIEW": "Delta_X\t0.001\t\nX_Value\tV\tComment\n" + rows("\t{v}").replace("\n", "\thi\n", 1),
    "NULs": CLEAN.replace("\n0.0", "\n\x000.0", 2) + "\0" * 99,
    "wrapping counter": "Sample Index,V,Time\n"
    + "".join(f"{n % 64},{v},{n / 1000}\n" for n, v in enumerate(VOLTS)),
    "typeset minus": CLEAN.replace("-", "−"),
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
    monkeypatch.setattr(table_rows, "_BLOCK", block)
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
        (CLEAN + "0.12\n", "line 122, '0.12', has 1 cell"),
        (LAYOUTS["notes"].replace("ok\n0.05,", '"5 inch\n0.05,'), "line 51, .* quote that is not"),
        (LAYOUTS["notes"] + '0.12,1,"5 inch\n', "line 122, .* quote that is not"),
        ("t;V\n0,000;1.037\n0,001;961\n", "thousands separator"),
        ("V\n1.037\n961\n1.192\n", "thousands separator"),
        ("a;b\n" + "1,5;2\n" * 1500 + "1,5;1.037\n", "line 1,502"),
        ("Messung 1, Kanal A\n" + rows("{v}", comma=True), "decimal commas"),
        ("Raum 1,links\n21,05\n21,15\n20,95\n", "decimal commas"),
        (re.sub(r"-([\d.]+)", r"(\1)", CLEAN), r"has '\(0.132\)' in 'volts'"),
        ("time,volts\n", "no column of plain numbers"),
        (rows("{v} V").replace(" ", ""), "without units"),
        ("1," * 600_000, "65,536 characters"),
    ],
    ids=range(19),
)
def test_what_cannot_be_read_surely_is_refused(text, message):
    with pytest.raises(FormatError, match=message):
        opened(text)


@pytest.mark.parametrize(
    "text",
    [
        "timestamp,response_time,load\n" + rows("2026-03-01T12:00:00.{n:03},{v},{v}"),
        "Response time (ms),load\n" + rows("{v},{v}"),
        "Time (s),T (degC),V\n" + rows("{t},20.{n:03},{v}"),
        "Time (s),Speed (m/s),V\n" + rows("{t},{n}.5,{v}"),
        "T,Time (s),V\n" + rows("20.{n:03},{t},{v}"),
        "Temp,V\n" + rows("20.{n:03},{v}"),
    ],
    ids=range(6),
)
def test_channels_that_resemble_times_are_kept(text):
    assert opened(text).channels == 2


@pytest.mark.parametrize("span", [slice(1200, None), slice(300), slice(2900, 2910)], ids=str)
def test_a_column_may_begin_late_or_end_early(span, monkeypatch):
    monkeypatch.setattr(table_rows, "_BLOCK", 20_000)
    expected = np.full((2, 3000), np.nan)
    expected[0, span], expected[1] = 2.5, 1.5
    lines = (f"{n / 1000},{a},{b}\n" for n, (a, b) in enumerate(expected.T))
    opened("t,A,B\n" + "".join(lines).replace("nan", ""))
    assert_array_equal(read("a.csv").samples, expected)


@pytest.mark.parametrize("names", ["epoch,v\n", "ts,v\n", ""])
@pytest.mark.parametrize("rate", [None, 10])
def test_rounded_times_are_not_a_channel(names, rate):
    times = [1767225600 + n // 10 if names else f"{1 + n / 1000:.2E}" for n in range(120)]
    text = names + "".join(f"{t},{v}\n" for t, v in zip(times, VOLTS, strict=True))
    assert opened(text, rate=rate).rate == (rate or (10 if names else 1000))
    assert_array_equal(read("a.csv").samples, [VOLTS])


@pytest.mark.parametrize(("later", "rate"), [(1e-3, 1000), (1.5e-3, None)])
def test_the_rate_must_hold_to_the_end(later, rate, monkeypatch, caplog):
    monkeypatch.setattr(table_rows, "_BLOCK", 20_000)
    times = np.repeat([1e-3, later], 10_000).cumsum()
    assert opened("Time,V\n" + "".join(f"{t:.4f},0.5\n" for t in times)).rate == rate
    assert ("uneven" in caplog.text) == (rate is None)


@pytest.mark.parametrize(
    ("names", "form"),
    [("0", "{v}"), (",0", "{n},{v}"), ("0,1", "{v},{v}"), (",0,1", "{n},{v},{v}")],
)
def test_pandas_numbers_its_columns(names, form):
    opened(f"{names}\n{rows(form)}")
    assert_array_equal(read("a.csv").samples, [VOLTS] * form.count("v"))


@pytest.mark.parametrize("layout", ["footer", "half a line", "half a number"])
def test_an_ending_is_left_out_with_a_warning(layout, caplog):
    opened(LAYOUTS[layout])
    assert "left out" in caplog.text


def test_dates_carry_times_past_midnight():
    text = "Date,Time,V\n2026-03-01,23:59:59,1.5\n2026-03-02,00:00:00,2\n2026-03-02,00:00:01,0\n"
    assert (opened(text).rate, opened(text).values_of("time")) == (1, [1772409599])


def test_a_lone_empty_cell_keeps_its_place():
    opened('V\n""\n1.5\n""\n2.5\n""\n')
    assert_array_equal(read("a.csv").samples, [[np.nan, 1.5, np.nan, 2.5, np.nan]])


@pytest.mark.parametrize("names", ["I (V),Q (V)", "I_data,Q_data", "I,Q\nV,V"])
def test_i_and_q_may_have_units(names):
    opened(f"{names}\n" + rows("{v},{v}"))
    assert_array_equal(read("a.csv").samples, [VOLTS * (1 + 1j)])


def test_a_named_text_file_is_a_table():
    Path("a.txt").write_text(CLEAN)
    assert_array_equal(read("a.txt").samples, [VOLTS])


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("Level,Flow\nmH2O,l/min", ("Level (mH2O)", "Flow (l/min)")),
        ("Logger 7,site\nLevel,Flow\n%RH,rpm", ("Level (%RH)", "Flow (rpm)")),
        ("Model,MSO\nTemperature,Pressure", ("Temperature", "Pressure")),
        ("Wärme (°C),Fluss", ("Wärme (°C)", "Fluss")),
    ],
)
def test_a_row_of_units_joins_the_names_above_it(heading, names):
    assert opened(f"{heading}\n" + rows("{v},{v}")).names == names


def test_names_may_have_units_and_more_rows_below_them():
    heading = (
        '"TOA5","site","CR1000"\n"TIMESTAMP","RECORD","Temp"\n"TS","RN","Deg C"\n"","","Avg"\n'
    )
    recording = opened(heading + rows('"2026-01-01 12:00:00.{n:03}",{n},{v}'))
    assert (recording.names[-1], recording.rate) == ("Temp (Deg C)", 1000)


def test_microsiemens_are_not_microseconds():
    recording = opened("Conductivity (µS),V\n" + rows("{t},{v}"))
    assert (recording.channels, recording.rate) == (2, None)


def test_the_user_settles_what_is_ambiguous():
    text = "Uptime (s),Stamp (ms),V,Junk\n" + rows("{t},{n}0,{v},1") + "0.12,1200,1,oops\n"
    with pytest.raises(FormatError, match="oops"):
        opened(text)
    recording = opened(text, time_column="stamp", columns=["v", "uptime"])
    assert (recording.names, recording.rate) == (("V", "Uptime (s)"), 100)
    assert opened(CLEAN, time_column="none").channels == 2
    assert opened(rows("{v},{t}"), time_column=1).rate == 1000
    with pytest.raises(FormatError, match="no column 'when': the columns are 0 to 1, named 'time'"):
        opened(CLEAN, time_column="when")


def test_a_fault_deep_in_a_long_table_is_placed():
    lines = [f"{n / 1000},0.5\n" for n in range(50_000)]
    lines[777], lines[31_233] = lines[777] + "# a note\n", "31.233,x\n"
    with pytest.raises(FormatError, match=r"line 31,236, .* 'x' in 'v'"):
        opened("t,v\n" + "".join(lines))


@pytest.mark.parametrize("hops", [1, 3])
def test_each_frequency_of_a_sweep_is_a_channel(hops):
    powers = VOLTS.reshape(20, 6)[:, : 2 * hops]
    lines = (
        f"2026-01-01, 12:{n:02}:00, {100 + 2 * hop}000000, {102 + 2 * hop}000000, 1000000.00, 9, "
        f"{row[2 * hop]}, {row[2 * hop + 1]}\n"
        for n, row in enumerate(powers)
        for hop in reversed(range(hops))
    )
    recording = opened("".join(lines))
    assert recording.names[:2] == ("100 MHz", "101 MHz")
    assert recording.rate == pytest.approx(1 / 60, rel=0.01)
    assert_array_equal(np.hstack(list(recording.read(3, 7))), powers.T[:, 3:])


@pytest.mark.parametrize(
    ("title", "rate"),
    [
        ("Sampling rate: 10 ms", 100),
        ("Sampling Interval,5,min", 1 / 300),
        ("Sample Rate (kSPS),10", 1e4),
        ("Sample rate: 1,000 Hz", None),
        ("Start time,2020-01-01 10:00:00", None),
        ("Device,HackRF", None),
    ],
)
def test_a_setting_above_the_names_is_not_a_name(title, rate):
    recording = opened(f"{title}\nI,Q\n" + rows("{v},{v}"))
    assert (recording.is_iq, recording.rate) == (True, rate and pytest.approx(rate))


def test_good_times_outrank_a_rounded_title_and_a_guessed_unit_does_not(caplog):
    times = "".join(f"{n / 2048:.6f},{n % 7}\n" for n in range(3000))
    assert opened("Delta_X,0.000488\nX_Value,V\n" + times).rate == 2048
    assert opened("Samplerate: 1 MHz\nTime,V\n" + rows("{n},{v}")).rate == 1e6
    assert opened("Sample rate: 1 kHz\n" + CLEAN + "9,0.123\n").rate == 1000
    assert "the times are uneven" in caplog.text


def test_rows_with_a_word_in_them_are_not_titles():
    text = "time,v,status\n" + rows("{t},{v},0").replace(",0\n", ",OVER\n", 20)
    with pytest.raises(FormatError, match=r"line 2, .*'OVER'"):
        opened(text)
    assert opened(text, columns=["v"]).length == len(VOLTS)


def test_other_columns_may_hold_anything():
    text = "name,v,count\n" + rows('a,{v},"1,000"')
    assert opened(text, columns=["v"]).length == len(VOLTS)
    with pytest.raises(FormatError, match="so it is not the times"):
        opened(text, time_column="name")


def test_an_hour_may_have_one_digit():
    text = "".join(f"{minute // 60}:{minute % 60:02}:00,1.5\n" for minute in range(540, 700))
    assert opened("time,v\n" + text).rate == pytest.approx(1 / 60)
