"""Merging equal rows, which tables of codes and counts are full of.

In float32, a box cannot tell two crowds of copies just over eps apart from two just under it,
so every pair between them would be measured again.
"""

import numpy as np

from branchline.cluster.kernels import Array
from branchline.cluster.validation import read_only

_SAMPLE = 1000
_MANY = 5  # copies of one row in the sample


def has_many_copies(points: Array) -> bool:
    """Whether some row seems to make up 0.5% of a table large enough for that to matter."""
    if len(points) < 4 * _SAMPLE:
        return False
    rows = np.random.default_rng(0).choice(len(points), _SAMPLE, replace=False)
    return bool(np.unique_counts(_fingerprints(points[rows])).counts.max() >= _MANY)


def merge_copies(points: Array) -> tuple[Array, Array]:
    """The rows without their repeats, in order, and where each row of the input is among them."""
    _, first, group = np.unique(_fingerprints(points), return_index=True, return_inverse=True)
    rows, original = np.arange(len(points)), first[group]
    original = np.where((points[original] == points).all(axis=1), original, rows)
    kept = original == rows
    return read_only(points[kept]), (np.cumsum(kept) - 1)[original]


def _fingerprints(points: Array) -> Array:
    """One number a row: equal for equal rows, and seldom for others."""
    prints: Array = np.einsum("ij,j->i", points, np.random.default_rng(0).random(points.shape[1]))
    return prints
