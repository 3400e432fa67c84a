"""What commands print: tables for people, JSON for programs."""

from collections.abc import Iterable, Sequence


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    print(tabulate(cells, [printable(header) for header in headers], disable_numparse=True))


def print_json(value: object) -> None:
    import orjson

    print(orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode())


def printable(text: str) -> str:
    """Users' text on one line, with nothing that a terminal would act on."""
    return "".join(char if char.isprintable() else " " for char in text)
