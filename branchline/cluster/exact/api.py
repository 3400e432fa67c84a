"""Check the input, and choose the search that suits it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from branchline.cluster.exact.copies import has_many_copies, merge_copies
from branchline.cluster.exact.grid import cluster_by_grid
from branchline.cluster.exact.space import WIDE
from branchline.cluster.exact.tree import cluster_by_tree
from branchline.cluster.kernels import Array
from branchline.cluster.validation import as_count, as_points, as_radius, as_weights, read_only
from branchline.errors import InvalidInput

EARTH_RADIUS_M = 6_371_008.8


def dbscan(
    points: ArrayLike,
    eps: float,
    min_samples: int,
    *,
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
) -> tuple[Array, Array]:
    """Return each row's cluster (int64; noise is -1) and whether it is a core point (bool).

    A point is core when the points within `eps` of it, itself included, weigh at least
    `min_samples`. Clusters are numbered by their first core row, and a border point joins the
    lowest-numbered cluster that reaches it. With `metric="haversine"`, the columns are latitude
    and longitude in degrees, and `eps` is in metres.
    """
    eps = as_radius(eps)
    # The margin lets ten weights of 0.1 make 1, in whatever order they are added.
    needed = as_count(min_samples, "min_samples") * (1 - 1e-12)
    matrix = as_points(points)
    weights = None if sample_weight is None else as_weights(sample_weight, len(matrix))
    if metric == "haversine":
        matrix, eps = _on_sphere(matrix), _chord(eps)
    elif metric != "euclidean":
        raise InvalidInput(f"metric must be 'euclidean' or 'haversine', not {metric!r}")
    if len(matrix) == 0:
        return np.empty(0, np.int64), np.empty(0, np.bool_)
    if matrix.shape[1] >= WIDE and has_many_copies(matrix):
        distinct, index = merge_copies(matrix)
        merged = np.bincount(index, weights).astype(np.float64)
        labels, is_core = cluster_by_tree(distinct, eps, needed, merged)
        return labels[index], is_core[index]
    problem = matrix, eps, needed, weights
    return cluster_by_grid(*problem) or cluster_by_tree(*problem)


def _on_sphere(degrees: Array) -> Array:
    """Positions in space, in metres. There, neither the poles nor the date line are special."""
    if degrees.shape[1] != 2:
        raise InvalidInput(
            f"the haversine metric takes two columns, latitude then longitude, "
            f"not {degrees.shape[1]}"
        )
    for column, name, limit in (0, "latitude", 90), (1, "longitude", 360):
        wrong = np.flatnonzero(np.abs(degrees[:, column]) > limit)
        if len(wrong):
            raise InvalidInput(
                f"row {wrong[0]} has the {name} {degrees[wrong[0], column]:g}, outside "
                f"-{limit} to {limit}; give latitude, then longitude, in degrees"
            )
    latitude, longitude = np.radians(degrees[:, 0]), np.radians(degrees[:, 1])
    ring = EARTH_RADIUS_M * np.cos(latitude)
    axes = ring * np.cos(longitude), ring * np.sin(longitude), EARTH_RADIUS_M * np.sin(latitude)
    return read_only(np.column_stack(axes))


def _chord(arc_m: float) -> float:
    """The straight line under an arc of the Earth's surface."""
    if arc_m >= math.pi * EARTH_RADIUS_M:
        return 3 * EARTH_RADIUS_M  # reaches everywhere, whatever the rounding
    return 2 * EARTH_RADIUS_M * math.sin(arc_m / (2 * EARTH_RADIUS_M))
