"""The distinct rows of a table, in a form that ignores their order, origin and unit."""

from typing import NamedTuple

import numpy as np

from branchline.cluster.kernels import Array, kernel

# Lengths are in typical deviations from the median, and distances must fit in float32.
_FAR = 1e20  # a coordinate further out is brought here
REACH = 1e25  # covers any distance between points
APART = 1e28  # out of every point's reach


class Distinct(NamedTuple):
    points: Array  # centred, divided by `unit`, without constant columns
    copies: Array  # how many rows each point stands for
    of_row: Array  # row -> point
    unit: float  # a power of two, so that dividing by it rounds nothing


def distinct_rows(rows: Array) -> Distinct:
    """Merge equal rows of a finite matrix that has at least one."""
    columns, deviations = [], []
    for column in rows.T:
        halved = 0.5 * column  # so that differences cannot overflow
        halved -= _middle(halved)
        if len(apart := np.abs(halved[halved != 0])):
            columns.append(halved)
            deviations.append(_middle(apart))
    if not columns:
        return Distinct(np.zeros((1, 1)), np.array([len(rows)]), np.zeros(len(rows), np.int32), 1.0)
    exponent = min(int(np.frexp(max(deviations))[1]), 1022)
    points = np.stack(columns, axis=1)
    del columns
    with np.errstate(over="ignore"):
        np.ldexp(points, -exponent, out=points)
    np.clip(points, -_FAR, _FAR, out=points)
    points += 0.0  # -0.0 becomes 0.0

    hashes = np.empty(len(points), np.uint64)
    _hash(points.view(np.uint64), hashes)
    order = np.argsort(hashes)
    del hashes
    is_new = np.zeros(len(points), bool)
    is_new[0] = True
    for column in points.T:
        column[:] = column[order]
        is_new[1:] |= column[1:] != column[:-1]
    of_row = np.empty(len(points), np.int32)
    of_row[order] = np.cumsum(is_new, dtype=np.int32) - 1
    del order
    copies = np.diff(np.flatnonzero(np.append(is_new, True))).astype(np.int32)
    if len(copies) < len(points):
        points = points.compress(is_new, axis=0)
    return Distinct(points, copies, of_row, 2.0 ** (exponent + 1))


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


@kernel
def _hash(words: Array, hashes: Array) -> None:
    for row in range(len(words)):
        state = np.uint64(1)
        for column in range(words.shape[1]):
            state ^= words[row, column]
            for _ in range(2):
                state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes[row] = state
