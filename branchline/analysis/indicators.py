"""The indicator file: a small table with the columns `column`, `worse` and `cause`."""

from pathlib import Path
from typing import Literal

from branchline.analysis.settings import Indicator
from branchline.errors import InvalidInput
from branchline.tables import read_table
from branchline.tables.cells import fold, quoted


def read_indicators(path: Path) -> tuple[Indicator, ...]:
    try:
        table = read_table(path)
        columns = table.texts(table.find("indicator") or "column")
        directions = table.texts(table.find("direction") or "worse")
        causes = table.texts("cause") if table.find("cause") else [None] * len(table)
        if not len(table):
            raise InvalidInput("it lists no indicators")
        indicators = []
        for row, (column, worse, cause) in enumerate(zip(columns, directions, causes, strict=True)):
            direction = fold(worse or "").rstrip(".").removesuffix("er")
            if not column:
                raise InvalidInput(f"row {row + 1} names no column")
            if direction not in ("high", "low"):
                raise InvalidInput(
                    f"row {row + 1} has {quoted(worse)} for `worse`, not high or low"
                )
            end: Literal["high", "low"] = "high" if direction == "high" else "low"
            indicators.append(Indicator(column=column, worse=end, cause=cause))
    except InvalidInput as error:
        raise InvalidInput(f"in the indicator file {path.name}, {error}") from None
    return tuple(indicators)
