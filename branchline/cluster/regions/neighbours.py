"""Exact nearest neighbours."""

from typing import Any, NamedTuple

import numpy as np

from branchline.cluster import lanes
from branchline.cluster.kdtree import Tree
from branchline.cluster.kernels import Array, inline, kernel, run_spans, spans
from branchline.cluster.lanes import LANES
from branchline.cluster.regions.packet import descend, gather, to_box, to_point


class Neighbours(NamedTuple):
    """A row lists one point's neighbours, nearest first, without the point itself."""

    indices: Array  # int32
    distance: Array  # float32


def nearest(tree: Tree, count: int, queries: Array | None = None) -> Neighbours:
    """Find `count` neighbours (fewer than there are points) of the `queries`, or of every point.

    The points must be distinct. They are numbered in the tree's order, which also settles ties.
    """
    size = len(tree.points)
    asked = np.arange(size, dtype=np.int32) if queries is None else queries.astype(np.int32)
    shape = len(asked), count
    found = Neighbours(np.empty(shape, np.int32), np.empty(shape, np.float32))

    def search(start: int, stop: int) -> None:
        _fill(tree, asked[start:stop], found.indices[start:stop], found.distance[start:stop])

    run_spans(search, spans(len(asked), 512))
    return found


def nearest_indices(tree: Tree, count: int) -> Array:
    """Every point's neighbours without their distances, which would double the memory."""
    indices = np.empty((len(tree.points), count), np.int32)

    def search(start: int, stop: int) -> None:
        own = indices[start:stop]
        _fill(tree, np.arange(start, stop, dtype=np.int32), own, np.empty(own.shape, np.float32))

    run_spans(search, spans(len(indices), 512))
    return indices


def _fill(tree: Tree, queries: Array, indices: Array, distance: Array) -> None:
    ranks = indices.shape[1] + 1  # rank 0 goes to the point itself
    _search(
        tree,
        queries,
        Neighbours(indices, distance),
        np.empty((tree.points.shape[1], LANES)),
        np.empty((ranks, LANES)),
        np.empty((ranks, LANES), np.int32),
        np.empty(tree.depth + 2, np.int32),
    )


@inline
def _beats(best: Array, which: Array, rank: int, square: Any, point: int) -> int:
    held = lanes.load(best, rank)
    tied = lanes.at_most(square, held) & lanes.above(lanes.load(which, rank), point)
    return int(lanes.above(held, square) | tied)


@inline
def _offer(best: Array, which: Array, square: Any, point: int) -> None:
    """Insert `point` into the sorted list of every lane in which it belongs."""
    rank = len(best) - 1
    moving = _beats(best, which, rank, square, point)
    while moving:
        ahead = max(rank - 1, 0)
        further = _beats(best, which, ahead, square, point) if rank else 0
        squares = lanes.where(moving, square, lanes.load(best, rank))
        points = lanes.where(moving, point, lanes.load(which, rank))
        lanes.store(best, rank, lanes.where(further, lanes.load(best, ahead), squares))
        lanes.store(which, rank, lanes.where(further, lanes.load(which, ahead), points))
        moving, rank = further, ahead


@kernel
def _search(
    tree: Tree,
    queries: Array,
    found: Neighbours,
    packet: Array,
    best: Array,
    which: Array,
    stack: Array,
) -> None:
    last = len(best) - 1
    for first in range(0, len(queries), LANES):
        members = queries[first : first + LANES]
        gather(tree, members, packet)
        for rank in range(len(best)):
            lanes.store(best, rank, np.inf)
            lanes.store(which, rank, len(tree.points))
        stack[0], top = len(tree.left) - 1, 1
        while top:
            top -= 1
            node = stack[top]
            if not _beats(best, which, last, to_box(tree, packet, node), tree.start[node]):
                continue
            if tree.left[node] >= 0:
                top = descend(tree, stack, top, node, members[len(members) // 2])
                continue
            for point in range(tree.start[node], tree.stop[node]):
                _offer(best, which, to_point(tree, packet, point), point)
        for lane in range(len(members)):
            for rank in range(last):
                found.indices[first + lane, rank] = which[rank + 1, lane]
                found.distance[first + lane, rank] = np.sqrt(best[rank + 1, lane])
