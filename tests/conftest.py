import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def missing(what):
    """Skip for want of something, except in CI, which must have it all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def recordings():
    if "RENYIFLOW_TEST_DATA" not in os.environ:
        missing("RENYIFLOW_TEST_DATA, a folder that holds the public recordings")
    return Path(os.environ["RENYIFLOW_TEST_DATA"]).resolve() / "recordings"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
