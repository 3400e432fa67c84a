"""Finds the table in a sheet or a text file: under a title, above a total, among empty rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from branchline.tables.cells import DecimalMark, fold, is_gap, is_value, quoted
from branchline.tables.table import Table

HEAD_ROWS = 60
_JUDGED_COLUMNS = 40
_UNIT = re.compile(
    r"[\[(].*[\])]|.{0,6}[/%°].{0,6}|[kcmnμu]?[mgslvw]\d?|units?|deg|min|h|ppm|lux|ntu|usd|eur|-"
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt|average|mean|合计|总计|合計")

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    header: int | None  # the row of names, counting from 0
    start: int  # the first row that may hold data


def find_layout(rows: Sequence[Row]) -> Layout:
    """Judge the first rows, whose cells are stripped of spaces."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        return Layout(None, len(rows))
    body = [rows[at] for at in filled[len(filled) // 2 :]]
    numeric = _numeric_columns(body)
    width = Counter(sum(map(bool, row)) for row in body).most_common(1)[0][0]

    def values(at: int) -> int:
        return sum(is_value(cell) for cell in _at(rows[at], numeric))

    def names(at: int) -> int:
        """How many different names the row gives, if it has words over the columns of numbers."""
        words = sum(not is_gap(cell) for cell in _at(rows[at], numeric)) - values(at)
        return len(set(rows[at]) - {""}) if words > values(at) or not numeric else 0

    def is_title(at: int) -> bool:
        count = sum(map(bool, rows[at]))
        if rows[at][0].startswith(("#", "```")) and len(rows[at]) != len(body[0]):
            return True
        if rows[at][0].startswith(("#", "```")) and at < filled[-1] and numeric:
            return not (values(at) or values(at + 1))  # NumPy writes the names as a last comment
        if 2 * count > width or width == 1:
            return False
        # A row of data may be mostly gaps, and a header may leave its first cell empty.
        if len(rows[at]) < len(body[0]):
            return True
        return not (all(map(is_value, filter(None, rows[at]))) or (width == 2 and not rows[at][0]))

    first = next((at for at in filled if not is_title(at)), filled[0])
    kept = [at for at in filled if at >= first]
    # Details of an export can be as wide as the table, but then the header follows them.
    for above, at in pairwise(kept[:12]):
        set_apart = at > above + 1 or rows[above][0].endswith(":")
        heads_numbers = numeric and not values(at) and names(at) >= width
        if set_apart and heads_numbers and rows[at] != rows[first] and not _is_units(rows[at]):
            if not all(map(is_value, filter(None, rows[above]))):
                first = at
            break
    if not names(first) and values(first) and not _numbers_as_names(rows[first], body):
        return Layout(None, first)
    below = first + 1
    if numeric and below < filled[-1] and not values(below):
        dashes = re.fullmatch(r":?-[-:]*", "".join(rows[below]))
        if dashes or (names(below) and _is_units(rows[below])):
            return Layout(first, below + 1)
        if names(below) > names(first):  # the upper row names groups of columns
            return Layout(below, below + 1)
    return Layout(first, below)


def finish(
    frame: pl.DataFrame, rows: Sequence[Row], layout: Layout, decimal: DecimalMark | None = None
) -> Table:
    """Name the columns of the data below the header, and drop what is not data."""
    header = [] if layout.header is None else list(rows[layout.header][: frame.width])
    header += [""] * (frame.width - len(header))
    header[:1] = [re.sub(r"^# ?(?=\w+$)", "", name) for name in header[:1]]
    notes = [
        f"Skipped {quoted(' '.join(filter(None, row)))} above the data."
        for at, row in enumerate(rows[: layout.start])
        if at != layout.header and any(row)
    ]
    frame = _without_filler(frame, header)
    if frame.height > 1:
        last = ["" if cell is None else fold(str(cell)) for cell in frame.row(-1)]
        word = next(filter(None, last), "")
        column = frame[:, last.index(word)].cast(pl.String)
        if _TOTAL.fullmatch(word) and (column == column[-1]).sum() == 1:
            notes.append(f"Skipped the last row, {quoted(column[-1])}.")
            frame = frame.head(-1)
    keep = [
        at
        for at, column in enumerate(frame)
        if header[at] or not _blank(column).all() or (layout.header is None and at == 0)
    ]
    if layout.header is None:  # only the position tells a column, so inner ones stay
        keep = list(range(keep[-1] + 1)) if keep else []
    frame = frame[:, keep] if len(keep) < frame.width else frame
    frame.columns = unique_names([header[at] for at in keep])
    return Table(frame, has_header=layout.header is not None, notes=notes, usual_decimal=decimal)


def unique_names(names: Sequence[str]) -> list[str]:
    """A name for every column: `column_3` for one that has none, `x_2` for a second `x`."""
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, given in enumerate(names, 1):
        name = stem = " ".join(given.split()) or f"column_{position}"
        while name in unique:
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem] + 1}"
        unique[name] = None
    return list(unique)


def _without_filler(frame: pl.DataFrame, header: Row) -> pl.DataFrame:
    """Drop empty rows, a closing code fence, and the header where joined files repeat it."""
    if not frame.width:
        return frame
    first = frame[:, 0]
    empty = _blank(first)
    if first.dtype == pl.String and frame.height:
        empty |= first.eq_missing("```")
        if header[0] and frame.width > 1 and (again := first.eq_missing(header[0])).any():
            for name, column in zip(header, frame, strict=True):
                again &= column.cast(pl.String).fill_null("").str.strip_chars() == name
            frame, empty = frame.filter(~again), empty.filter(~again)
    for column in frame.get_columns()[1:]:
        if not empty.any():
            break
        empty &= _blank(column)
    return frame.filter(~empty) if empty.any() else frame


def _blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    # Only a cell that sorts before "!" can be all spaces, and comparing is quicker than stripping.
    maybe = (column < "!").fill_null(True)
    return column.str.strip_chars().fill_null("") == "" if maybe.any() else maybe


def _at(row: Row, positions: Sequence[int]) -> list[str]:
    return [row[at] for at in positions if at < len(row)]


def _numeric_columns(body: Sequence[Row]) -> list[int]:
    numeric = []
    for at in range(min(max(map(len, body)), _JUDGED_COLUMNS)):
        cells = [row[at] for row in body[:8] if at < len(row) and not is_gap(row[at])]
        if 2 * sum(map(is_value, cells)) > len(cells):
            numeric.append(at)
    return numeric


def _is_units(row: Row) -> bool:
    cells = [fold(cell) for cell in row if cell]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _numbers_as_names(row: Row, body: Sequence[Row]) -> bool:
    """Years after a word (country, 2019, 2020), or pandas' 0, 1, 2 above fractions."""
    cells = [cell for cell in row if cell]
    if row in body or len(cells) < 2:
        return False
    if cells == [str(at) for at in range(len(cells))]:
        return all("." in cell for data in body for cell in data[-len(cells) :] if cell)
    years = [cell for cell in cells if is_value(cell)]
    rising = len(years) > 1 and years == sorted(set(years))
    all_years = all(re.fullmatch(r"(19|20)\d\d", year) for year in years)
    return rising and all_years and not is_value(row[0])
