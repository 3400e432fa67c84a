"""Names of models and nodes. They stand in URLs and file names, so they are kept plain."""

import re

from branchline.errors import InvalidInput


def check_name(name: str, what: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise InvalidInput(
            f"{name[:80]!r} cannot name a {what}: use up to 64 letters, digits, '.', '_' or '-', "
            "starting with a letter or digit"
        )
    return name
