"""Exact DBSCAN in any number of dimensions, on a tree of grid cells."""

from collections.abc import Callable

import numpy as np

from branchline.cluster.exact import passes
from branchline.cluster.exact.labels import NO_LABEL, in_input_order, number_clusters
from branchline.cluster.exact.packets import Packet, new_packet
from branchline.cluster.exact.space import LEAF_SIZE, build_space
from branchline.cluster.kernels import Array, run_spans, spans
from branchline.cluster.lanes import LANES


def cluster_by_tree(
    points: Array, eps: float, needed: float, weights: Array | None
) -> tuple[Array, Array]:
    """Labels and core flags, where a core has a weight of `needed` in range."""
    space, depth = build_space(points, eps)
    count, order = len(points), space.order

    def search(queries: Array, work: Callable[[Packet, slice], None]) -> None:
        def run(start: int, stop: int) -> None:
            work(new_packet(space, depth, LEAF_SIZE), slice(start, stop))

        run_spans(run, spans(len(queries), 512, most=32))

    def lowest_by_node(values: Array) -> Array:
        out = np.empty_like(space.left)
        passes.lowest_by_node(space.start, space.stop, space.left, values, out)
        return out

    # 1. Cores. A negative weight may undo any sum, so then no search can stop early.
    if weights is None:
        weights, lightest = np.ones(count), 1.0
        node_weights = (space.stop - space.start).astype(np.float64)
    else:
        weights, lightest, node_weights = weights[order], weights.min(), np.empty(len(space.left))
        passes.sum_by_node(space.start, space.stop, space.left, weights, node_weights)
    enough = needed if lightest >= 0 else np.inf
    queue, totals = np.arange(count, dtype=np.int32), np.empty(count)
    search(
        queue,
        lambda packet, part: passes.weigh(
            space, packet, queue[part], weights, node_weights, enough, np.empty(LANES), totals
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
    if lightest > 1e-9 * needed:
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
