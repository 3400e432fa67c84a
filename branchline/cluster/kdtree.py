"""A k-d tree, built by sorting points into grids.

A range of points is split many ways at once: its box is halved up to eleven times, always along
the widest side, and the points are counting-sorted into the resulting cells. Cells that are still
too full get a finer grid of their own. That takes three or four passes over the data, where
median splits take one for each level.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from branchline.cluster.kernels import Array, inline, kernel, run_spans, spans
from branchline.cluster.lanes import prefetch
from branchline.cluster.validation import read_only

_BITS = 11  # halvings in one pass
_SAMPLE = 64  # points that a grid is fitted to; the rest are clamped into its outer cells
_THINNEST = 1e-300  # a side below this cannot be divided by


class Tree(NamedTuple):
    """Children come before parents: the root is the last node, a right child is `node - 1`."""

    points: Array  # (n, d), in the tree's order
    order: Array  # points[i] is row order[i] of the input
    start: Array  # a node holds points[start[node]:stop[node]]
    stop: Array
    left: Array  # the left child, or -1 in a leaf
    lower: Array  # (nodes, d): the tight box around the node's points
    upper: Array
    depth: int  # a depth-first search never stacks more nodes than this


class _Grid(NamedTuple):
    """One thread's working space."""

    origin: Array  # per column; coordinates are halved, so that differences cannot overflow
    side: Array
    halvings: Array
    columns: Array  # the columns that are halved at all
    spread: Array  # (_BITS, cells): a column's cell number -> its bits of the key
    ends: Array  # per key, where its points end


def build(points: Array, leaf_size: int = 16) -> Tree:
    """Index a finite matrix with at least one row. The thread count does not change the tree."""
    points = read_only(points)
    count, width = points.shape
    order = np.arange(count, dtype=np.int32)
    spare, keys = np.empty_like(order), np.empty(count, np.uint16)
    # cuts[i] is the depth of the split between points i - 1 and i, or 0 inside a leaf.
    cuts = np.zeros(count + 1, np.int32)
    cuts[0] = cuts[count] = 1
    ordered = np.empty((count, width))

    def divide(start: int, stop: int, limit: int = leaf_size) -> None:
        grid = _Grid(
            np.empty(width),
            np.empty(width),
            np.empty(width, np.int64),
            np.empty(_BITS, np.int64),
            np.empty((_BITS, 1 << _BITS), np.uint16),
            np.empty((1 << _BITS) + 1, np.int32),
        )
        _divide(points, order, spare, keys, cuts, grid, ordered, start, stop, limit, leaf_size)

    parts = spans(count, 16_384, most=16)
    if len(parts) > 1:
        divide(0, count, max(count // 4, leaf_size))
        edges = np.flatnonzero(cuts != 0)
        edges = edges[np.searchsorted(edges, [start for start, _ in parts] + [count])]
        parts = list(pairwise(sorted(set(edges.tolist()))))
    run_spans(divide, parts)

    edges = np.flatnonzero(cuts != 0)
    nodes = 2 * len(edges) - 3
    start, stop, left = np.empty((3, nodes), np.int32)
    lower, upper = np.empty((2, nodes, width))
    tree = Tree(ordered, order, start, stop, left, lower, upper, 0)
    return tree._replace(depth=_assemble(tree, edges, cuts, spare))


@inline
def _fit(points: Array, order: Array, grid: _Grid, start: int, stop: int, step: int) -> bool:
    """Put the grid's box around every `step`th point; false if those all coincide."""
    widest = 0.0
    for column in range(points.shape[1]):
        low, high = np.inf, -np.inf
        for i in range(start, stop, step):
            value = 0.5 * points[order[i], column]
            low = value if value < low else low
            high = value if value > high else high
        grid.origin[column], grid.side[column], grid.halvings[column] = low, high - low, 0
        widest = max(widest, high - low)
    return widest > _THINNEST


@inline
def _halve(grid: _Grid, bits: int) -> int:
    """Halve the widest side `bits` times; return how many columns that involves."""
    used = 0
    for bit in range(bits - 1, -1, -1):
        widest = 0
        for column in range(len(grid.side)):
            if grid.side[column] > grid.side[widest]:
                widest = column
        slot = 0
        while slot < used and grid.columns[slot] != widest:
            slot += 1
        if slot == used:
            grid.columns[slot], grid.spread[slot, 0] = widest, 0
            used += 1
        for cell in range((2 << grid.halvings[widest]) - 1, -1, -1):
            grid.spread[slot, cell] = grid.spread[slot, cell >> 1] | (cell & 1) << bit
        grid.side[widest] *= 0.5
        grid.halvings[widest] += 1
    return used


@inline
def _find_keys(points: Array, rows: Array, keys: Array, grid: _Grid, used: int) -> None:
    for block in range(0, len(rows), 256):  # a block's rows stay in cache for every column
        some_rows, some_keys = rows[block : block + 256], keys[block : block + 256]
        for row in rows[block : block + 256]:
            prefetch(points, row)
        for slot in range(used):
            column = grid.columns[slot]
            origin, scale = grid.origin[column], 1.0 / grid.side[column]
            last = (1 << grid.halvings[column]) - 1.0
            for i in range(len(some_rows)):
                cell = (0.5 * points[np.uint32(some_rows[i]), column] - origin) * scale
                cell = cell if cell > 0.0 else 0.0
                cell = cell if cell < last else last
                known = some_keys[i] if slot else np.uint16(0)
                some_keys[i] = known | grid.spread[slot, np.uint32(cell)]


@inline
def _sort(rows: Array, spare: Array, keys: Array, ends: Array, cells: int) -> None:
    """Counting-sort the rows. Afterwards, those with key k lie at ends[k]:ends[k + 1]."""
    for cell in range(cells + 1):
        ends[cell] = 0
    for i in range(len(rows)):
        ends[keys[i]] += 1
        spare[i] = rows[i]
    for cell in range(cells):
        ends[cell + 1] += ends[cell]
    for i in range(len(rows) - 1, -1, -1):
        ends[keys[i]] -= 1
        rows[np.uint32(ends[keys[i]])] = spare[i]


@kernel
def _divide(
    points: Array,
    order: Array,
    spare: Array,
    keys: Array,
    cuts: Array,
    grid: _Grid,
    ordered: Array,
    start: int,
    end: int,
    limit: int,
    leaf_size: int,
) -> None:
    """Split until no range between two cuts exceeds `limit`, and copy out the finished leaves."""
    while start < end:
        stop = start + 1
        while cuts[stop] == 0:
            stop += 1
        size = stop - start
        if size <= limit:
            if size <= leaf_size:
                for i in range(start, stop):
                    for column in range(points.shape[1]):
                        ordered[np.uint32(i), column] = points[np.uint32(order[i]), column]
            start = stop
            continue

        depth = max(cuts[start], cuts[stop])
        step = 1 + size // _SAMPLE
        while step and not _fit(points, order, grid, start, stop, step):
            step = 1 if step > 1 else 0
        if step == 0:  # copies of one point
            cuts[start + size // 2] = depth + 1
            continue
        bits = 1
        while bits < _BITS and leaf_size << bits < 4 * size:
            bits += 1
        rows, ends = order[start:stop], grid.ends
        _find_keys(points, rows, keys[start:stop], grid, _halve(grid, bits))
        _sort(rows, spare[start:stop], keys[start:stop], ends, 1 << bits)
        for level in range(bits):
            half = 1 << (bits - 1 - level)
            for middle in range(half, 1 << bits, 2 * half):
                low, cut, high = ends[middle - half], ends[middle], ends[middle + half]
                if high - low > leaf_size and low < cut < high:
                    cuts[start + cut] = depth + 1 + level


@kernel
def _assemble(tree: Tree, edges: Array, cuts: Array, stack: Array) -> int:
    """Join neighbouring ranges, deepest cut first; return a bound on the depth."""
    lower, upper, node, top, depth = tree.lower, tree.upper, 0, 0, 1
    for leaf in range(len(edges) - 1):
        start, stop = edges[leaf], edges[leaf + 1]
        tree.start[node], tree.stop[node], tree.left[node] = start, stop, -1
        for column in range(lower.shape[1]):
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                value = tree.points[np.uint32(i), column]
                low = value if value < low else low
                high = value if value > high else high
            lower[node, column], upper[node, column] = low, high
        depth = max(depth, cuts[stop] + 1)
        while top and cuts[tree.start[node]] >= cuts[stop]:
            top -= 1
            left, right = stack[top], node
            node += 1
            tree.start[node], tree.stop[node], tree.left[node] = tree.start[left], stop, left
            for column in range(lower.shape[1]):
                lower[node, column] = min(lower[left, column], lower[right, column])
                upper[node, column] = max(upper[left, column], upper[right, column])
        stack[top] = node
        top += 1
        node += 1
    return depth
