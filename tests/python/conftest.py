import sys

import numpy as np
import pytest

import fewshot


@pytest.fixture(scope="session")
def backbone(tiny_backbone):
    return fewshot.Backbone(tiny_backbone)


@pytest.fixture(scope="session")
def blobs():
    """Twelve well-separated classes of ten embeddings, labelled 0 to 11 in turn."""
    random = np.random.default_rng(0)
    labels = np.tile(np.arange(12), 10)
    rows = random.normal(size=(12, 32))[labels] + 0.6 * random.normal(size=(120, 32))
    return rows.astype(np.float32), labels


@pytest.fixture
def support(blobs):
    prototypes = fewshot.Prototypes(32)
    prototypes.add(*blobs)
    return prototypes


@pytest.fixture
def run_python(run, root):
    """Runs a program in a new interpreter."""

    def run_python(*arguments, **env):
        return run(
            sys.executable, *arguments, env={"PYTHONPATH": root / "python", **env}, timeout=120
        )

    return run_python
