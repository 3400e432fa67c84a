"""Exact DBSCAN in any number of dimensions, on a tree of grid cells."""

from collections.abc import Callable

import numpy as np

from branchline.cluster import kdtree
from branchline.cluster.exact import passes
from branchline.cluster.exact.labels import NO_LABEL, in_input_order, number_clusters
from branchline.cluster.exact.packets import Packet, Space, new_packet
from branchline.cluster.kernels import Array, run_spans, spans
from branchline.cluster.lanes import LANES

_LEAF_SIZE = 24


def cluster_by_tree(
    points: Array, eps: float, needed: float, weights: Array | None
) -> tuple[Array, Array]:
    """Labels and core flags, where a core has a weight of `needed` in range."""
    space, depth = _index(points, eps)
    count, order = len(points), space.order

    def search(queries: Array, work: Callable[[Packet, slice], None]) -> None:
        def run(start: int, stop: int) -> None:
            work(new_packet(space, depth, _LEAF_SIZE), slice(start, stop))

        run_spans(run, spans(len(queries), 512, most=32))

    def lowest_by_node(values: Array) -> Array:
        out = np.empty_like(space.left)
        passes.lowest_by_node(space.start, space.stop, space.left, values, out)
        return out

    # 1. Cores. A negative weight may undo any sum, so then no search can stop early.
    if weights is None:
        weights, before, enough = np.ones(count), np.arange(count + 1.0), needed
    else:
        weights = weights[order]
        before = np.concatenate(([0.0], np.cumsum(weights)))
        enough = needed if weights.min() >= 0 else np.inf
    queue, totals = np.arange(count, dtype=np.int32), np.empty(count)
    search(
        queue,
        lambda packet, part: passes.weigh(
            space, packet, queue[part], weights, before, enough, np.empty(LANES), totals
        ),
    )
    is_core = totals >= needed

    # 2. Clusters.
    parent = np.arange(count, dtype=np.int32)
    cores, others = parent[is_core], parent[~is_core]
    first_row = np.where(is_core, order, np.int32(NO_LABEL))
    anchors = np.where(lowest_by_node(first_row) == NO_LABEL, passes.NO_CORES, passes.MIXED)
    search(
        cores,
        lambda packet, part: passes.link(
            space, packet, cores[part], is_core, parent, anchors, np.zeros(LANES, np.int32)
        ),
    )
    labels = number_clusters(parent, first_row)

    # 3. Borders. With positive weights, a point that found only its own has no neighbour.
    if weights.min() > 1e-9 * needed:
        others = others[totals[others] > weights[others]]
    lowest, found = lowest_by_node(labels), np.empty_like(others)
    search(
        others,
        lambda packet, part: passes.attach(
            space, packet, others[part], labels, lowest, np.empty(LANES, np.int32), found[part]
        ),
    )
    labels[others] = found
    return in_input_order(order, labels, is_core)


def _index(points: Array, eps: float) -> tuple[Space, int]:
    tree = kdtree.build(points, _LEAF_SIZE)
    limit = eps * eps
    nodes = tree.start, tree.stop, tree.left, tree.lower, tree.upper
    return Space(tree.points, *nodes, limit, limit, points, tree.order, limit), tree.depth
