"""What all pytest suites share. FEWSHOT_BUILD names the build folder under test."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FEWSHOT_BUILD", ROOT / "build")).resolve()
os.environ["FEWSHOT_LIBRARY"] = str(BUILD / "lib/libfewshot.so.0")


def pytest_addoption(parser):
    parser.addoption("--hub", action="store_true", help="run the tests on pretrained checkpoints")


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub") and not item.config.getoption("--hub"):
        pytest.skip("needs pretrained checkpoints: scripts/test fetches them and passes --hub")
