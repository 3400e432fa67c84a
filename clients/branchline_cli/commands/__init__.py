"""The subcommands. Each module's `register` adds its parsers and sets their `run` function.

A module imports what its work needs inside `run`, so that `--help` is quick and a command works
without the extras of the others. `extra` names the extra that holds those imports.
"""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
