"""Exact DBSCAN in the plane, on a grid of cells whose diagonal is just under eps.

All points of a cell are neighbours, so a heavy cell is all cores without one distance being
measured, and clusters are unions of cells. Only occupied cells are stored, sorted row by row.
"""

import math
from collections.abc import Callable

import numpy as np

from branchline.cluster.exact import cells
from branchline.cluster.exact.labels import number_clusters
from branchline.cluster.kernels import Array, run_spans, spans, thread_count
from branchline.cluster.lanes import LANES
from branchline.cluster.validation import read_only

_SHRINK = 1 - 1e-5  # covers the rounding of a cell number below _MAX_SIDE
_MAX_SIDE = 2**32
_SPAN = 16_384  # the fewest points worth handing to another thread


def cluster_by_grid(
    points: Array, eps: float, needed: float, weights: Array | None
) -> tuple[Array, Array] | None:
    """Labels and core flags, or None for a problem that suits the tree better."""
    if points.shape[1] > 2 or (weights is not None and weights.min() < 0):
        return None
    if points.shape[1] == 1:
        points = read_only(np.column_stack((points, np.zeros(len(points)))))
    grid = _build(points, eps)
    if grid is None:
        return None
    count, occupied = len(points), len(grid.start) - 1
    edges = np.searchsorted(grid.start, [start for start, _ in spans(count, _SPAN, 16)]).tolist()
    parts = [part for part in zip(edges, [*edges[1:], occupied], strict=True) if part[0] < part[1]]

    def sweep(work: Callable[..., None], *arguments: object) -> None:
        def run(first: int, end: int) -> None:
            behind = grid.keys.searchsorted(grid.keys[first] - 2 * grid.width - 2)
            work(grid, first, end, np.full((2, 5), behind), *arguments)

        run_spans(run, parts)

    weights = np.empty(0) if weights is None else weights[grid.order]
    kinds, first_row = np.zeros(count + LANES, np.int8), np.empty(occupied, np.int32)
    gave_up = np.zeros(1, np.bool_)
    sweep(cells.find_cores, weights, needed, kinds, first_row, gave_up)
    if gave_up[0]:
        return None

    parent = np.arange(occupied, dtype=np.int32)
    sweep(cells.link, kinds, first_row, parent, 8 * count, gave_up)
    if gave_up[0]:
        return None
    out = np.empty(count, np.int64), np.empty(count, np.bool_)
    sweep(cells.label, kinds, number_clusters(parent, first_row), *out)
    return out


def _build(points: Array, eps: float) -> cells.Grid | None:
    """Sort the points into cells, unless a cell's number and a row's do not fit in one integer."""
    count, scale = len(points), math.sqrt(2) / (eps * _SHRINK)
    left, right, bottom, top = cells.bounds(points)
    across, up = (right - left) * scale, (top - bottom) * scale
    row_bits = count.bit_length()
    if max(across, up) > _MAX_SIDE or (across + 4) * (up + 4) > 2.0 ** (62 - row_bits):
        return None
    width = int(across) + 3  # two empty cells keep one row's end away from the next row's start
    parts = spans(count, 4 * _SPAN, 16)
    packed = np.empty(count, np.int64)

    def pack(start: int, stop: int) -> None:
        cells.pack(points, start, stop, left, bottom, scale, width, row_bits, packed)

    run_spans(pack, parts)
    _sort(packed, min(thread_count(), len(parts)))

    order, (xs, ys) = np.empty(count, np.int32), np.empty((2, count + LANES))
    xs[count:] = ys[count:] = 0

    def unpack(start: int, stop: int) -> None:
        cells.unpack(points, packed, start, stop, row_bits, order, xs, ys)

    run_spans(unpack, parts)
    keys, start = np.empty(count + LANES, np.int64), np.empty(count + 1, np.int32)
    occupied = cells.list_cells(packed, row_bits, keys, start)
    keys[occupied : occupied + LANES] = np.iinfo(np.int64).max
    return cells.Grid(
        xs, ys, order, keys[: occupied + LANES], start[: occupied + 1], width, eps * eps
    )


def _sort(values: Array, threads: int) -> None:
    """Sort in place: partition into one piece a thread, then sort the pieces."""
    pieces = [(0, len(values))]

    def halve(start: int, stop: int) -> None:
        values[start:stop].partition((stop - start) // 2)

    while len(pieces) < threads:
        run_spans(halve, pieces)
        pieces = [half for a, b in pieces for half in ((a, (a + b) // 2), ((a + b) // 2, b))]
    run_spans(lambda start, stop: values[start:stop].sort(), pieces)
