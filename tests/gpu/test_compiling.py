"""NVRTC needs no card, so every variant is compiled everywhere."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from benchmarks import gpu_cost
from renyiflow.devices import load_cupy
from renyiflow.errors import DeviceError
from renyiflow.gpu import monitoring, variants
from tests.conftest import missing


def need_compiler():
    if not find_spec("cupy_backends"):
        missing("CuPy and NVRTC: `make test-gpu` installs them")


FORMS = {
    "defaults": {"slots": 49, "window": 32},
    "scaler": {"is_scaled": True},
    "both": {"slots": 49, "window": 32, "is_scaled": True},
    "thinned": {"slots": 2048, "window": 500, "thinning": 4},
    "divergence": {"slots": 49, "window": 32, "reference_size": 1024},
    "information": {"slots": 49, "window": 32, "dimensions": 2},
    "eq. 7": {"slots": 5, "window": 100, "is_literal": True},
    "eq. 9": {"slots": 33, "window": 1000, "is_literal": True, "is_tracked": True},
}


@pytest.mark.parametrize(
    ("architecture", "axes", "is_wide"),
    [("sm_75", 1, False), ("sm_80", 2, True), ("sm_89", 1, True), ("sm_90", 2, False)],
)
@pytest.mark.parametrize("form", [*FORMS, "monitoring"])
def test_compiles_without_spills(architecture, axes, is_wide, form):
    need_compiler()
    source = monitoring.source(axes, is_wide)
    if form in FORMS:
        source = variants.source(variants.Variant(axes, is_wide, **FORMS[form]), is_split=True)
    log = gpu_cost.compiled(source, architecture, "--ptxas-options=-v")[1]
    frames = re.findall(
        r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", log
    )
    assert len(frames) >= len(re.findall(r"^KERNEL", source, re.MULTILINE)) > 0
    assert set(frames) == {("0", "0", "0")}
    assert "warning" not in log


@pytest.mark.parametrize(("form", "most"), [("defaults", 450), ("eq. 7", 800)])
@pytest.mark.parametrize("architecture", ["sm_89", "sm_90"])
def test_instructions_for_each_sample(form, most, architecture):
    need_compiler()
    if not gpu_cost.disassembler():
        missing("nvdisasm: `make test-gpu` installs it")
    variant = variants.Variant(1, **FORMS[form])
    cost = gpu_cost.cost(variant, architecture)
    assert variant.window < cost.mufu < cost.usual <= most
    assert cost.float64 == 0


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
    chosen = "card and (every_guard or thinning or shapes or faint or one_kernel or monitor or cut)"
    tests = [sys.executable, "-m", "pytest", "-q", "tests/gpu", "-k", chosen]
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *tests]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]
