"""Runs the snippets of the manual: each page's in order, in a copy of the album.

The language of a fence decides. `sh`, `python` and `c` blocks run. `console` blocks install,
download or take long, so only the files and flags that they name are checked.
"""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
C_PROGRAM = """
#include <fewshot.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
%s
}
"""


def snippets(page):
    """The language, the first line's number and the text of each fenced block."""
    text = page.read_text()
    for block in re.finditer(r"(?ms)^( *)```(\S*)\n(.*?)^\1```$", text):
        yield block[2], text.count("\n", 0, block.start(3)), textwrap.dedent(block[3])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::fewshot.FewShotWarning")
def test_snippets_run(page, workspace, build, command, run):
    env = {
        "PATH": os.pathsep.join(
            [str(command.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
        ),
        "PYTHONPATH": ROOT / "python",
    }
    link = (f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lfewshot")
    namespace = {"__name__": "manual"}
    for language, line, code in snippets(page):
        if language == "sh":
            run("bash", "-e", "-o", "pipefail", "-c", code, env=env)
        elif language == "python":
            exec(compile("\n" * line + code, page, "exec"), namespace)
        elif language == "c":
            Path("snippet.c").write_text(code if "main(" in code else C_PROGRAM % code)
            run("cc", "-Wall", "-Werror", f"-I{ROOT}/include", "snippet.c", *link, "-o", "snippet")
            run("./snippet")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page, command, run):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text()):
        assert (page.parent / target).exists(), target
    for language, _, code in snippets(page):
        if language != "console":
            continue
        for path in re.findall(r"(?<![\w/])(?:scripts|bench|examples|\.ci)/[\w./-]+", code):
            assert (ROOT / path).exists(), path
        lines = code.replace("\\\n", " ")
        for verb, rest in re.findall(r"(?m)^\$ (?:\S*/)?fewshot (\w+)([^|#\n]*)", lines):
            usage = run(command, verb, "--help")
            assert [flag for flag in re.findall(r"--[\w-]+", rest) if flag not in usage] == []
