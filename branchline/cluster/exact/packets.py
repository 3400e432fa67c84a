"""Searching a tree for a packet of `LANES` nearby points at once, one in each SIMD lane.

A set of lanes is a bit mask. Two points are neighbours when their squared differences, added
in float64 from the first column to the last, come to at most eps². Rounding is monotonic, so
the same sum taken to a box is a true bound and needs no margin.
"""

from typing import Any, NamedTuple

import numpy as np

from branchline.cluster.kernels import Array, inline, int64
from branchline.cluster.lanes import (
    LANES,
    add_square,
    at_most,
    first_lane,
    larger,
    load,
    smaller,
    subtract,
    zeros,
)

_STRIDE = 16  # columns between checks on whether any lane is still in range


class Space(NamedTuple):
    """A `kdtree.Tree` with a radius. Its points may be a float32 stand-in for the real ones."""

    points: Array
    start: Array
    stop: Array
    left: Array
    lower: Array  # boxes may cover just the leading columns
    upper: Array
    depth: int
    leaf_size: int
    inner: float  # in `points`, a squared distance up to this is surely in range,
    outer: float  # and one above this is surely not
    source: Array  # between the two, these rows decide,
    order: Array  # found through this,
    eps_squared: float  # against this


class Packet(NamedTuple):
    """One thread's working space."""

    columns: Array  # (d, LANES): the points' coordinates
    members: Array  # per lane: its point's position in the tree's order
    totals: Array  # per lane: the weight found so far
    marks: Array  # per lane: its set's root, or its best label
    stack: Array  # nodes still to visit
    others: Array  # points to compare with
    hits: Array  # for each of those, the lanes in range


def new_packet(space: Space) -> Packet:
    width, dtype = space.points.shape[1], space.points.dtype
    layout: list[tuple[Any, int]] = [
        (dtype, width * LANES),
        (np.int32, LANES),
        (np.float64, LANES),
        (np.int32, LANES),
    ]
    layout += [(np.int64, space.depth + 1), *2 * [(np.int64, space.leaf_size + 3)]]
    # One block, on cache lines of its own: no load straddles two, and no thread shares one.
    block = np.zeros(8 * sum(length for _, length in layout) + 128, np.uint8)
    offset, arrays = -block.ctypes.data % 64, []
    for kind, length in layout:
        arrays.append(np.frombuffer(block, kind, length, offset))
        offset += arrays[-1].nbytes
    return Packet(arrays[0].reshape(width, LANES), *arrays[1:])


@inline
def fill(space: Space, packet: Packet, queries: Array) -> int:
    """Load up to `LANES` points, put the root on the stack, and return the lanes in use."""
    for lane in range(len(queries)):
        packet.members[lane] = queries[lane]
        for column in range(space.points.shape[1]):
            packet.columns[column, lane] = space.points[np.uint32(queries[lane]), column]
    packet.stack[0] = len(space.left) - 1
    return (1 << len(queries)) - 1


@inline
def descend(space: Space, packet: Packet, node: int, top: int, home: int) -> int:
    """Stack a node's children, with the one nearer to position `home` on top."""
    left, right = space.left[node], node - 1
    left_first = home < space.start[right]
    packet.stack[top] = right if left_first else left
    packet.stack[top + 1] = left if left_first else right
    return top + 2


@inline
def touching(space: Space, packet: Packet, node: int) -> int:
    """The lanes that may have a neighbour in the node."""
    total = zeros(packet.columns)
    for column in range(space.lower.shape[1]):
        own = load(packet.columns, column)
        below = subtract(space.lower[np.uint32(node), column], own)
        beyond = subtract(own, space.upper[np.uint32(node), column])
        total = add_square(total, larger(larger(below, beyond), 0))
    lanes: int = at_most(total, space.outer)
    return lanes


@inline
def covering(space: Space, packet: Packet, node: int) -> int:
    """The lanes that surely have all of the node in range."""
    if space.lower.shape[1] < space.points.shape[1]:
        return 0
    total = zeros(packet.columns)
    for column in range(space.lower.shape[1]):
        own = load(packet.columns, column)
        to_lower = subtract(own, space.lower[np.uint32(node), column])
        to_upper = subtract(space.upper[np.uint32(node), column], own)
        total = add_square(total, larger(to_lower, to_upper))
    lanes: int = at_most(total, space.inner)
    return lanes


@inline
def _settle(space: Space, packet: Packet, other: int, lanes: int) -> int:
    """Those of `lanes` that are in range of a point, going by the real coordinates."""
    found, row = 0, space.order[other]
    while lanes:
        lane = first_lane(lanes)
        lanes &= lanes - 1
        own, total = space.order[packet.members[lane]], 0.0
        for column in range(space.source.shape[1]):
            gap = space.source[own, column] - space.source[row, column]
            total += gap * gap
        if total <= space.eps_squared:
            found |= 1 << lane
    return found


@inline
def _hits(space: Space, packet: Packet, other: int, lanes: int, squares: Any) -> int:
    """Those of `lanes` that are in range of a point, given their squared distances to it."""
    sure: int = lanes & at_most(squares, space.inner)
    if space.points.itemsize == 4:
        unsure = lanes & at_most(squares, space.outer) & ~sure
        if unsure:
            sure |= _settle(space, packet, other, unsure)
    return sure


@inline
def compare(space: Space, packet: Packet, count: int, lanes: int) -> int:
    """Fill `hits` for the first `count` of `others`; return 0 only if there is none.

    Four points at a time keep the arithmetic units busy.
    """
    points, others, hits, found = space.points, packet.others, packet.hits, 0
    width = points.shape[1]
    for group in range((count + 3) // 4):
        i = 4 * group
        last = count - 1
        p, q = np.uint32(others[i]), np.uint32(others[min(i + 1, last)])
        r, s = np.uint32(others[min(i + 2, last)]), np.uint32(others[min(i + 3, last)])
        a = b = c = d = zeros(points)
        done, near = 0, lanes
        while near and done < width:
            for signed in range(done, min(done + _STRIDE, width)):
                column = np.uint64(signed)
                own = load(packet.columns, signed)
                a = add_square(a, subtract(own, points[p, column]))
                b = add_square(b, subtract(own, points[q, column]))
                c = add_square(c, subtract(own, points[r, column]))
                d = add_square(d, subtract(own, points[s, column]))
            done += _STRIDE
            near &= at_most(smaller(smaller(a, b), smaller(c, d)), space.outer)
        found |= near
        hits[i] = _hits(space, packet, int64(p), near, a)
        hits[i + 1] = _hits(space, packet, int64(q), near, b)
        hits[i + 2] = _hits(space, packet, int64(r), near, c)
        hits[i + 3] = _hits(space, packet, int64(s), near, d)
    return found
