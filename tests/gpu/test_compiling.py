"""NVRTC needs no card, so every variant is compiled everywhere."""

import re
import shutil
import subprocess
import sys

import pytest

from renyiflow.devices import load_cupy
from renyiflow.errors import DeviceError
from renyiflow.gpu import card, monitoring
from tests.conftest import missing


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("write", [card.source, monitoring.source])
def test_compiles_without_spills(architecture, axes, is_wide, write):
    try:
        from cupy_backends.cuda.libs import nvrtc
    except ImportError:
        missing("CuPy and NVRTC: `make test-gpu` installs them")
    source = write(axes, is_wide)
    program = nvrtc.createProgram(source, "renyiflow.cu", [], [])
    try:
        # CuPy adds -ftz=true to the options.
        options = [*card.OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
        nvrtc.compileProgram(program, options)
    finally:
        print(log := nvrtc.getProgramLog(program))
        nvrtc.destroyProgram(program)
    frames = re.findall(
        r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", log
    )
    assert len(frames) >= len(re.findall(r"^KERNEL", source, re.MULTILINE)) > 0
    assert set(frames) == {("0", "0", "0")}
    assert "warning" not in log


def test_these_tests_need_nothing_that_a_bare_gpu_machine_lacks():
    absent = "import sys; sys.modules.update(dict.fromkeys(['zmq', 'soundfile', 'sigmf']))"
    collect = "import pytest; sys.exit(pytest.main(['--collect-only', '-q', 'tests/gpu']))"
    subprocess.run([sys.executable, "-c", f"{absent}; {collect}"], check=True, capture_output=True)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer(tool):
    try:
        load_cupy()
    except DeviceError:
        pytest.skip("needs a GPU")
    if not shutil.which("compute-sanitizer"):
        missing("compute-sanitizer on the PATH")
    chosen = (
        "card and (every_guard or thinning or shapes or scattered or faint or flowgraph or monitor)"
    )
    tests = [sys.executable, "-m", "pytest", "-q", "tests/gpu", "-k", chosen]
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *tests]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]
