"""The function behind `RegionDBSCAN`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from branchline.cluster import kdtree
from branchline.cluster.kernels import Array
from branchline.cluster.regions import basins, merging
from branchline.cluster.regions.distinct import distinct_rows
from branchline.cluster.regions.neighbours import nearest
from branchline.cluster.validation import as_points


@dataclass(frozen=True)
class RegionClusters:
    labels: Array


def region_dbscan(
    points: ArrayLike, *, eps: float | None = None, min_samples: int | None = None
) -> RegionClusters:
    rows = as_points(points)
    if len(rows) == 0:
        return RegionClusters(np.empty(0, np.int64))
    table = distinct_rows(rows)
    if len(table.points) < 4:
        return RegionClusters(table.of_row.astype(np.int64))
    tree = kdtree.build(table.points)
    graph = nearest(tree, min(16, int(1.2 * len(table.points) ** 0.5)), np.float32)
    copies = table.copies[tree.order]
    terrain = basins.survey(graph, copies)
    basin, peaks = basins.climb(graph, terrain)
    borders, width = basins.borders(tree.points, graph, terrain, basin)
    regions = merging.describe(terrain, copies, basin, peaks, width)
    labels = np.empty(len(basin), np.int64)
    labels[tree.order] = merging.grow(regions, borders, min_samples or 6)[basin]
    return RegionClusters(labels[table.of_row])
