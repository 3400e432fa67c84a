"""Progress bars, for work that turns out to be long."""

import sys
from typing import NoReturn

from tqdm import tqdm


def sample_bar(what: str, total: int, shown: bool) -> "tqdm[NoReturn]":
    pause = 0.1 if sys.stderr.isatty() else 10  # a log keeps every line
    return tqdm(
        desc=what, total=total, unit="sample", disable=not shown, mininterval=pause, delay=1
    )
