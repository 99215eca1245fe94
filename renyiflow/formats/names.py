"""What a recording's file name says about it."""

import contextlib
import dataclasses
import datetime
import re
from pathlib import Path

from renyiflow.formats.quantities import scaled

# URH counts the bits of I and Q together, so its .complex16s holds 8-bit pairs.
RAW_SUFFIXES = {
    **{f".{name}": name for name in ("cu8", "cs8", "cu16", "cs16", "cf32", "cf64", "f32", "f64")},
    **{".sc8": "cs8", ".sc16": "cs16", ".fc32": "cf32", ".fc64": "cf64"},  # UHD's
    **{".c8": "cs8", ".c16": "cs16"},  # a PortaPack's
    ".cfile": "cf32",
    ".complex": "cf32",
    ".complex16s": "cs8",
    ".complex16u": "cu8",
    ".complex32s": "cs16",
    ".complex32u": "cu16",
}
VAGUE_SUFFIXES = ".bin", ".raw", ".iq", ".dat"

_BEGIN, _END = r"(?<![^\W_])(?<!\d[.,])", r"(?![^\W_])"  # of a word, which an underscore ends too
_NUMBER = r"\d+(?:\.\d+)?[kmg]?"
_DECIMAL, _EXPONENTIAL = r"\d+(?:\.\d+)?", r"\d\.\d+e\+\d\d"
_SATDUMP = "SatDump"  # whose samples are I/Q, whatever their suffix
_SATDUMPS_FORMATS = {".f32": "cf32", ".s16": "cs16", ".i16": "cs16", ".s8": "cs8", ".u8": "cu8"}
_URH_NUMBER = r"\d+(?:[_,]\d+)?[kmg]?"  # it writes 433.92 as 433_92
_UTC = r"(?P<time>\d{8}_\d{6})"
# A lone "440Hz" or "10k" could be anything, so each pattern takes in enough to be sure.
_PROGRAMS = {
    "gqrx": rf"gqrx_{_UTC}_(?P<frequency>\d+)(?:_(?P<rate>\d+)_(?P<cf32>fc)|$)",
    "SigDigger": rf"sigdigger_(?:{_UTC}z_)?(?P<rate>\d+)_(?P<frequency>\d+)_(?P<cf32>float32)_iq",
    "KiwiSDR": r"^(?P<time>\d{8}t\d{6})z_(?P<frequency>\d+)_(?:.+_)?iq$",
    "osmocom": rf"f(?P<frequency>{_EXPONENTIAL})-s(?P<rate>{_EXPONENTIAL})",
    _SATDUMP: r"\d\d-\d\d-\d\d(?:-[\d.]+)?_(?P<rate>\d+)sps_(?P<frequency>\d+)hz",
    "rtl_433": rf"(?P<frequency>{_DECIMAL}m)_(?P<rate>{_DECIMAL}k)",
    "rtl_433 also": rf"(?P<rate>{_DECIMAL}k)_(?P<frequency>{_DECIMAL}m)",
    "URH": rf"(?<!_)(?P<frequency>{_URH_NUMBER})hz-(?P<rate>{_URH_NUMBER})sps",
    "HDSDR or SDRuno": rf"(?:hdsdr|sdruno)_{_UTC}z_(?P<frequency>{_NUMBER})hz",
    "SDR#": rf"(?P<frequency>{_NUMBER})hz_(?:iq|rf)",
    "SDR++": r"(?:baseband|audio)_(?P<frequency>\d+)hz_\d\d-\d\d-\d\d",
}


@dataclasses.dataclass
class Named:
    format: str | None = None
    facts: dict[str, float] = dataclasses.field(default_factory=dict)  # rate, frequency and time
    reason: str = "the name"


def understand(path: Path) -> Named:
    stem, suffix = path.stem.lower(), path.suffix.lower()
    named = _by_program(stem) or Named(facts=_by_units(stem))
    if suffix in VAGUE_SUFFIXES:
        formats = set(re.findall(rf"{_BEGIN}(c[us]8|c[us]16|cf32|cf64){_END}", stem))
        named.format = formats.pop() if len(formats) == 1 else named.format
    elif _SATDUMP in named.reason and suffix in _SATDUMPS_FORMATS:
        named.format = _SATDUMPS_FORMATS[suffix]
    else:
        named.format = RAW_SUFFIXES.get(suffix)
    if suffix in (".c8", ".c16"):
        named = _by_note(path, named)
    named.facts = {key: value for key, value in named.facts.items() if value > 0}
    return named


def _by_program(stem: str) -> Named | None:
    for program, pattern in _PROGRAMS.items():
        if match := re.search(_BEGIN + pattern + _END, stem):
            fields = {key: text for key, text in match.groupdict().items() if text}
            facts: dict[str, float] = {
                key: _hertz(fields[key]) for key in ("rate", "frequency") if key in fields
            }
            with contextlib.suppress(KeyError, ValueError):
                moment = datetime.datetime.fromisoformat(fields["time"] + "Z")
                facts["time"] = moment.timestamp()
            format = "cf32" if "cf32" in fields else None
            return Named(format, facts, f"the name, as {program} writes it")
    return None


def _by_note(path: Path, named: Named) -> Named:
    """A PortaPack writes the rate and the tuning in a text file beside its capture."""
    for note in filter(Path.is_file, map(path.with_suffix, (".TXT", ".txt"))):
        with note.open(errors="replace") as file:
            found = re.findall(
                r"^(?:sample|center)_(rate|frequency)=(\d{1,15})", file.read(999), re.M
            )
        return (
            Named(named.format, {key: float(text) for key, text in found}, note.name)
            if found
            else named
        )
    return named


def _by_units(stem: str) -> dict[str, float]:
    """`2.4Msps` is a rate, and shows that a `915MHz` in the same name is the tuning."""
    rates, frequencies = (_with_unit(stem, unit) for unit in ("sps", "hz"))
    if len(rates) != 1 or rates[0] < 1000:  # 4sps is samples per symbol
        return {}
    is_tuned = (
        len(frequencies) == 1 and frequencies[0] > rates[0]
    )  # or else it is a tone, or a band
    return {"rate": rates[0]} | ({"frequency": frequencies[0]} if is_tuned else {})


def _with_unit(stem: str, unit: str) -> list[float]:
    found = re.findall(rf"{_BEGIN}(\d{{1,4}}_)?({_NUMBER}) ?{unit}{_END}", stem)
    # 2_4Msps may be 2.4 or, in take 2, 4. Neither a year nor 1_2.4 is half of a number.
    is_doubtful = any(
        before and "." not in text and not re.fullmatch(r"20\d\d_", before)
        for before, text in found
    )
    return [] if is_doubtful else [_hertz(text) for _, text in found]


def _hertz(text: str) -> float:
    digits = text.rstrip("kmg")
    return scaled(re.sub("[_,]", ".", digits), text[len(digits) :])
