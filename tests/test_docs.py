"""The examples and the docs' code, run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from docs import generate
from examples import blind_deconvolution, paper_figures
from renyiflow import blocks
from renyiflow.blocks import RawSink, Scenario
from renyiflow.flowgraphs import Sink, Source
from tests.gpu.harness import Card

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def capture(folder):
    """What the README has a reader make."""
    (Scenario(length=1 << 20) | RawSink("capture.cu8")).run()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if code_in(p, "python")], ids=lambda page: page.name
)
def test_python_in_the_docs(page, capture, monkeypatch, capsys):
    """A comment after `print(...)` is what it must print."""
    if page.name == "gpu.md":
        monkeypatch.setitem(sys.modules, "cupy", Card())
    code = "\n".join(code_in(page, "python"))
    exec(code, {"__name__": "page"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_commands_in_the_docs(capture):
    lines = {line for page in PAGES for code in code_in(page, "sh") for line in code.splitlines()}
    commands = [line for line in lines if "renyiflow " in line and "capture.cu8" in line]
    commands = [line for line in commands if "renyiflow view" not in line]  # it runs until Ctrl-C
    assert commands
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in sorted(commands):
        subprocess.run(
            command, shell=True, check=True, capture_output=True, env=os.environ | {"PATH": path}
        )


def test_the_reference_is_that_of_the_source():
    for path, text in generate.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make reference`"


def test_each_block_says_what_it_takes_and_gives():
    found = [getattr(blocks, name) for name in blocks.__all__]
    ends = [each for each in found if issubclass(each, Source | Sink) or "Sink" in each.__name__]
    between = [each for each in found if each not in ends]
    assert [each for each in between if "Takes " not in each.__doc__] == []


def test_links_in_the_docs():
    for page in PAGES:
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize(
    ("script", "argument", "count"),
    [("paper_figures", ".", 5), ("density_over_time", "d.png", 1), ("logger", "l.png", 1)],
)
def test_examples_draw_their_pictures(script, argument, count, folder):
    subprocess.run([sys.executable, ROOT / "examples" / f"{script}.py", argument], check=True)
    assert len(list(folder.glob("*.png"))) == count


def test_blind_deconvolution_opens_the_eye():
    before, after = blind_deconvolution.main()
    assert before > -6 and after < -25


def test_the_papers_single_runs_fall_within_our_range():
    outside = [
        row[:3] for row in paper_figures.comparisons() if not row[4].min() <= row[3] <= row[4].max()
    ]
    assert len(outside) <= 1, outside


@pytest.mark.parametrize("deviations", [(1, 5, 0.2), (10, 1, 30)])
def test_the_tracked_scale_ends_like_the_true_one(deviations):
    truth, tracked, informed, _ = paper_figures.track_steps(deviations)
    ends = np.reshape([truth, tracked, informed], (3, 3, -1))[..., -2000:].mean(axis=2)
    np.testing.assert_allclose(ends[1], ends[2], atol=0.005)
    np.testing.assert_allclose(ends[1], ends[0], atol=0.1)
