"""The coordinates that a tree search runs in.

Wide points are turned onto their principal axes and rounded to float32. Boxes then prune on the
axes that matter, a distance can be abandoned after its first few terms, and SIMD does twice the
work. No result changes: the rounding error is bounded, and a pair within that bound of eps is
measured again in the real coordinates.
"""

import numpy as np

from branchline.cluster import kdtree
from branchline.cluster.exact.packets import Space
from branchline.cluster.kernels import Array

WIDE = 8  # columns from which float32 pays
_BOX_COLUMNS = 32
_WIDEST_TURNED = 1024  # finding the axes costs columns³
_ROWS_PER_AXIS = 24  # with fewer rows, turning costs more than it saves
_MAX_ERROR = 0.01  # as a share of eps; beyond it, too many pairs would be measured twice


def build_space(points: Array, eps: float) -> Space:
    """Index the points for neighbour searches at this radius."""
    limit = inner = outer = eps * eps
    searched = points
    if points.shape[1] >= WIDE and (stand_in := _stand_in(points, eps)):
        searched, error = stand_in
        inner, outer = (1 - error) ** 2, (1 + error) ** 2
    # Boxes prune less as columns are added, so they are tested for more points at a time.
    leaf_size = 32 if points.shape[1] < 16 else 64
    tree = kdtree.build(searched[:, :_BOX_COLUMNS], leaf_size)
    whole = searched.shape[1] <= _BOX_COLUMNS
    ordered, lower, upper = (
        array.astype(searched.dtype, copy=False)
        for array in (tree.points if whole else searched[tree.order], tree.lower, tree.upper)
    )
    nodes = tree.start, tree.stop, tree.left, lower, upper, tree.depth, leaf_size
    return Space(ordered, *nodes, inner, outer, points, tree.order, limit)


def _stand_in(points: Array, eps: float) -> tuple[Array, float] | None:
    """The points in float32 and units of eps, with the most that a distance near 1 can be off."""
    count, width = points.shape
    sample = points[:: 1 + count // max(1000, 4 * width)]
    out = np.empty(points.shape, np.float32)
    reach, rows = 0.0, max(1, 2**18 // width)
    with np.errstate(over="ignore", invalid="ignore"):
        centre = sample.mean(axis=0)
        turned = width <= _WIDEST_TURNED and count >= _ROWS_PER_AXIS * width
        axes = _principal_axes(sample - centre) if turned else None
        for start in range(0, count, rows):
            block = points[start : start + rows] - centre
            block /= eps
            reach = np.maximum(reach, np.einsum("ij,ij->i", block, block).max())
            out[start : start + rows] = block if axes is None else block @ axes
    # Rounding moves each of two points by up to 2^-24 of its length, and each term of the sum of
    # squares by as much again. Doubling both covers the float64 steps and the thresholds.
    error = float(2.0**-22 * np.sqrt(reach) + 2.0**-23 * (width + 8))
    return (out, error) if error <= _MAX_ERROR else None


def _principal_axes(centred: Array) -> Array | None:
    """An orthonormal basis in columns, by falling variance."""
    scatter = centred.T @ centred
    if not np.isfinite(scatter).all():
        return None
    return np.ascontiguousarray(np.linalg.eigh(scatter).eigenvectors[:, ::-1])
