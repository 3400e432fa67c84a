"""Tell noise from the clusters' own tails.

Going out from a cluster's core, the number of points at each level falls at a steady rate, or
ever faster. A background of even density breaks that pattern: the fall stops, on a *shelf*.
Without a shelf, only strays are noise.
"""

from typing import NamedTuple

import numpy as np

from branchline.cluster.kdtree import Tree
from branchline.cluster.kernels import Array, kernel
from branchline.cluster.regions.basins import core_weight
from branchline.cluster.regions.neighbours import nearest
from branchline.cluster.unionfind import flatten, union

# All in levels: 0.7 is twice the spacing.
_BIN = 0.05
_BAND = 9  # bins
_STRAY = 1.4  # above both the point's neighbours and its region's core
_ABOVE_FLOOR = 0.3  # a region whose core stands out less than this is a chance clump of background


class Levels(NamedTuple):
    """The part of `Terrain` that is needed here."""

    near_level: Array
    smooth: Array
    rise: Array


class Division(NamedTuple):
    region: Array  # per point
    is_noise: Array
    core: Array  # per region: the typical level of its densest part


def separate(tree: Tree, count: int, levels: Levels, region: Array) -> Division:
    """Find the noise. A shelf that most regions do not touch is a sparse region instead."""
    level = levels.near_level
    core = _cores(levels, region)
    is_stray = (levels.rise > _STRAY) & (level > core[region] + _STRAY)
    edge = _shelf_edge(level, core[region])
    if edge is None:
        return Division(region, is_stray, core)

    is_dense = core < edge - (_BAND + 1) * _BIN
    on_shelf = is_dense[region] & (level > edge)
    floor = np.median(level[on_shelf])
    stands_out = is_dense | (core < floor - _ABOVE_FLOOR)

    patch = np.arange(len(region), dtype=np.int32)
    shelf = np.flatnonzero(on_shelf)
    neighbours = nearest(tree, count, shelf).indices
    _connect(shelf, neighbours, on_shelf, patch)
    flatten(patch)
    in_patch = np.bincount(patch)[patch] >= count
    touched = np.zeros(len(core), bool)
    for column in neighbours.T[:4]:
        others = column[in_patch[shelf]]
        touched[region[others[~on_shelf[others]]]] = True
    if 0 < touched.sum() <= (stands_out.sum() + 1) // 3:
        region = np.unique(np.where(in_patch, len(core) + patch, region), return_inverse=True)[1]
        return Division(region, is_stray & ~in_patch, _cores(levels, region))

    limit = np.where(is_dense, edge, np.maximum(edge, (core + floor) / 2 + 0.1))
    limit[~stands_out] = -np.inf
    limit[~is_dense & ~touched] = np.inf
    return Division(region, is_stray | (level > limit[region]), core)


def _cores(levels: Levels, region: Array) -> Array:
    weight = core_weight(levels.smooth)
    return np.bincount(region, weight * levels.near_level) / np.bincount(region, weight)


def _shelf_edge(level: Array, core: Array) -> float | None:
    """The level at which the most significant shelf begins, if there is one.

    Points are counted in three successive bands of level: slope, foot and shelf. In a tail,
    foot / slope is at least shelf / foot.
    """
    lowest = float(level.min()) - _BIN
    level_bin = ((level - lowest) / _BIN).astype(np.int32)
    core_bin = ((core - lowest) / _BIN).astype(np.int32)
    bins = int(level_bin.max()) + 2
    counts = np.bincount(core_bin * bins + level_bin, minlength=bins * bins).reshape(bins, bins)
    # below[s, t]: the points in bins under t, of the regions whose core is in bin s or under.
    below = np.pad(counts, ((0, 0), (1, 3 * _BAND))).cumsum(axis=0).cumsum(axis=1)
    start = np.arange(bins)
    slope, foot, shelf = np.diff([below[start, start + n * _BAND] for n in range(4)], axis=0) + 1.0
    bend = np.log(slope * shelf / foot**2)
    certainty = bend / np.sqrt(1 / slope + 4 / foot + 1 / shelf)
    certainty[(bend < 0.6) | (shelf < 0.6 * foot) | (slope < foot) | (shelf < 8)] = 0
    for best in np.argsort(-certainty, kind="stable")[: np.count_nonzero(certainty >= 2.8)]:
        edge = best + _BAND + 2
        # An even background ends soon after its median. A heavy tail goes on.
        beyond = below[-1, edge:] - below[-1, edge]
        median, last_tenth = np.searchsorted(beyond, beyond[-1] * np.array([0.5, 0.9]))
        if (last_tenth - median) * _BIN < 0.62:
            return float(lowest + edge * _BIN)
    return None


@kernel
def _connect(shelf: Array, neighbours: Array, on_shelf: Array, parent: Array) -> None:
    for row in range(len(shelf)):
        for other in neighbours[row]:
            if on_shelf[other]:
                union(parent, shelf[row], other)
