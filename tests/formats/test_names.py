from pathlib import Path

import pytest

from renyiflow.errors import ParameterError
from renyiflow.formats.names import understand
from renyiflow.formats.opening import is_recording
from renyiflow.formats.quantities import parse_hertz


@pytest.mark.parametrize(
    ("name", "format", "rate", "frequency"),
    [
        ("gqrx_20260101_120000_433920000_1800000_fc.raw", "cf32", 1.8e6, 433.92e6),
        ("Été GQRX_20260101_120000_433920000_1800000_FC (1).RAW", "cf32", 1.8e6, 433.92e6),
        ("gqrx_20260101_120000_145800000.wav", None, None, 145.8e6),
        ("g001_433.92M_250k.cu8", "cu8", 250e3, 433.92e6),
        ("porte d'entrée 868m_1024K.CS16", "cs16", 1024e3, 868e6),
        ("SDRSharp_20260101_120000Z_433920000Hz_IQ.wav", None, None, 433.92e6),
        ("SDRSharp_20260101_120000Z_7100kHz_IQ.wav", None, None, 7.1e6),
        ("HDSDR_20260101_120000Z_8500kHz_RF.wav", None, None, 8.5e6),
        ("SDRuno_20260101_120000Z_1130kHz.wav", None, None, 1.13e6),
        ("baseband_100100000Hz_12-00-00_01-01-2026.wav", None, None, 100.1e6),
        ("HackRF-20260101_120000-433_92MHz-2MSps-2MHz.complex16s", "cs8", 2e6, 433.92e6),
        ("RTL-SDR-2_475GHz-250KSps-1MHz.complex", "cf32", 250e3, 2.475e9),
        ("door_915MHz_2.4Msps_cu8.bin", "cu8", 2.4e6, 915e6),
        ("tone_1kHz_48ksps.f32", "f32", 48e3, None),
        ("tone_440Hz.wav", None, None, None),
        ("run_10k.cu8", "cu8", None, None),
        ("antenna_20m.cu8", "cu8", None, None),
        ("qpsk_4sps.cf32", "cf32", None, None),
        ("take_1_2.4Msps.cf32", "cf32", 2.4e6, None),
        ("rec_2026_915MHz_2.4Msps.cf32", "cf32", 2.4e6, 915e6),
        ("take_2_4Msps.cf32", "cf32", None, None),
        ("20260101_120000_5_6.raw", None, None, None),
        ("433.92M_250k/a.dat", None, None, None),
    ],
)
def test_names(name, format, rate, frequency):
    named = understand(Path(name))
    found = named.format, named.facts.get("rate"), named.facts.get("frequency")
    assert found == (format, rate, frequency)


def test_which_files_of_a_folder_are_recordings():
    always = [
        "a.CU8",
        "orphan.sigmf-data",
        "a.sigmf-meta",
        "a.sigmf.gz",
        "gqrx_20260101_120000_1_2_fc.raw",
    ]
    vague, never = ["a.bin", "a.raw", "a.iq", "a.dat"], ["a.txt", "._a.wav", "a.md", "a.gz"]
    assert list(filter(is_recording, always + vague + never)) == always
    assert [name for name in always + vague + never if is_recording(name, "cu8")] == always + vague


def test_quantities():
    texts = "2.4M", "2400000", "2.4e6", "2400 kS/s", "2.4msps", "0.0024GHz"
    assert set(map(parse_hertz, texts)) == {2_400_000}
    for text in "2,4M", "5mHz", "fast", "":
        with pytest.raises(ParameterError, match="is not a number such as"):
            parse_hertz(text)
