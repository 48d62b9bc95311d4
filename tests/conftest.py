"""What all pytest suites share. FEWSHOT_BUILD names the build folder under test."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FEWSHOT_BUILD", ROOT / "build")).resolve()
os.environ["FEWSHOT_LIBRARY"] = str(BUILD / "lib/libfewshot.so.0")

TINY_CHECKPOINTS = {
    "facebook/dinov2-small": "dinov2",
    "google/vit-base-patch16-224": "vit",
    "microsoft/resnet-50": "resnet",
    "timm/resnet18.a1_in1k": "timm-resnet",
    "timm/resnet50.a1_in1k": "timm-resnet",
}
BIRDS = {"robin": (210, 60, 40), "sparrow": (60, 190, 70), "wren": (50, 70, 200)}
FINCH = (235, 225, 40)
BASE = [(30, 30, 30), (220, 220, 220), (40, 200, 200), (200, 50, 200), (250, 150, 0), (90, 0, 120)]


def pytest_addoption(parser):
    parser.addoption("--hub", action="store_true", help="run the tests on pretrained checkpoints")


def pytest_configure():
    # A run in the background starts with Ctrl-C ignored, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub") and not item.config.getoption("--hub"):
        pytest.skip("needs pretrained checkpoints: scripts/test fetches them and passes --hub")


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def command():
    return BUILD / "cli/fewshot"


@pytest.fixture(scope="session")
def tiny_backbone():
    return ROOT / "tests/models/checkpoints" / TINY_CHECKPOINTS["facebook/dinov2-small"]


@pytest.fixture(scope="session")
def tiny_hub(tmp_path_factory, tiny_backbone):
    """The variables of an offline hub cache that has tiny models under the real ones' names."""
    cache, commit = tmp_path_factory.mktemp("hub"), "1" * 40
    for name, checkpoint in TINY_CHECKPOINTS.items():
        folder = cache / f"models--{name.replace('/', '--')}"
        shutil.copytree(tiny_backbone.parent / checkpoint, folder / "snapshots" / commit)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(commit)
    return {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="session")
def run(tiny_hub):
    """Runs a program that must succeed, on the tiny hub, and returns its standard output."""

    def run(*arguments, env=None, **options):
        variables = {**os.environ, **tiny_hub, **(env or {})}
        result = subprocess.run(
            [str(argument) for argument in arguments],
            env={name: str(value) for name, value in variables.items() if value is not None},
            capture_output=True,
            text=True,
            **options,
        )
        assert result.returncode == 0, f"{arguments}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    return run


def draw_photos(folder, colour, count, random):
    """Blotchy pictures around one colour, which even a network of random weights tells apart."""
    folder.mkdir(parents=True, exist_ok=True)
    first = len(list(folder.iterdir())) + 1
    for number in range(first, first + count):
        blotches = random.normal(colour, 40, (4, 4, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(blotches).resize((64, 64)).save(folder / f"{number}.jpg", quality=95)


@pytest.fixture(scope="session")
def album(tmp_path_factory, run, command):
    """The files that the manual's snippets speak of. Tests that write take `workspace`."""
    folder, random = tmp_path_factory.mktemp("album"), np.random.default_rng(0)
    for bird, colour in BIRDS.items():
        draw_photos(folder / "photos" / bird, colour, 8, random)
        draw_photos(folder / "test" / bird, colour, 4, random)
        draw_photos(folder / "unlabelled", colour, 3, random)
    for index, colour in enumerate(BASE):
        draw_photos(folder / f"base/class{index}", colour, 8, random)
    draw_photos(folder / "finch", FINCH, 3, random)
    shutil.copy(folder / "test/sparrow/1.jpg", folder / "new.jpg")
    run(command, "fit", "photos", "-o", "birds.fewshot", cwd=folder)
    return folder


@pytest.fixture
def workspace(album, tmp_path, tiny_hub, monkeypatch):
    """Enters a copy of the album, with the tiny hub as the cache."""
    folder = shutil.copytree(album, tmp_path / "workspace")
    monkeypatch.chdir(folder)
    for name, value in tiny_hub.items():
        monkeypatch.setenv(name, value)
    return folder
