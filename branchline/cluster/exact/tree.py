"""Exact DBSCAN in any number of dimensions, on a tree of grid cells."""

import math
from collections.abc import Callable

import numpy as np

from branchline.cluster.exact import passes
from branchline.cluster.exact.labels import (
    CORE,
    NEAR,
    NO_LABEL,
    OPEN,
    in_input_order,
    number_clusters,
)
from branchline.cluster.exact.packets import Packet, Space, new_packet
from branchline.cluster.exact.space import build_space
from branchline.cluster.kernels import Array, run_spans, spans

_NO_LIMIT = 2**62
_LISTED_SHARE = 0.3  # of points that a short search leaves open, above which lists pay
_LISTED_PER_COLUMN = 4  # so that lists take at most twice the memory of the points


def cluster_by_tree(
    points: Array, eps: float, needed: float, weights: Array | None
) -> tuple[Array, Array]:
    """Labels and core flags, where a core has a weight of `needed` in range."""
    count, width = points.shape
    space = build_space(points, eps)
    weighed = _weights_of(space, weights, needed)
    kinds, parent = np.full(count, OPEN, np.int8), np.arange(count, dtype=np.int32)
    anchors = np.full(len(space.left), passes.MIXED, np.int32)
    if space.lower.shape[1] == width:
        passes.settle_cliques(space, weighed, kinds, parent, anchors)

    neighbours = math.ceil(needed) - 1
    if weights is None and 0 < neighbours <= _LISTED_PER_COLUMN * width:
        _find_kinds(space, weighed, kinds, limit=64 + 4 * neighbours)
        if np.count_nonzero(kinds != CORE) > _LISTED_SHARE * count:
            return _finish_by_lists(space, kinds, parent, anchors, neighbours)
    _find_kinds(space, weighed, kinds, _NO_LIMIT)
    return _finish_by_searches(space, kinds, parent, anchors)


def _finish_by_searches(
    space: Space, kinds: Array, parent: Array, anchors: Array
) -> tuple[Array, Array]:
    """With every core known: link the cores, then search around each border point."""
    is_core = kinds == CORE
    first_row = _core_rows(space, is_core)
    anchors[_lowest_by_node(space, first_row) == NO_LABEL] = passes.EMPTY
    no_lists = passes.Lists(np.empty(0, np.int32), np.empty((0, 0), np.int32))
    _link(space, is_core, parent, anchors, no_lists)
    labels = number_clusters(parent, first_row)

    border = np.flatnonzero(kinds == NEAR)
    if len(border):
        lowest, found = _lowest_by_node(space, labels), np.empty(len(border), np.int32)

        def attach(packet: Packet, part: slice) -> None:
            passes.attach(space, packet, border[part], labels, lowest, found[part])

        _search(space, len(border), attach)
        labels[border] = found
    return in_input_order(space.order, labels, is_core)


def _finish_by_lists(
    space: Space, kinds: Array, parent: Array, anchors: Array, neighbours: int
) -> tuple[Array, Array]:
    """Where neighbours are scarce: one search does it all, and measures no pair twice."""
    count, unknown = len(kinds), np.flatnonzero(kinds != CORE)
    lists = passes.Lists(
        np.full(count, neighbours, np.int32), np.empty((count, neighbours), np.int32)
    )
    lists.counts[unknown] = 0
    _link(space, np.ones(count, np.bool_), parent, anchors, lists)
    is_core = lists.counts >= neighbours
    run_spans(
        lambda start, stop: passes.link_listed(unknown[start:stop], lists, is_core, parent),
        spans(len(unknown), 16_384),
    )
    labels = number_clusters(parent, _core_rows(space, is_core))
    others = np.flatnonzero(~is_core)
    found = np.empty(len(others), np.int32)
    passes.attach_listed(others, lists, labels, found)
    labels[others] = found
    return in_input_order(space.order, labels, is_core)


def _weights_of(space: Space, weights: Array | None, needed: float) -> passes.Weights:
    weights = np.empty(0) if weights is None else weights[space.order]
    sums = np.empty(len(space.left))
    passes.sum_by_node(space.start, space.stop, space.left, weights, sums)
    # A negative weight may undo any sum, so then no search can stop early.
    return passes.Weights(weights, sums, needed, needed if weights.min(initial=0) >= 0 else np.inf)


def _find_kinds(space: Space, weights: passes.Weights, kinds: Array, limit: int) -> None:
    queue = np.flatnonzero(kinds == OPEN)

    def weigh(packet: Packet, part: slice) -> None:
        passes.weigh(space, packet, queue[part], weights, limit, kinds)

    _search(space, len(queue), weigh)


def _link(
    space: Space, takes_part: Array, parent: Array, anchors: Array, lists: passes.Lists
) -> None:
    points = np.flatnonzero(takes_part)

    def link(packet: Packet, part: slice) -> None:
        passes.link(space, packet, points[part], takes_part, parent, anchors, lists)

    _search(space, len(points), link)


def _search(space: Space, count: int, work: Callable[[Packet, slice], None]) -> None:
    """Share `count` queries among the threads. Wider ones are more work, so go in smaller lots."""
    if count:
        parts = spans(count, max(128, 16_384 // space.points.shape[1]), most=32)
        run_spans(lambda start, stop: work(new_packet(space), slice(start, stop)), parts)


def _core_rows(space: Space, is_core: Array) -> Array:
    return np.where(is_core, space.order, np.int32(NO_LABEL))


def _lowest_by_node(space: Space, values: Array) -> Array:
    out = np.empty_like(space.left)
    passes.lowest_by_node(space.start, space.stop, space.left, values, out)
    return out
