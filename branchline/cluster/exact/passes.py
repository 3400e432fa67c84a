"""DBSCAN's three searches of a tree: find the cores, link them, and attach the border points."""

from typing import NamedTuple

import numpy as np

from branchline.cluster.atomics import take_ticket
from branchline.cluster.exact.labels import ALONE, CORE, NEAR, NO_LABEL, OPEN
from branchline.cluster.exact.packets import (
    Packet,
    Space,
    compare,
    covering,
    descend,
    fill,
    touching,
)
from branchline.cluster.kernels import Array, inline, int64, kernel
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
    zeros,
)
from branchline.cluster.unionfind import find, union

EMPTY, MIXED = -1, -2  # a node's anchor, when it is not one point of a set that holds all of them
_PATIENCE = 256  # points compared before a packet may hand its last few lanes on to another


class Weights(NamedTuple):
    points: Array  # in the tree's order; empty means 1 each
    nodes: Array
    needed: float
    enough: float  # a search may stop at this sum


class Lists(NamedTuple):
    """The first neighbours found of points that may not be cores. A full list makes a core."""

    counts: Array
    rows: Array  # (n, min_samples - 1), or no columns when the cores are known


@kernel
def settle_cliques(
    space: Space, weights: Weights, kinds: Array, parent: Array, anchors: Array
) -> None:
    """A heavy node whose diagonal is within eps is one set of cores, with no search."""
    settled = len(parent)  # from the root down, nodes come in falling order of position
    for node in range(len(space.left) - 1, -1, -1):
        start = space.start[node]
        if start >= settled:
            anchors[node] = settled
        elif weights.nodes[node] >= weights.enough:
            diagonal = 0.0
            for column in range(space.lower.shape[1]):
                side = np.float64(space.upper[node, column]) - space.lower[node, column]
                diagonal += side * side
            if diagonal <= space.inner:
                settled = anchors[node] = start
                for i in range(start, space.stop[node]):
                    kinds[np.uint64(i)], parent[np.uint64(i)] = CORE, start


@kernel
def weigh(
    space: Space, packet: Packet, queue: Array, weights: Weights, limit: int, kinds: Array
) -> None:
    """Find each queued point's kind, or leave it `OPEN` after comparing `limit` points with it.

    The queue is overwritten.
    """
    size = len(queue)
    while size:
        waiting = 0
        for head in range(0, size, LANES):
            used = min(LANES, size - head)
            active = fill(space, packet, queue[head : head + used])
            total = zeros(packet.totals)
            top, compared, once, twice = 1, 0, 0, 0
            while top and active and compared < limit:
                top -= 1
                node = packet.stack[top]
                start, stop = int64(space.start[node]), int64(space.stop[node])
                home = packet.members[first_lane(active)]
                lanes = active if start <= home < stop else active & touching(space, packet, node)
                if not lanes:
                    continue
                if stop - start > 1 and not lanes & ~covering(space, packet, node):
                    total = where(lanes, add(total, weights.nodes[node]), total)
                    twice |= lanes
                elif space.left[node] >= 0:
                    top = descend(space, packet, node, top, home)
                    continue
                else:
                    count = stop - start
                    for i in range(count):
                        packet.others[i] = start + i
                    if compare(space, packet, count, lanes):
                        for i in range(count):
                            weight = weights.points[start + i] if len(weights.points) else 1.0
                            total = where(packet.hits[i], add(total, weight), total)
                            twice |= once & packet.hits[i]
                            once |= packet.hits[i]
                    compared += count
                active &= above(weights.enough, total)
                if compared > _PATIENCE and size > LANES and 4 * lane_count(active) <= used:
                    break
            light, unfinished = above(weights.needed, total), active if top else 0
            for lane in range(used):
                kind = NEAR if twice >> lane & 1 else ALONE
                kind = kind if light >> lane & 1 else CORE
                kinds[packet.members[lane]] = OPEN if unfinished >> lane & 1 else kind
                if compared < limit and unfinished >> lane & 1:
                    queue[waiting] = packet.members[lane]
                    waiting += 1
        size = waiting


@inline
def _anchor_of_children(parent: Array, first: int, second: int) -> int:
    if first == EMPTY or second == MIXED:
        return second
    if second == EMPTY or first == MIXED:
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
        root = union(parent, int64(own), root)
        store(roots, 0, where(joined, root, known))
        lanes &= ~joined


@inline
def _is_listed(lists: Lists, point: int, neighbour: int) -> bool:
    """Note a neighbour, unless the point is a core already."""
    if lists.counts[point] >= lists.rows.shape[1]:
        return False
    slot = take_ticket(lists.counts, point)
    if slot >= lists.rows.shape[1]:
        return False
    lists.rows[point, slot] = neighbour
    return True


@inline
def _note(lists: Lists, members: Array, other: int, lanes: int) -> int:
    """Note each pair of neighbours once; return the lanes where both are cores already."""
    cores = 0
    lanes &= above(load(members, 0), other)
    while lanes:
        lane = first_lane(lanes)
        lanes &= lanes - 1
        own = int64(members[lane])
        if not _is_listed(lists, own, other) | _is_listed(lists, other, own):
            cores |= 1 << lane
    return cores


@kernel
def link(
    space: Space,
    packet: Packet,
    points: Array,
    takes_part: Array,
    parent: Array,
    anchors: Array,
    lists: Lists,
) -> None:
    """Unite each of `points` with its neighbours that come before it in the tree's order.

    Those are mostly linked among themselves already, so one hit settles whole subtrees: a
    node whose anchor is in a lane's set has nothing more to offer it. Where either of a pair
    may not be a core, the pair goes into `lists` instead.
    """
    roots = packet.marks
    for head in range(0, len(points), LANES):
        queries = points[head : head + LANES]
        active = fill(space, packet, queries)
        for lane in range(len(queries)):
            roots[lane] = find(parent, int64(queries[lane]))
        home, top = queries[len(queries) - 1], 1
        while top:
            top -= 1
            node = packet.stack[top]
            start, stop, left = space.start[node], space.stop[node], space.left[node]
            anchor = int64(anchors[node])
            if start >= home or anchor == EMPTY:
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
                if takes_part[other]:
                    root = find(parent, other)
                    lowest, highest = min(lowest, root), max(highest, root)
                    packet.others[count] = other
                    count += lanes & differs(load(roots, 0), root) != 0
            if lowest == highest and anchor == MIXED:
                anchors[node] = lowest
            if compare(space, packet, count, lanes):
                for i in range(count):
                    other, hits = packet.others[i], packet.hits[i]
                    if hits and lists.rows.shape[1]:
                        hits = _note(lists, packet.members, other, hits)
                    if hits:
                        _join(parent, roots, other, hits)


@kernel
def link_listed(points: Array, lists: Lists, is_core: Array, parent: Array) -> None:
    """Unite cores with the cores that they met before they were known to be cores."""
    for point in points:
        if is_core[point]:
            for slot in range(lists.rows.shape[1]):
                if is_core[lists.rows[point, slot]]:
                    union(parent, int64(point), int64(lists.rows[point, slot]))


@kernel
def attach_listed(points: Array, lists: Lists, labels: Array, out: Array) -> None:
    """Find the lowest label on the list of each point."""
    for i in range(len(points)):
        out[i] = NO_LABEL
        for slot in range(lists.counts[points[i]]):
            out[i] = min(out[i], labels[lists.rows[points[i], slot]])


@kernel
def attach(
    space: Space,
    packet: Packet,
    queries: Array,
    labels: Array,
    lowest: Array,
    out: Array,
) -> None:
    """Find the lowest label among the cores in range of each query; `lowest` is each node's."""
    best = packet.marks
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
    """The sum of the values of each node's points. No values means 1 each."""
    for node in range(len(left)):
        if len(values) == 0:
            out[node] = stop[node] - start[node]
        elif left[node] >= 0:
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
