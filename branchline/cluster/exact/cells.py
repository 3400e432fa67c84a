"""The kernels of the planar grid.

A cell's neighbours lie in the 5 x 5 block around it. Each row of that block is one run of
sorted cells, and so one run of points, which SIMD compares `LANES` at a time. A sweep over the
cells keeps `runs[FIRST, row]:runs[END, row]` on those five runs, and only ever moves them forward.
"""

from typing import NamedTuple

import numpy as np

from branchline.cluster.exact.labels import ALONE, CORE, NEAR, NO_LABEL
from branchline.cluster.kernels import Array, inline, int64, kernel
from branchline.cluster.lanes import (
    LANES,
    above,
    add_square,
    at_most,
    first_lane,
    lane_count,
    load_from,
    subtract,
    zeros,
)
from branchline.cluster.unionfind import find, union

FIRST, END = 0, 1
_CROWD = 1024  # points that may be counted one by one in a cell; the tree counts whole boxes


class Grid(NamedTuple):
    """`xs`, `ys` and `keys` end in `LANES` spare values, so that a load may start anywhere."""

    xs: Array  # the points, by cell and then by row of the input
    ys: Array
    order: Array  # each one's row of the input
    keys: Array  # per occupied cell: row * width + column
    start: Array  # cell c holds the points start[c]:start[c + 1]
    width: int
    eps_squared: float


@kernel
def bounds(points: Array) -> tuple[float, float, float, float]:
    left, right, bottom, top = np.inf, -np.inf, np.inf, -np.inf
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        left, right = x if x < left else left, x if x > right else right
        bottom, top = y if y < bottom else bottom, y if y > top else top
    return left, right, bottom, top


@kernel
def pack(
    points: Array,
    start: int,
    stop: int,
    left: float,
    bottom: float,
    scale: float,
    width: int,
    row_bits: int,
    out: Array,
) -> None:
    """Put each point's cell key and row in one integer, which NumPy sorts with SIMD."""
    for signed in range(start, stop):
        i = np.uint64(signed)
        column, row = int((points[i, 0] - left) * scale), int((points[i, 1] - bottom) * scale)
        out[i] = (row * width + column) << row_bits | signed


@kernel
def unpack(
    points: Array,
    packed: Array,
    start: int,
    stop: int,
    row_bits: int,
    order: Array,
    xs: Array,
    ys: Array,
) -> None:
    for signed in range(start, stop):
        i = np.uint64(signed)
        row = np.uint64(packed[i] & (1 << row_bits) - 1)
        order[i], xs[i], ys[i] = row, points[row, 0], points[row, 1]


@kernel
def list_cells(packed: Array, row_bits: int, keys: Array, start: Array) -> int:
    count, previous = 0, -1
    for i in range(len(packed)):
        key = packed[i] >> row_bits
        keys[np.uint64(count)], start[np.uint64(count)] = key, i
        count += key != previous
        previous = key
    start[count] = len(packed)
    return count


@inline
def _seek(grid: Grid, cell: int, runs: Array, rows: int) -> None:
    """Move the first `rows` runs, counted from the bottom, to this cell's block."""
    for row in range(rows):
        middle, first = grid.keys[cell] + (row - 2) * grid.width, runs[FIRST, row]
        while True:
            keys = load_from(grid.keys, first)
            behind = lane_count(above(middle - 2, keys))
            if behind <= LANES - 5:
                break
            first += behind
        runs[FIRST, row] = first + behind
        runs[END, row] = first + lane_count(at_most(keys, middle + 2))


@inline
def _in_range(grid: Grid, point: int, start: int, stop: int) -> int:
    """As a mask, the point's neighbours among the first `LANES` of start:stop."""
    across = subtract(load_from(grid.xs, start), grid.xs[np.uint64(point)])
    up = subtract(load_from(grid.ys, start), grid.ys[np.uint64(point)])
    near: int = at_most(add_square(add_square(zeros(grid.xs), across), up), grid.eps_squared)
    return near & (1 << min(stop - start, LANES)) - 1


@inline
def _cores_in_range(grid: Grid, kinds: Array, point: int, start: int, stop: int) -> int:
    cores: int = at_most(load_from(kinds, start), CORE)
    return cores & _in_range(grid, point, start, stop)


@inline
def _kind(grid: Grid, runs: Array, weights: Array, needed: float, point: int) -> int:
    found, weight = 0, 0.0
    for step in range(5):
        row = 0x40312 >> 4 * step & 7  # the point's own row first, then outwards
        start, stop = int64(grid.start[runs[FIRST, row]]), int64(grid.start[runs[END, row]])
        while True:
            near = _in_range(grid, point, start, stop)
            found += lane_count(near)
            if len(weights) == 0:
                weight = found
            else:
                while near:
                    weight += weights[start + first_lane(near)]
                    near &= near - 1
            if weight >= needed:
                return CORE
            start += LANES
            if start >= stop:
                break
    return NEAR if found > 1 else ALONE


@kernel
def find_cores(
    grid: Grid,
    first: int,
    end: int,
    runs: Array,
    weights: Array,
    needed: float,
    kinds: Array,
    first_row: Array,
    gave_up: Array,
) -> None:
    """Set each point's kind and each cell's first core row. No weights means 1 each."""
    for cell in range(first, end):
        start, stop = int64(grid.start[cell]), int64(grid.start[cell + 1])
        weight = 0.0 if len(weights) else float(stop - start)
        for point in range(start, min(stop, len(weights))):
            weight += weights[point]
        if weight >= needed:
            for point in range(start, stop):
                kinds[np.uint64(point)] = CORE
            first_row[cell] = grid.order[start]
            continue
        if stop - start > _CROWD:
            gave_up[0] = True
            return
        _seek(grid, cell, runs, 5)
        lowest = NO_LABEL
        for point in range(start, stop):
            kind = kinds[point] = _kind(grid, runs, weights, needed, point)
            lowest = min(lowest, grid.order[point] if kind == CORE else NO_LABEL)
        first_row[cell] = lowest


@inline
def _touch(grid: Grid, kinds: Array, cell: int, other: int, budget: int) -> tuple[bool, int]:
    """Whether two cells have cores in range of each other, and what is left of the budget."""
    start, stop = int64(grid.start[other]), int64(grid.start[other + 1])
    left, right, bottom, top = -np.inf, np.inf, -np.inf, np.inf
    misses = 0
    for point in range(grid.start[cell], grid.start[cell + 1]):
        x, y = grid.xs[point], grid.ys[point]
        if misses > 3:
            across, up = max(left - x, x - right, 0.0), max(bottom - y, y - top, 0.0)
            if across * across + up * up > grid.eps_squared:
                continue
        if kinds[point] != CORE:
            continue
        for some in range(start, stop, LANES):
            if _cores_in_range(grid, kinds, point, some, stop):
                return True, budget
        budget -= (stop - start) // LANES
        if budget < 0:
            break
        misses += 1
        if misses == 4:  # from here on, try only points that are near the other cell's box
            left, right, bottom, top = np.inf, -np.inf, np.inf, -np.inf
            for i in range(start, stop):
                x, y = grid.xs[np.uint64(i)], grid.ys[np.uint64(i)]
                left, right = x if x < left else left, x if x > right else right
                bottom, top = y if y < bottom else bottom, y if y > top else top
    return False, budget


@kernel
def link(
    grid: Grid,
    first: int,
    end: int,
    runs: Array,
    kinds: Array,
    first_row: Array,
    parent: Array,
    budget: int,
    gave_up: Array,
) -> None:
    """Unite each cell with the earlier cells that it touches, nearest row first.

    Two crowded cells that just miss each other take quadratic time, so the work has a budget.
    """
    if gave_up[0]:
        return
    for cell in range(first, end):
        if first_row[cell] == NO_LABEL:
            continue
        _seek(grid, cell, runs, 3)
        runs[END, 2], root = cell, find(parent, cell)
        for row in range(2, -1, -1):
            for other in range(runs[END, row] - 1, runs[FIRST, row] - 1, -1):
                if first_row[other] != NO_LABEL and find(parent, other) != root:
                    touching, budget = _touch(grid, kinds, cell, other, budget)
                    if touching:
                        root = union(parent, root, other)
        if budget < 0:
            gave_up[0] = True
            return


@inline
def _border_label(grid: Grid, runs: Array, kinds: Array, labels: Array, point: int) -> int:
    best = NO_LABEL
    for row in range(5):
        for cell in range(runs[FIRST, row], runs[END, row]):
            if labels[cell] < best:
                stop = int64(grid.start[cell + 1])
                for some in range(grid.start[cell], stop, LANES):
                    if _cores_in_range(grid, kinds, point, some, stop):
                        best = labels[cell]
                        break
    return -1 if best == NO_LABEL else best


@kernel
def label(
    grid: Grid,
    first: int,
    end: int,
    runs: Array,
    kinds: Array,
    labels: Array,
    out_labels: Array,
    out_core: Array,
) -> None:
    """Write every point's result to its row of the input, given the cells' labels."""
    for cell in range(first, end):
        own, sought = labels[cell], False
        for signed in range(grid.start[cell], grid.start[cell + 1]):
            point = np.uint64(signed)
            row, kind = np.uint32(grid.order[point]), kinds[point]
            out_core[row] = kind == CORE
            if kind == NEAR:
                if not sought:
                    _seek(grid, cell, runs, 5)
                    sought = True
                out_labels[row] = _border_label(grid, runs, kinds, labels, signed)
            else:
                out_labels[row] = own if kind == CORE else -1
