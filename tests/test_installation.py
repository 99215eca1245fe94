"""The wheel as a user has it: away from the checkout, read-only, and without the extras."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    # Permissions do not stop root, but a file in the cache folder's place stops anyone.
    for package in list(folder.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    for extra in "cupy", "dask", "distributed", "torch":
        (folder / f"{extra}.py").write_text(f"raise ModuleNotFoundError(name={extra!r})")
    return folder


def python(site, *arguments):
    homeless = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "/dev/null/none")
    variables = os.environ | homeless | {"PYTHONPATH": str(site)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_the_wheel_has_every_file(site):
    def files(parent):
        every = (path for path in (parent / "renyiflow").rglob("*") if path.is_file())
        return {path.relative_to(parent) for path in every if "__pycache__" not in path.parts}

    assert files(site) == files(ROOT)


def test_the_monitor_runs_with_nowhere_to_keep_its_kernels(site, folder):
    python(site, "-m", "renyiflow", "simulate", "x.cu8", "--scenario", "tone", "--samples", "65536")
    result = python(site, "-m", "renyiflow", "monitor", "x.cu8")
    assert "NUMBA_CACHE_DIR" in result.stderr
    assert [json.loads(line)["kind"] for line in result.stdout.splitlines()] == ["signal"]


@pytest.mark.parametrize(
    ("line", "extra"), [("scan .", "cluster"), ("entropy x.cu8 --device cuda", "cuda12")]
)
def test_a_command_names_its_missing_extra(line, extra, site, folder):
    result = python(site, "-m", "renyiflow", *line.split())
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert f"pip install 'renyiflow[{extra}]'" in result.stderr


def test_a_loss_names_its_missing_extra(site, folder):
    code = "from renyiflow.kde import losses; losses.quadratic_entropy([[0.0], [1.0]])"
    assert "pip install 'renyiflow[torch]'" in python(site, "-c", code).stderr
