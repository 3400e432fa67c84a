"""Locality-sensitive hashing: look for neighbours only among points that share a key.

A key is six values of floor((g.x + b) / w), with g normal and b uniform on (0, w). Sixteen tables
of keys find a pair that is w / 4 apart with probability 0.99.
"""

from typing import NamedTuple

import numpy as np

from branchline.cluster import kdtree
from branchline.cluster.kdtree import Tree
from branchline.cluster.kernels import Array
from branchline.cluster.regions.distinct import APART
from branchline.cluster.regions.neighbours import Neighbours, nearest

_TABLES = 16
_HASHES = 6
_WIDTH = 4  # w, in search radii
_SAMPLE = 512  # points whose true neighbours are found, to measure recall


class Tables(NamedTuple):
    buckets: Array  # (points, tables): equal numbers stand for equal keys
    recall: float  # the share of true neighbours that have a key in common, in the sample


def hash_points(tree: Tree, count: int, radii: Array | None = None) -> Tables:
    """Make tables for each point's `count` nearest neighbours, or those of them within `radii`."""
    rng = np.random.default_rng(0)
    size, columns = tree.points.shape
    sample = np.sort(rng.choice(size, min(size, _SAMPLE), replace=False))
    true = nearest(tree, count, sample)
    reach = true.distance[:, -1] if radii is None else radii[sample]
    width = _WIDTH * max(float(np.quantile(reach, 0.9)), 1e-30)

    buckets = np.empty((size, _TABLES), np.int32)
    for table in range(_TABLES):
        # einsum, because BLAS may round differently on another number of threads.
        along = np.einsum("ij,kj->ik", tree.points, rng.normal(size=(_HASHES, columns)), order="C")
        keys = np.floor(along / width + rng.random(_HASHES))
        buckets[:, table] = np.unique(keys.view(f"V{8 * _HASHES}").ravel(), return_inverse=True)[1]

    shared = (buckets[sample, None] == buckets[true.indices]).any(axis=2)
    wanted = true.distance <= reach[:, None]
    return Tables(buckets, float(shared[wanted].mean()) if wanted.any() else 1.0)


def grouped_tree(points: Array, group: Array) -> Tree:
    """A tree in which distances within a group are true, and other groups are out of reach."""
    return kdtree.build(np.column_stack([points, group * APART]))


def hashed_nearest(tree: Tree, count: int, tables: Tables) -> Neighbours:
    """Like `nearest`. A point with too few candidates gets an exact search."""
    shape = len(tree.points), 2 * count
    index, distance = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
    for buckets in tables.buckets.T:
        table = grouped_tree(tree.points, buckets)
        found = nearest(table, count)
        found.distance[found.distance > APART / 2] = np.inf
        index[table.order, count:] = table.order[found.indices]
        distance[table.order, count:] = found.distance
        # As bits, positive floats sort like whole numbers. A pair found twice ends up adjacent.
        packed = distance.view(np.uint32).astype(np.int64) << 32 | index
        packed.sort(axis=1)
        packed[:, 1:][packed[:, 1:] == packed[:, :-1]] = (
            int(np.float32("inf").view(np.uint32)) << 32
        )
        packed.sort(axis=1)
        index, distance = packed.astype(np.int32), (packed >> 32).astype(np.uint32).view(np.float32)

    graph = Neighbours(index[:, :count].copy(), distance[:, :count].copy())
    short = np.flatnonzero(np.isinf(graph.distance[:, -1]))
    graph.indices[short], graph.distance[short] = nearest(tree, count, short)
    return graph
