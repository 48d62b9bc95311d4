"""scripts/abi passes additions and fails each kind of break."""

import subprocess

import pytest

HEADER = "include/fewshot.h"
OPTIONS = "lib/base/options/runtime.def"


@pytest.fixture(scope="module")
def check_with(tmp_path_factory, copy_sources, need):
    """Runs the check on a copy of the tree with some text replaced."""
    need("abidiff")
    tree = copy_sources(tmp_path_factory.mktemp("abi"))

    def check_with(*edits):
        subprocess.run(["git", "checkout", "--quiet", "."], cwd=tree, check=True)
        for name, old, new in edits:
            text = (tree / name).read_text()
            assert old in text
            (tree / name).write_text(text.replace(old, new))
        return subprocess.run([tree / "scripts/abi"], capture_output=True, text=True)

    return check_with


def test_additions_pass(check_with):
    function = "FEWSHOT_API int fewshot_new(void); int fewshot_new(void) { return 0; }"
    result = check_with(
        (OPTIONS, "FLAG(BUNDLE", 'FLAG(NEW, "new", false, "New.")\nFLAG(BUNDLE'),
        ("lib/fewshot.map", "local:", "fewshot_new;\nlocal:"),
        ("lib/base/error.c", "static _Thread_local", f"{function}\nstatic _Thread_local"),
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("edit", "culprit"),
    [
        (("lib/fewshot.map", "fewshot_prototypes_means;", ""), "fewshot_prototypes_means"),
        ((OPTIONS, '"skip_broken"', '"skip"'), "Option removed: skip_broken"),
        ((HEADER, "float novelty; ", "double novelty;"), "novelty"),
    ],
    ids=["function removed", "option renamed", "layout changed"],
)
def test_a_break_fails(check_with, edit, culprit):
    result = check_with(edit)
    assert "This breaks the ABI" in result.stderr
    assert culprit in result.stdout
    assert result.returncode == 1
