"""DBSCAN's three searches of a tree: find the cores, link them, and attach the border points."""

import numpy as np

from branchline.cluster.exact.labels import NO_LABEL
from branchline.cluster.exact.packets import (
    Packet,
    Space,
    compare,
    covering,
    descend,
    fill,
    touching,
)
from branchline.cluster.kernels import Array, inline, kernel
from branchline.cluster.lanes import (
    LANES,
    above,
    add,
    differs,
    first_lane,
    lane_count,
    load,
    store,
    where,
)
from branchline.cluster.unionfind import find, union

NO_CORES, MIXED = -1, -2  # a node's anchor, when it is not a core linked to all its other cores
_PATIENCE = 256  # points compared before a packet may hand its last few lanes on to another


@kernel
def weigh(
    space: Space,
    packet: Packet,
    queue: Array,
    weights: Array,
    node_weights: Array,
    enough: float,
    totals: Array,
    out: Array,
) -> None:
    """Add up the weight in range of each queued point, stopping once it is `enough`.

    The queue is overwritten.
    """
    size = len(queue)
    while size:
        waiting = 0
        for head in range(0, size, LANES):
            used = min(LANES, size - head)
            active = fill(space, packet, queue[head : min(head + LANES, size)])
            store(totals, 0, 0.0)
            top, compared = 1, 0
            while top and active:
                top -= 1
                node = packet.stack[top]
                start, stop = space.start[node], space.stop[node]
                home = packet.members[first_lane(active)]
                lanes = active if start <= home < stop else active & touching(space, packet, node)
                if not lanes:
                    continue
                total = load(totals, 0)
                if not lanes & ~covering(space, packet, node):
                    total = where(lanes, add(total, node_weights[node]), total)
                elif space.left[node] >= 0:
                    top = descend(space, packet, node, top, home)
                    continue
                else:
                    count = stop - start
                    for i in range(count):
                        packet.others[i] = start + i
                    if compare(space, packet, count, lanes):
                        for i in range(count):
                            total = where(packet.hits[i], add(total, weights[start + i]), total)
                    compared += count
                store(totals, 0, total)
                active &= above(enough, total)
                if compared > _PATIENCE and size > LANES and 4 * lane_count(active) <= used:
                    break
            for lane in range(used):
                out[packet.members[lane]] = totals[lane]
                if top and active >> lane & 1:
                    queue[waiting] = packet.members[lane]
                    waiting += 1
        size = waiting


@inline
def _anchor_of_children(parent: Array, first: int, second: int) -> int:
    if first == NO_CORES or second == MIXED:
        return second
    if second == NO_CORES or first == MIXED:
        return first
    return first if find(parent, first) == find(parent, second) else MIXED


@inline
def _join(parent: Array, roots: Array, other: int, lanes: int) -> None:
    """Unite the lanes' sets with another point's, and keep `roots` up to date."""
    root = find(parent, other)
    lanes &= differs(load(roots, 0), root)
    while lanes:
        own, known = roots[first_lane(lanes)], load(roots, 0)
        joined = ~(differs(known, own) & differs(known, root))
        root = union(parent, np.int64(own), root)
        store(roots, 0, where(joined, root, known))
        lanes &= ~joined


@kernel
def link(
    space: Space,
    packet: Packet,
    cores: Array,
    is_core: Array,
    parent: Array,
    anchors: Array,
    roots: Array,
) -> None:
    """Unite each of `cores` with the cores in range that come before it in the tree's order.

    Those are mostly linked among themselves already, so one hit settles whole subtrees: a
    node whose anchor is in a lane's set has nothing more to offer it.
    """
    for head in range(0, len(cores), LANES):
        queries = cores[head : head + LANES]
        active = fill(space, packet, queries)
        for lane in range(len(queries)):
            roots[lane] = find(parent, np.int64(queries[lane]))
        home, top = queries[len(queries) - 1], 1
        while top:
            top -= 1
            node = packet.stack[top]
            start, stop, left = space.start[node], space.stop[node], space.left[node]
            anchor = np.int64(anchors[node])
            if start >= home or anchor == NO_CORES:
                continue
            if anchor == MIXED and left >= 0:
                anchor = _anchor_of_children(parent, anchors[left], anchors[node - 1])
                if anchor != MIXED:
                    anchors[node] = anchor
            lanes = active
            if anchor >= 0:
                lanes &= differs(load(roots, 0), find(parent, anchor))
            if lanes and stop <= home:
                lanes &= touching(space, packet, node)
            if not lanes:
                continue
            if left >= 0:
                top = descend(space, packet, node, top, home)
                continue
            count, lowest, highest = 0, len(parent), -1
            for other in range(start, stop):
                if is_core[other]:
                    root = find(parent, other)
                    lowest, highest = min(lowest, root), max(highest, root)
                    packet.others[count] = other
                    count += lanes & differs(load(roots, 0), root) != 0
            if lowest == highest and anchor == MIXED:
                anchors[node] = lowest
            if compare(space, packet, count, lanes):
                for i in range(count):
                    if packet.hits[i]:
                        _join(parent, roots, packet.others[i], packet.hits[i])


@kernel
def attach(
    space: Space,
    packet: Packet,
    queries: Array,
    labels: Array,
    lowest: Array,
    best: Array,
    out: Array,
) -> None:
    """Find the lowest label among the cores in range of each query; `lowest` is each node's."""
    for head in range(0, len(queries), LANES):
        some = queries[head : head + LANES]
        active = fill(space, packet, some)
        store(best, 0, NO_LABEL)
        top = 1
        while top:
            top -= 1
            node = packet.stack[top]
            found = load(best, 0)
            lanes = active & above(found, lowest[node])
            if lanes:
                lanes &= touching(space, packet, node)
            if not lanes:
                continue
            if space.left[node] >= 0:
                top = descend(space, packet, node, top, packet.members[first_lane(lanes)])
                continue
            count = 0
            for other in range(space.start[node], space.stop[node]):
                packet.others[count] = other
                count += lanes & above(found, labels[other]) != 0
            if compare(space, packet, count, lanes):
                for i in range(count):
                    label = labels[packet.others[i]]
                    found = where(packet.hits[i] & above(found, label), label, found)
                store(best, 0, found)
        for lane in range(len(some)):
            out[head + lane] = best[lane]


@kernel
def sum_by_node(start: Array, stop: Array, left: Array, values: Array, out: Array) -> None:
    """The sum of the values of each node's points."""
    for node in range(len(left)):
        if left[node] >= 0:
            out[node] = out[left[node]] + out[node - 1]
        else:
            out[node] = 0.0
            for i in range(start[node], stop[node]):
                out[node] += values[i]


@kernel
def lowest_by_node(start: Array, stop: Array, left: Array, values: Array, out: Array) -> None:
    """The lowest value among each node's points."""
    for node in range(len(left)):
        if left[node] >= 0:
            out[node] = min(out[left[node]], out[node - 1])
        else:
            lowest = values[start[node]]
            for i in range(start[node], stop[node]):
                lowest = min(lowest, values[np.uint32(i)])
            out[node] = lowest
