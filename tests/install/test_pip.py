"""The four ways to install the Python package, each into an empty environment."""

import subprocess
import sys
import zipfile

import pytest

PIP = (sys.executable, "-m", "pip")


@pytest.fixture(scope="module")
def sources(tmp_path_factory, copy_sources):
    probe = [*PIP, "index", "versions", "--retries=0", "--timeout=15", "meson-python"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("PyPI is out of reach")
    return copy_sources(tmp_path_factory.mktemp("sources"))


@pytest.fixture(scope="module")
def dist(tmp_path_factory, sources, run):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--sdist", "--wheel", "--outdir", folder, sources)
    return folder


@pytest.fixture
def check_install(run, tmp_path, check_python):
    def check_install(requirement, **options):
        python = tmp_path / "venv/bin/python"
        run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
        run(*PIP, "--python", python, "install", "--no-compile", requirement, **options)
        assert check_python(python).startswith(str(tmp_path / "venv"))

    return check_install


def test_folder(check_install, sources):
    check_install(".", cwd=sources)


def test_git(check_install, sources):
    check_install(f"git+file://{sources}")


def test_sdist(check_install, dist):
    check_install(next(dist.glob("libfewshot-*.tar.gz")))


def test_wheel(check_install, dist):
    check_install(next(dist.glob("libfewshot-*-py3-none-linux_*.whl")))


def test_the_wheel_holds_the_whole_package(dist, root):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        packed = {
            name.partition("/fewshot/")[2] for name in wheel.namelist() if "/fewshot/" in name
        }
    files = (root / "python/fewshot").iterdir()
    assert packed == {file.name for file in files if file.is_file()}
