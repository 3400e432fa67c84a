"""Distances from a packet of `LANES` points of a k-d tree, one in each SIMD lane."""

from typing import Any

from branchline.cluster import lanes
from branchline.cluster.kdtree import Tree
from branchline.cluster.kernels import Array, inline
from branchline.cluster.lanes import LANES


@inline
def gather(tree: Tree, members: Array, packet: Array) -> int:
    """Copy up to `LANES` points into a (columns, LANES) array; return the mask of lanes in use."""
    for lane in range(LANES):
        point = members[min(lane, len(members) - 1)]
        for column in range(len(packet)):
            packet[column, lane] = tree.points[point, column]
    return (1 << len(members)) - 1


@inline
def to_box(tree: Tree, packet: Array, node: int) -> Any:
    """Squared distances to a node's box."""
    square = lanes.zeros(packet)
    for column in range(len(packet)):
        own = lanes.load(packet, column)
        inside = lanes.larger(own, tree.lower[node, column])
        inside = lanes.smaller(inside, tree.upper[node, column])
        square = lanes.add_square(square, lanes.subtract(own, inside))
    return square


@inline
def to_point(tree: Tree, packet: Array, point: int) -> Any:
    """Squared distances to one point."""
    square = lanes.zeros(packet)
    for column in range(len(packet)):
        step = lanes.subtract(lanes.load(packet, column), tree.points[point, column])
        square = lanes.add_square(square, step)
    return square


@inline
def descend(tree: Tree, stack: Array, top: int, node: int, home: int) -> int:
    """Stack a node's children, so that the one on the side of point `home` comes off first."""
    left = tree.left[node]
    left_first = home < tree.stop[left]
    stack[top] = node - 1 if left_first else left
    stack[top + 1] = left if left_first else node - 1
    return top + 2
