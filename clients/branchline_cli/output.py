"""What commands print: tables for people, JSON for programs."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip_longest(*lines, fillvalue="")]
    lines.insert(1, ["-" * width for width in widths])
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def print_json(value: object) -> None:
    import orjson

    print(orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode())


def printable(text: str) -> str:
    """Users' text on one line, with nothing that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " for char in text)
