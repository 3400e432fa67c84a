"""Byte counts as people write and read them. MB means 2**20 bytes, as in Docker's limits."""

import re

from branchline.errors import InvalidInput

KB, MB, GB = 2**10, 2**20, 2**30
_UNITS = {"": 1, "k": KB, "m": MB, "g": GB, "t": 2**40}


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)i?b?", text.strip().lower())
    if not match:
        raise InvalidInput(f"{text!r} is not a size; write it like 256MB or 1.5GB")
    return int(float(match[1]) * _UNITS[match[2]])


def format_size(size: float) -> str:
    for unit, name in ((GB, "GB"), (MB, "MB"), (KB, "KB")):
        if size >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size:.0f} bytes"
