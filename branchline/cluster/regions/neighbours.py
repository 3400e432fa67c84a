"""Each point's nearest neighbours, exactly, for `LANES` adjacent points of a k-d tree at once."""

from typing import NamedTuple

import numpy as np

from branchline.cluster import lanes
from branchline.cluster.kdtree import Tree
from branchline.cluster.kernels import Array, inline, kernel, run_spans, spans
from branchline.cluster.lanes import LANES

_BLOCK = 32  # a multiple of LANES on every CPU


class Neighbours(NamedTuple):
    """Row i lists point i's neighbours, nearest first, without the point itself."""

    index: Array  # (n, k) int32
    distance: Array  # (n, k)


def nearest(tree: Tree, count: int, dtype: type = np.float64) -> Neighbours:
    """Find `count` (under n) neighbours. Points are numbered in the tree's order, as are ties."""
    size, width = tree.points.shape
    found = Neighbours(np.empty((size, count), np.int32), np.empty((size, count), dtype))

    def search(first: int, last: int) -> None:
        start, stop = first * _BLOCK, min(last * _BLOCK, size)
        squares = np.empty((stop - start, count))
        _search(
            tree,
            start,
            found.index[start:stop],
            squares,
            np.empty((width, LANES)),
            np.empty((count, LANES)),
            np.empty((count, LANES), np.int32),
            np.empty(tree.depth + 2, np.int32),
        )
        found.distance[start:stop] = np.sqrt(squares, out=squares)

    run_spans(search, spans(-(-size // _BLOCK), 8, most=max(64, size // 8192)))
    return found


@inline
def _offer(best: Array, which: Array, square: Array, point: int, open_lanes: int) -> None:
    """Insert `point` into the sorted list of every open lane in which it belongs."""
    rank = len(best) - 1
    moving = _beats(best, which, rank, square, point) & open_lanes
    while moving:
        further = _beats(best, which, rank - 1, square, point) & moving if rank else 0
        squares = lanes.where(moving, square, lanes.load(best, rank))
        points = lanes.where(moving, point, lanes.load(which, rank))
        if further:
            squares = lanes.where(further, lanes.load(best, rank - 1), squares)
            points = lanes.where(further, lanes.load(which, rank - 1), points)
        lanes.store(best, rank, squares)
        lanes.store(which, rank, points)
        moving, rank = further, rank - 1


@inline
def _beats(best: Array, which: Array, rank: int, square: Array, point: int) -> int:
    held = lanes.load(best, rank)
    tied = lanes.at_most(square, held) & lanes.above(lanes.load(which, rank), point)
    return int(lanes.above(held, square) | tied)


@kernel
def _search(
    tree: Tree,
    start: int,
    index: Array,
    squares: Array,
    packet: Array,
    best: Array,
    which: Array,
    stack: Array,
) -> None:
    points, width, count = tree.points, len(packet), len(best)
    for first in range(start, start + len(index), LANES):
        used = min(LANES, start + len(index) - first)
        for lane in range(LANES):
            for column in range(width):
                packet[column, lane] = points[first + min(lane, used - 1), column]
        for rank in range(count):
            lanes.store(best, rank, np.inf)
            lanes.store(which, rank, len(points))
        stack[0], top = len(tree.left) - 1, 1
        while top:
            top -= 1
            node = stack[top]
            square = lanes.zeros(packet)
            for column in range(width):
                own = lanes.load(packet, column)
                inside = lanes.larger(own, tree.lower[node, column])
                inside = lanes.smaller(inside, tree.upper[node, column])
                square = lanes.add_square(square, lanes.subtract(own, inside))
            open_lanes = _beats(best, which, count - 1, square, tree.start[node])
            open_lanes &= (1 << used) - 1
            if open_lanes == 0:
                continue
            left = tree.left[node]
            if left >= 0:
                left_first = first + used // 2 < tree.stop[left]
                stack[top] = node - 1 if left_first else left
                stack[top + 1] = left if left_first else node - 1
                top += 2
                continue
            for point in range(tree.start[node], tree.stop[node]):
                square = lanes.zeros(packet)
                for column in range(width):
                    step = lanes.subtract(lanes.load(packet, column), points[point, column])
                    square = lanes.add_square(square, step)
                itself = 1 << (point - first) if 0 <= point - first < used else 0
                _offer(best, which, square, point, open_lanes & ~itself)
        for lane in range(used):
            for rank in range(count):
                index[first - start + lane, rank] = which[rank, lane]
                squares[first - start + lane, rank] = best[rank, lane]
