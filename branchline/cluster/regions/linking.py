"""DBSCAN in which every point has a radius of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from branchline.cluster import lanes
from branchline.cluster.kdtree import Tree
from branchline.cluster.kernels import Array, inline, kernel, run_spans, spans
from branchline.cluster.lanes import LANES
from branchline.cluster.regions.hashing import grouped_tree
from branchline.cluster.regions.packet import descend, gather, to_box, to_point
from branchline.cluster.unionfind import find, flatten, union

_COUNT, _LINK, _ATTACH = range(3)


class _State(NamedTuple):
    """Indexed by the caller's numbering. Radii are squared; a negative one reaches nothing."""

    seeks: Array  # how far this point looks
    offers: Array  # from how far it can be found
    copies: Array
    missing: Array  # neighbours still needed to be a core
    parent: Array
    host: Array  # the nearest core that covers this point
    buckets: Array  # (points, tables)


class _Nodes(NamedTuple):
    most: Array  # the largest and smallest offer among a node's points that make one
    least: Array
    delegate: Array  # one such point, if all of them are in each other's reach; else -1


def dbscan_with_radii(
    tree: Tree, copies: Array, radii: Array, min_samples: int, buckets: Array | None = None
) -> Array:
    """Label the tree's points with a point of their cluster, or -1.

    A core has `min_samples` rows within its radius; a point whose radius is negative is none.
    Cores join when each is within the other's radius. Any other point goes to the nearest core
    that covers it. With `buckets`, only points that share one in some column are neighbours.
    """
    size = len(radii)
    squares = np.where(radii < 0, -1.0, np.square(radii))
    state = _State(
        seeks=squares.copy(),
        offers=np.full(size, np.inf),
        copies=copies.astype(np.int64),
        missing=np.full(size, min_samples, np.int64),
        parent=np.arange(size, dtype=np.int32),
        host=np.full(size, -1, np.int32),
        buckets=np.zeros((size, 0), np.int32) if buckets is None else buckets.astype(np.int32),
    )

    def trees() -> Iterator[Tree]:
        if buckets is None:
            yield tree._replace(order=np.arange(size, dtype=np.int32))
        for column in state.buckets.T:
            yield grouped_tree(tree.points, column)

    for table, index in enumerate(trees()):
        _run(_COUNT, index, table, state)
    is_core = state.missing <= 0
    state.offers[:] = np.where(is_core, squares, -1.0)
    state.seeks[:] = state.offers
    for table, index in enumerate(trees()):
        _run(_LINK, index, table, state)
    state.seeks[:] = np.where(is_core, -1.0, np.inf)
    for table, index in enumerate(trees()):
        _run(_ATTACH, index, table, state)
    flatten(state.parent)
    state.host[is_core] = np.flatnonzero(is_core)
    return np.where(state.host < 0, -1, state.parent[state.host])


def _run(task: int, tree: Tree, table: int, state: _State) -> None:
    count = len(tree.left)
    nodes = _Nodes(np.empty(count), np.empty(count), np.empty(count, np.int32))
    _summarise(task, tree, state, nodes)
    queries = np.flatnonzero(state.seeks[tree.order] >= 0)

    def search(start: int, stop: int) -> None:
        packet, limits = np.empty((tree.points.shape[1], LANES)), np.empty((2, LANES))
        stack = np.empty(tree.depth + 2, np.int32)
        _search(task, tree, table, state, nodes, queries[start:stop], packet, limits, stack)

    run_spans(search, spans(len(queries), 512))


@kernel
def _summarise(task: int, tree: Tree, state: _State, nodes: _Nodes) -> None:
    """Fill in `nodes`. When linking, also join the cores of each node that has a delegate."""
    for node in range(len(tree.left)):
        left, most, least = tree.left[node], -1.0, np.inf
        if left >= 0:
            most = max(nodes.most[left], nodes.most[node - 1])
            least = min(nodes.least[left], nodes.least[node - 1])
        else:
            for point in tree.order[tree.start[node] : tree.stop[node]]:
                if state.offers[point] >= 0:
                    most, least = max(most, state.offers[point]), min(least, state.offers[point])
        diagonal, delegate = 0.0, -1
        for column in range(tree.points.shape[1]):
            diagonal += (tree.upper[node, column] - tree.lower[node, column]) ** 2
        if task == _LINK and diagonal <= least:
            if left >= 0:
                delegate = _join(state.parent, nodes.delegate[left], nodes.delegate[node - 1])
            else:
                for point in tree.order[tree.start[node] : tree.stop[node]]:
                    if state.offers[point] >= 0:
                        delegate = _join(state.parent, delegate, point)
        nodes.most[node], nodes.least[node], nodes.delegate[node] = most, least, delegate


@inline
def _join(parent: Array, first: int, second: int) -> int:
    return max(first, second) if min(first, second) < 0 else union(parent, first, second)


@inline
def _meet(task: int, table: int, state: _State, own: int, other: int, square: float) -> None:
    if task == _LINK:
        union(state.parent, own, other)
    elif task == _ATTACH:
        if square < state.seeks[own] or other < state.host[own]:
            state.seeks[own], state.host[own] = square, other
    else:
        for earlier in range(table):
            if state.buckets[own, earlier] == state.buckets[other, earlier]:
                return  # counted there
        state.missing[own] -= state.copies[other]
        if state.missing[own] <= 0:
            state.seeks[own] = -1.0


@kernel
def _search(
    task: int,
    tree: Tree,
    table: int,
    state: _State,
    nodes: _Nodes,
    queries: Array,
    packet: Array,
    limits: Array,  # row 0: how far each lane looks; row 1: its distance to the point in hand
    stack: Array,
) -> None:
    for first in range(0, len(queries), LANES):
        members = queries[first : first + LANES]
        gather(tree, members, packet)
        lanes.store(limits, 0, -1.0)
        for lane in range(len(members)):
            limits[0, lane] = state.seeks[tree.order[members[lane]]]
        stack[0], top = len(tree.left) - 1, 1
        while top:
            top -= 1
            node = stack[top]
            limit = lanes.smaller(lanes.load(limits, 0), nodes.most[node])
            near = lanes.at_most(to_box(tree, packet, node), limit)
            if near and nodes.delegate[node] >= 0:
                root = find(state.parent, nodes.delegate[node])
                while near and root == find(
                    state.parent, tree.order[members[lanes.first_lane(near)]]
                ):
                    near &= near - 1
            if not near:
                continue
            if tree.left[node] >= 0:
                top = descend(tree, stack, top, node, members[len(members) // 2])
                continue
            for point in range(tree.start[node], tree.stop[node]):
                other = tree.order[point]
                square = to_point(tree, packet, point)
                limit = lanes.smaller(lanes.load(limits, 0), state.offers[other])
                hits = lanes.at_most(square, limit)
                lanes.store(limits, 1, square)
                while hits:
                    lane = lanes.first_lane(hits)
                    own = tree.order[members[lane]]
                    _meet(task, table, state, own, other, limits[1, lane])
                    limits[0, lane] = state.seeks[own]
                    hits &= hits - 1
