"""Cut the neighbour graph into basins: the points that climb to the same peak of density.

Density is handled as *level*: the logarithm of the spacing between points, so lower is denser.
"""

import math
from typing import NamedTuple

import numpy as np

from branchline.cluster.kernels import Array, inline, kernel, run_spans, spans

# So that it crosses no gap, a point climbs only to one of its nearest few neighbours, and beyond
# the second only within a few of that neighbour's strides.
_STEPS = 4
_STRIDES = 2.2
_RANDOM_ROUGHNESS = 0.12  # that of points scattered at random on a plane
_TIE = 1 + 1e-6
_CLOSEST = 1e-30


class Graph(NamedTuple):
    """Distances are worked out again when needed: keeping them would double the memory."""

    points: Array
    indices: Array  # a row lists one point's neighbours, nearest first


class Terrain(NamedTuple):
    """What its neighbours say about each point."""

    level: Array  # log of the mean distance to the neighbours, less for repeated rows
    near_level: Array  # the same for the nearer half: noisier, but sharper at a cluster's edge
    smooth: Array  # `level`, averaged over mutual neighbours
    roughness: Array  # root mean square difference in level from those neighbours
    rise: Array  # how far the point's level is above that of all its neighbours, on average
    flatness: Array  # 1 / the local dimension, from how distances grow with rank
    spacing: Array  # the mean distance itself
    stride: Array  # the distance to the second neighbour: one step, along a curve
    unevenness: Array  # how much the stride differs from the nearest points', from 0 to 1
    reach: Array  # the distance to the last neighbour
    mutual: Array  # bit j: neighbour j has this point as a neighbour too


def core_weight(smooth: Array) -> Array:
    """Averaging with these weights describes a region's core, whatever its fringe is like."""
    weight: Array = np.exp(-2 * smooth, dtype=np.float64)
    return weight


class Members(NamedTuple):
    """Basin i holds points[order[ends[i] : ends[i + 1]]]."""

    points: Array
    order: Array
    ends: Array


class Borders(NamedTuple):
    """One entry for each pair of regions that the graph joins."""

    first: Array
    second: Array
    saddle: Array  # the lowest level at which the border can be crossed
    jump: Array  # the shortest link across it, in strides
    flow: Array  # mutual links across it, each divided by the spacing there
    weight: Array  # sums over those links, as in `core_weight`
    weighted_level: Array


def survey(graph: Graph, copies: Array) -> Terrain:
    """Measure the density around every point. There must be at least two neighbours."""
    size, count = graph.indices.shape
    terrain = Terrain._make(np.empty(size, kind) for kind in [np.float32] * 10 + [np.uint16])
    parts = spans(size, 4096)
    run_spans(lambda start, stop: _measure(graph, terrain, start, stop), parts)
    np.log(terrain.spacing, out=terrain.level)
    np.log(terrain.near_level, out=terrain.near_level)
    ranks = np.log(np.arange(count) + 0.7)
    terrain.flatness[:] = terrain.level - terrain.near_level
    terrain.flatness[:] /= ranks.mean() - ranks[: count // 2].mean()
    if copies.max() > 1:
        flatness = float(np.clip(terrain.flatness.mean(), 0.05, 1))
        near = graph.indices.T[:_STEPS]
        mass = np.log(sum((copies[column] for column in near), copies) / (len(near) + 1))
        terrain.level[:] -= flatness * mass
        terrain.near_level[:] -= flatness * mass
    run_spans(lambda start, stop: _smooth(graph, terrain, start, stop), parts)
    if copies.mean() >= 2:  # the grid that repeats sit on says nothing of how evenly they fall
        terrain.roughness.clip(_RANDOM_ROUGHNESS, out=terrain.roughness)
    return terrain


def climb(graph: Graph, terrain: Terrain, is_heavy: Array) -> tuple[Array, Array]:
    """Return each point's basin, and each basin's peak.

    A heavy point has enough copies to be a cluster, so it takes no long step at all.
    """
    parent = np.empty(len(graph.indices), np.int32)
    run_spans(
        lambda start, stop: _step_up(graph, terrain, is_heavy, parent, start, stop),
        spans(len(parent), 4096),
    )
    return collapse(parent)


def collapse(parent: Array) -> tuple[Array, Array]:
    """Number the trees of a forest. Return each item's tree, and each tree's root."""
    while not np.array_equal(further := parent[parent], parent):
        parent = further
    is_root = parent == np.arange(len(parent), dtype=parent.dtype)
    return (np.cumsum(is_root, dtype=np.int32) - 1)[parent], np.flatnonzero(is_root)


def group(points: Array, basin: Array) -> Members:
    members = Members(points, np.empty_like(basin), np.r_[0, np.cumsum(np.bincount(basin))])
    _group(basin, members.ends[:-1].copy(), members.order)
    return members


def borders(
    graph: Graph, terrain: Terrain, basin: Array, grouped: Members
) -> tuple[list[Borders], Array]:
    """Return the borders, in pieces for `join`, and the flow across each basin."""
    points, members, ends = grouped
    width = np.zeros(len(ends) - 1)
    side = np.empty(len(points), bool)
    pieces = {}

    def trace(start: int, stop: int) -> None:
        _halve(points, members, ends, np.empty(points.shape[1]), side, start, stop)
        room = (ends[stop] - ends[start]) * graph.indices.shape[1]  # mostly never touched
        found = Borders(
            *np.empty((2, room), np.int32), *np.empty((2, room), np.float32), *np.empty((3, room))
        )
        slot = np.full(len(width), -1, np.int32)
        used = _trace(graph, terrain, basin, members, ends, side, slot, found, width, start, stop)
        pieces[start] = combine(Borders._make(column[:used] for column in found), len(width))

    run_spans(trace, spans(len(width), 256, most=256))
    return [pieces[start] for start in sorted(pieces)], width


def join(pieces: list[Borders], count: int) -> Borders:
    """Combine the pieces, and empty their list to free them."""
    whole = Borders._make(map(np.concatenate, zip(*pieces, strict=True)))
    pieces.clear()
    return combine(whole, count)


def combine(borders: Borders, count: int) -> Borders:
    """Keep one entry for each pair of different regions."""
    apart = np.flatnonzero(borders.first != borders.second)
    a, b = borders.first[apart].astype(np.int64), borders.second[apart]
    pairs, entry = np.unique(np.minimum(a, b) * count + np.maximum(a, b), return_inverse=True)
    least = np.full((2, len(pairs)), np.inf, np.float32)
    for row, values in zip(least, (borders.saddle, borders.jump), strict=True):
        np.minimum.at(row, entry, values[apart])
    sums = (np.bincount(entry, values[apart], len(pairs)) for values in borders[4:])
    first, second = (each.astype(np.int32) for each in np.divmod(pairs, count))
    return Borders(first, second, *least, *sums)


@inline
def _square(graph: Graph, point: int, rank: int) -> float:
    other, total = np.uint32(graph.indices[point, rank]), 0.0
    for column in range(graph.points.shape[1]):
        total += (graph.points[point, column] - graph.points[other, column]) ** 2
    return total


@inline
def _distance(graph: Graph, point: int, rank: int) -> float:
    return math.sqrt(_square(graph, point, rank))


@kernel
def _measure(graph: Graph, terrain: Terrain, start: int, stop: int) -> None:
    count = graph.indices.shape[1]
    for point in range(start, stop):
        total = _CLOSEST
        for rank in range(count):
            total += _distance(graph, point, rank)
            if rank + 1 == count // 2:
                terrain.near_level[point] = total / (rank + 1)
        terrain.spacing[point] = total / count
        terrain.stride[point] = _distance(graph, point, 1) + _CLOSEST
        terrain.reach[point] = _distance(graph, point, count - 1) * _TIE


@kernel
def _smooth(graph: Graph, terrain: Terrain, start: int, stop: int) -> None:
    count = graph.indices.shape[1]
    for point in range(start, stop):
        bits, mutual, total, squares, rise = np.int64(0), np.int64(0), 0.0, 0.0, 0.0
        for rank in range(count):
            other = np.uint32(graph.indices[point, rank])
            step = terrain.level[other] - terrain.level[point]
            both = np.int64(_square(graph, point, rank) <= np.float64(terrain.reach[other]) ** 2)
            bits |= both << rank
            mutual += both
            total += both * step
            squares += both * step * step
            rise -= step
        terrain.mutual[point] = bits
        terrain.smooth[point] = terrain.level[point] + total / (mutual + 1.0)
        terrain.roughness[point] = np.sqrt(squares / (mutual or 1))
        terrain.rise[point] = rise / count
        total, own = 0.0, terrain.stride[point]
        for other in graph.indices[point, :_STEPS]:
            total += abs(terrain.stride[other] - own) / (terrain.stride[other] + own)
        terrain.unevenness[point] = total / min(count, _STEPS)


@kernel
def _step_up(
    graph: Graph, terrain: Terrain, is_heavy: Array, parent: Array, start: int, stop: int
) -> None:
    index, level = graph.indices, terrain.smooth
    for point in range(start, stop):
        parent[point] = point
        for rank in range(min(_STEPS, (index.shape[1] + 1) // 2)):
            other = index[point, rank]
            is_long = _distance(graph, point, rank) > _STRIDES * terrain.stride[other]
            if is_long and (rank >= 2 or is_heavy[point]):
                continue
            if level[other] < level[point] or (level[other] == level[point] and other < point):
                parent[point] = other
                break


@kernel
def _group(basin: Array, free: Array, members: Array) -> None:
    for point in range(len(basin)):
        members[free[basin[point]]] = point
        free[basin[point]] += 1


@inline
def _along(points: Array, point: int, towards: int, centre: Array) -> float:
    total = 0.0
    for column in range(len(centre)):
        origin = centre[column]
        total += (points[point, column] - origin) * (points[towards, column] - origin)
    return total


@kernel
def _halve(
    points: Array, members: Array, ends: Array, centre: Array, side: Array, start: int, stop: int
) -> None:
    """Cut each basin through its centre, across the direction of its furthest member."""
    for basin in range(start, stop):
        own = members[ends[basin] : ends[basin + 1]]
        for column in range(len(centre)):
            total = 0.0
            for point in own:
                total += points[point, column]
            centre[column] = total / len(own)
        furthest, most = own[0], 0.0
        for point in own:
            square = _along(points, point, point, centre)
            if square > most:
                furthest, most = point, square
        for point in own:
            side[point] = _along(points, point, furthest, centre) > 0


@kernel
def _trace(
    graph: Graph,
    terrain: Terrain,
    basin: Array,
    members: Array,
    ends: Array,
    side: Array,
    slot: Array,
    found: Borders,
    width: Array,
    start: int,
    stop: int,
) -> int:
    used = 0
    for own in range(start, stop):
        opened = used
        for point in members[ends[own] : ends[own + 1]]:
            weight = np.exp(-np.float64(terrain.smooth[point]))
            for rank in range(graph.indices.shape[1]):
                other = np.uint32(graph.indices[point, rank])
                flow = weight * (terrain.mutual[point] >> rank & 1)
                beyond = basin[other]
                if beyond == own:
                    width[own] += flow * (side[point] != side[other])
                    continue
                if slot[beyond] < opened:
                    slot[beyond] = used
                    found.first[used], found.second[used] = own, beyond
                    found.saddle[used] = found.jump[used] = np.inf
                    found.flow[used] = found.weight[used] = found.weighted_level[used] = 0.0
                    used += 1
                entry = slot[beyond]
                found.flow[entry] += flow
                found.weight[entry] += flow * weight
                found.weighted_level[entry] += flow * weight * terrain.smooth[point]
                stride = min(terrain.stride[point], terrain.stride[other])
                distance = _distance(graph, point, rank)
                found.jump[entry] = min(found.jump[entry], distance / stride)
                level = max(terrain.smooth[point], terrain.smooth[other])
                if level < found.saddle[entry]:
                    # A link longer than the spacing at its denser end crosses a gap.
                    spacing = min(terrain.spacing[point], terrain.spacing[other])
                    level += np.log(max(1.0, distance / spacing))
                    found.saddle[entry] = min(found.saddle[entry], level)
    return used
