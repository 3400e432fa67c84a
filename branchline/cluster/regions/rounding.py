"""Coarsely rounded data, whose density lies in its repeats and not in its distances."""

import numpy as np

from branchline.cluster.kdtree import Tree
from branchline.cluster.kernels import Array
from branchline.cluster.regions.neighbours import nearest

_LEVELS = 4  # a column with fewer values holds categories, not rounded measurements
_MOST_COPIES = 25  # on average; more would add time and nothing else


def undo(tree: Tree, copies: Array) -> Array | None:
    """Scatter each point's further copies over its rounding cell; None if there is no such grid.

    The result starts with the tree's own points, and is the same on every run.
    """
    if copies.mean() < 2:
        return None
    levels = [np.unique(column) for column in tree.points.T]
    steps = np.array([np.median(np.diff(each)) if len(each) >= _LEVELS else 0 for each in levels])
    is_adjacent = nearest(tree, 1).distance[:, 0] <= 1.01 * steps.max()
    if np.average(is_adjacent, weights=copies) < 0.9:
        return None
    kept = np.ceil(copies * min(1.0, _MOST_COPIES / copies.mean())).astype(np.int64)
    further = np.repeat(tree.points, kept - 1, axis=0)
    further += np.random.default_rng(0).uniform(-0.5, 0.5, further.shape) * steps
    return np.concatenate([tree.points, further])
