#!/usr/bin/env python3
"""Prints the manual's page of options, from the library's own table:

scripts/options_page.py build/cli/fewshot >docs/options.md
"""

import itertools
import json
import subprocess
import sys
from typing import Any

INTRODUCTION = """\
# Options

One table in the library defines every option. `scripts/options_page.py` makes this page from it.

| Where | How |
|---|---|
| [Command](command.md) | `--set seed=7`; the commonest also have flags, such as `--seed 7` |
| [C](c-api.md) | `fewshot_options_set_string(options, "seed", "7")`, `_set_int` or `_set_real` |
| [Python](python.md) | a keyword argument, `seed=7` |

An unknown name or a value out of range is an error. A default of `auto` is resolved for the job at
hand, and a saved file records the result."""


def number(value: float) -> str:
    if value == 2**63 - 1:
        return "2⁶³ − 1"
    return f"{value:,}" if isinstance(value, int) else f"{value:g}"


def values(option: dict[str, Any]) -> str:
    if "choices" in option:
        return ", ".join(f"`{choice}`" for choice in option["choices"])
    if "range" in option:
        kind = "integer" if option["type"] == "integer" else "real"
        return f"{kind}, {' to '.join(map(number, option['range']))}"
    return "`true`, `false`" if option["type"] == "flag" else "text"


def row(option: dict[str, Any]) -> str:
    usual = option["default"]
    shown = usual if isinstance(usual, str) else json.dumps(usual)
    meaning = option["description"].replace("|", "\\|")
    return f"| `{option['name']}` | {values(option)} | {shown and f'`{shown}`'} | {meaning} |"


def main(command: str) -> None:
    lines = subprocess.check_output([command, "info", "--options", "--json"]).splitlines()
    print(INTRODUCTION)
    for group, options in itertools.groupby(map(json.loads, lines), lambda each: each["group"]):
        print(
            f"\n## {group.capitalize()}\n\n| Name | Values | Default | Meaning |\n|---|---|---|---|"
        )
        print(*map(row, options), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
