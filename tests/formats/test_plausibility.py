import numpy as np
import pytest

from renyiflow.errors import FormatError
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.opening import open_recording
from tests.formats.forms import write_wave

pytestmark = pytest.mark.usefixtures("folder")

RNG, COUNT = np.random.default_rng(0), 20_000
NOISE = RNG.normal(size=(COUNT, 2)).view(complex).T
BITS = np.sign(NOISE.real) + 1j * np.sign(NOISE.imag)
TIMES = np.arange(COUNT)[None]
SIGNALS = {
    "silence": 0 * NOISE,
    **{f"noise {level}": level * NOISE for level in (1e-4, 0.004, 0.05, 0.3, 0.6, 3, 100)},
    **{
        f"tone {step}": 0.99 * np.exp(2j * np.pi * step * TIMES) for step in (1e-4, 0.13, 0.25, 0.5)
    },
    **{
        f"symbols {size} {level}": size * BITS + level * NOISE[:, ::-1]
        for size in (0.5, 0.9, 0.97, 0.985, 1, 1.1)
        for level in (0, 0.02, 0.1)
    },
    "I alone": RNG.uniform(-1, 1, (1, COUNT)) + 0j,
    "offset": 0.9 + 0.05 * NOISE,
    "bursts": NOISE * np.where(TIMES // 900 % 2, 5, 0.01),
}
FLOATS = {
    "huge": 1e37 * NOISE,
    "tiny": 1e-41 * NOISE,
    "both": NOISE * np.where(TIMES < 9000, 1e30, 1e-30),
    "decay": NOISE * np.exp(80 - TIMES / 110),
    "unlike parts": 1e30 * NOISE.real + 1e-30j * NOISE.imag,
    "NaN runs": np.where(TIMES // 50 % 2, np.nan, NOISE),
    "NaN here and there": np.where(BITS.real > 0, np.nan, 1e-9 * NOISE),
    "overloads": np.where(BITS.real > 0, 9.9e37, 1e-9 * NOISE),
}


def save(samples, format):
    np.frombuffer(Datatype.named(format).encode(samples), np.uint8).tofile("a.bin")


@pytest.mark.parametrize("format", ["cu8", "cs8", "cs16", "cu16", "ci16_be", "cf32", "cf64"])
def test_honest_data_passes(format):
    for name, samples in (SIGNALS | (FLOATS if "f" in format else {})).items():
        save(samples, format)
        print(name)  # shown if it fails
        assert open_recording("a.bin", format).length == COUNT


@pytest.mark.parametrize(
    ("truth", "claim", "level"),
    [
        *((truth, "cf32", level) for truth in ("cu8", "cs8", "cs16") for level in (0.01, 0.2)),
        *(("cu8", "cs8", level) for level in (0.01, 0.05, 0.25)),
        ("cs8", "cu8", 0.05),
        ("cu16", "cs16", 0.05),
        ("cu8", "cf64", 0.05),
        ("cs16", "cs8", 0.001),
        ("cs16", "cu8", 0.05),
        ("cf32_be", "cf32", 1),
        ("cf32", "cu8", 0.1),
        ("cf32", "cs16", 0.1),
    ],
)
def test_a_contradiction_suggests_the_truth(truth, claim, level):
    save(level * NOISE, truth)
    with pytest.raises(FormatError, match=f"more likely {truth}:"):
        open_recording("a.bin", claim)
    assert open_recording("a.bin", claim, check=False).length


@pytest.mark.parametrize(
    ("name", "truth", "claim"),
    [
        ("modes1.bin", "cu8", "cf32"),
        ("modes1.bin", "cu8", "cs8"),
        ("pwm.complex16s", "cs8", "cf32"),
        ("esaver.complex16s", "cs8", "cf32"),
        ("homematic.complex32s", "cs16", "cf32"),
    ],
)
def test_public_recordings(recordings, name, truth, claim):
    assert open_recording(recordings / name, truth).length
    with pytest.raises(FormatError, match=f"more likely {truth}:"):
        open_recording(recordings / name, claim)


def test_a_header_is_not_taken_for_samples():
    write_wave("a.cs16")
    with pytest.raises(FormatError, match=r"begins like a \.wav file"):
        open_recording("a.cs16")
