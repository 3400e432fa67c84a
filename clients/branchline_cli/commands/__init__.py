"""The subcommands. Each module's `register` adds its parsers and sets their `run` function.

A module imports what its work needs inside `run`, so that `--help` is quick and a command works
without the extras of the others. `extra` names the extra that holds those imports.
"""

import argparse
from collections.abc import Callable
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(
    commands: Commands,
    name: str,
    run: Callable[[argparse.Namespace], None],
    about: str,
    *,
    extra: str = "all",
    json: bool = False,
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=about, description=about)
    parser.set_defaults(run=run, extra=extra)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    return parser
