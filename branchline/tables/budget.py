"""Refuses a table before it is unpacked, if it would not fit in memory."""

from dataclasses import dataclass

from branchline.errors import TooLarge
from branchline.sizes import format_size

MOST_COLUMNS = 20_000
_BYTES_A_CELL = 32  # as text, as a number, and in the matrix


@dataclass(frozen=True)
class Budget:
    memory: int

    def check(self, rows: int = 0, columns: int = 0, other_bytes: int = 0) -> None:
        if columns > MOST_COLUMNS:
            raise TooLarge(f"the table has {columns:,} columns; the limit is {MOST_COLUMNS:,}")
        needed = rows * columns * _BYTES_A_CELL + other_bytes
        if needed > self.memory:
            raise TooLarge(
                f"the table needs about {format_size(needed)} of memory, and the limit here is "
                f"{format_size(self.memory)}; use fewer rows or columns"
            )
