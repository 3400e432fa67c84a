"""CSV and its relatives, from UTF-8 bytes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import polars as pl

from branchline.errors import InvalidInput
from branchline.tables.budget import Budget
from branchline.tables.cells import is_value
from branchline.tables.layout import HEAD_ROWS, find_layout, finish
from branchline.tables.table import Table

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas also occur inside numbers
_HEAD_BYTES = 2**20
_STRICT_QUOTES = rb'(?:[^"]*+(?<![^S\n])"[^"]*+(?:""[^"]*+)*+"(?![^S\r\n]))*+[^"]*+'

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


def read_delimited(data: bytes, budget: Budget) -> Table:
    if b"\r" in data and re.search(rb"\r(?!\n)", data):
        data = re.sub(rb"\r+\n?", b"\n", data)
    if declared := re.match(rb'"?sep=([\t -~])"?[,;]*\r?\n', data, re.IGNORECASE):
        data, separator = b"\n" + data[declared.end() :], declared[1].decode()
    else:
        separator = _find_separator(data[:_HEAD_BYTES])
    if separator == " ":
        data, separator = re.sub(rb"(?m)(?:^|(?<=^#)) +|(?<! ) ++(?=\r?$)", b"", data), "\t"
        data = re.sub(rb" +", b"\t", data)
    if data.startswith((b"x^", b"x\x01", b"x\xda")):  # polars would take it for zlib's header
        data = b"\n" + data
    strict = _STRICT_QUOTES.replace(b"S", re.escape(separator.encode()))
    if b'"' in data and not re.fullmatch(strict, data):
        data = _requoted(data, separator)

    head = list(islice(_rows(data, separator), HEAD_ROWS))
    rows = [[cell.strip() for cell in row] for _, row in head]
    layout = find_layout(rows)
    named = layout.header
    above = rows[layout.start - 1] if layout.start else []
    if named is None and any(above) and not above[0].startswith(("#", "```")):
        named = layout.start - 1  # words right above the numbers are a header, even if too few
    widest = max(map(len, rows[layout.start :]), default=0)
    width = widest if named is None else len(rows[named])
    if not width:
        return Table(pl.DataFrame())
    budget.check(data.count(b"\n") + 1, max(width, widest), 2 * len(data))

    lines_above = head[layout.start - 1][0] if layout.start else 0
    try:
        frame = _parse(data, separator, lines_above, max(width, widest))
        too_wide = any(column.str.strip_chars().ne("").any() for column in frame[:, width:])
    except pl.exceptions.PolarsError:
        frame, too_wide = None, True
    if too_wide or frame is None:
        for line, row in _rows(data, separator):
            if line > lines_above and any(cell.strip() for cell in row[width:]):
                raise InvalidInput(
                    f"line {line} has {len(row)} values, but the table has {width} columns; "
                    f"put quotes around any value that holds {separator!r}"
                )
        frame = _parse(data, separator, lines_above, width, truncate=True)
    table = finish(frame, rows, layout, "." if separator == "," else None)
    table.points_in_doubt = separator == ";"  # the separator of places that write 1.234,5
    return table


def _parse(
    data: bytes, separator: str, lines_above: int, width: int, truncate: bool = False
) -> pl.DataFrame:
    schema = {f"column_{at + 1}": pl.String for at in range(width)}
    return pl.read_csv(
        data,
        has_header=False,
        separator=separator,
        skip_lines=lines_above,
        schema=schema,
        missing_columns="insert",
        extra_columns="ignore" if truncate else "raise",
        truncate_ragged_lines=truncate,
        raise_if_empty=False,
    )


def _rows(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def _requoted(data: bytes, separator: str) -> bytes:
    """Quotes as polars needs them. People also write 5" bare, or a space before a quoted value."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    start = 1
    for line, row in _rows(data + b"\n\0", separator):
        if row and row[-1].endswith("\n\0"):  # the end of the file fell inside quotes
            raise InvalidInput(f"line {start} opens a quote that is never closed")
        if row != ["\0"]:
            writer.writerow(row)
        start = line + 1
    return out.getvalue().encode()


def _find_separator(head: bytes) -> str:
    """The separator that splits the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        rows = [row for _, row in islice(_rows(head, separator), HEAD_ROWS) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        split = widths.total()
        return split + max(widths.values()) if 3 * split > len(rows) else 0

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    lines = [line for line in head.decode(errors="replace").split("\n", 9)[:9] if line.strip()]
    words = lines[-1].split() if lines else []
    spaced = len(words) > 1 and all(map(is_value, words)) and not is_value(lines[-1])
    return " " if spaced else ","
