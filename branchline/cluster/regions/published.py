"""Region division as published: Liu et al., doi:10.1155/2021/5536579.

The data is covered with a grid, and regions of like density are grown from the densest cells.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from branchline.cluster.kernels import Array, inline, kernel

_MOST_COLUMNS = 6  # beyond this, the grid covers the leading principal components
_COMPONENTS = 3


class Division(NamedTuple):
    region: Array  # per point; 0 holds the densest cell, and -1 marks leftovers
    scale: Array  # per region: its radius as a multiple of region 0's


def divide(points: Array, copies: Array, cell_scale: float, delta: float) -> Division:
    """Grow the regions. The points are distinct, and each stands for `copies` rows."""
    space = _components(points, copies) if points.shape[1] > _MOST_COLUMNS else points
    cells, cell_of = np.unique(
        _cell_numbers(space, copies, cell_scale), axis=0, return_inverse=True
    )
    density = np.bincount(cell_of, copies)
    offsets = np.array(list(product((-1.0, 0.0, 1.0), repeat=cells.shape[1])))
    region, means = np.full(len(cells), -1), np.empty(len(cells))
    seeds = np.argsort(-density, kind="stable")
    cells, queue = np.ascontiguousarray(cells), np.empty_like(region)
    means = means[: _grow(cells, density, seeds, offsets, delta, region, means, queue)]
    return Division(region[cell_of], (means[:1] / means) ** (1 / cells.shape[1]))


def default_eps(points: Array, copies: Array, chosen: Array, min_samples: int) -> float:
    """The 90th percentile of the chosen rows' distances to their `min_samples`th neighbour."""
    from scipy.spatial import KDTree

    rows = np.repeat(points, np.minimum(copies, min_samples), axis=0)
    distance = KDTree(rows).query(points[chosen], [min(min_samples, len(rows))])[0][:, 0]
    # A little over, so that squaring cannot put the row that set the radius outside it.
    return float(np.percentile(np.repeat(distance, copies[chosen]), 90)) * (1 + 1e-12)


def _components(points: Array, copies: Array) -> Array:
    centred = points - np.average(points, axis=0, weights=copies)
    spread, axes = np.linalg.eigh((centred.T * copies) @ centred)
    axes = axes[:, spread > 1e-12 * spread[-1]][:, : -_COMPONENTS - 1 : -1]
    leading = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
    projected: Array = centred @ (axes * np.sign(leading))
    return projected


def _cell_numbers(space: Array, copies: Array, cell_scale: float) -> Array:
    low, extent = space.min(axis=0), np.ptp(space, axis=0)
    if not extent.all():  # all rows are equal
        return np.zeros((1, 1))
    side = cell_scale * np.exp((np.log(extent).sum() - np.log(copies.sum())) / len(extent))
    numbers: Array = np.minimum(np.floor((space - low) / side), np.ceil(extent / side) - 1)
    return numbers


@inline
def _locate(cells: Array, cell: int, offset: Array) -> int:
    """Binary search for the cell at this offset from another; -1 if it is empty."""
    low, high = 0, len(cells)
    while low < high:
        middle, ahead = (low + high) // 2, 0.0
        for column in range(len(offset)):
            ahead = cells[middle, column] - cells[cell, column] - offset[column]
            if ahead != 0:
                break
        if ahead == 0:
            return middle
        low, high = (low, middle) if ahead > 0 else (middle + 1, high)
    return -1


@kernel
def _grow(
    cells: Array,
    density: Array,
    seeds: Array,
    offsets: Array,
    delta: float,
    region: Array,
    means: Array,
    queue: Array,
) -> int:
    """Fill in each cell's region and each region's mean density; return the number of regions."""
    count = 0
    for seed in seeds:
        if region[seed] >= 0 or density[seed] < 2:
            continue
        region[seed], queue[0] = count, seed
        expanded, passed, total = 0, 1, density[seed]
        while expanded < passed:
            for offset in range(len(offsets)):
                other = _locate(cells, queue[expanded], offsets[offset])
                if other < 0 or region[other] >= 0:
                    continue
                region[other] = count  # a cell that fails the test joins too, as boundary
                mean = total / passed
                if abs(density[other] - mean) / mean < delta:
                    queue[passed] = other
                    passed += 1
                    total += density[other]
            expanded += 1
        means[count] = total / passed
        count += 1
    return count
