"""Grow regions: join neighbouring basins unless the valley between them is more than chance."""

from typing import NamedTuple

import numpy as np

from branchline.cluster.kernels import Array
from branchline.cluster.regions.basins import Borders, Terrain

P = np.array([0.3, 0.6, 1.0, 0.25, 0.02, 0.0, 0.0, 1.0])


class Regions(NamedTuple):
    peak: Array  # the lowest level
    width: Array  # the greatest flow across any cut inside the region
    rows: Array
    points: Array  # distinct rows; the two fields below are sums over these
    roughness: Array
    dimension: Array


def describe(terrain: Terrain, copies: Array, basin: Array, peaks: Array, width: Array) -> Regions:
    """Start with one region for each basin."""
    summed = (copies, None, terrain.roughness, terrain.dimension)
    sums = (np.bincount(basin, values).astype(float) for values in summed)
    return Regions(terrain.smooth[peaks].astype(float), width, *sums)


def separation(regions: Regions, borders: Borders, total) -> Array:
    a, b = borders.first, borders.second
    points = regions.points[a] + regions.points[b]
    roughness = (regions.roughness[a] + regions.roughness[b]) / points
    dimension = (regions.dimension[a] + regions.dimension[b]) / points
    peak = np.maximum(regions.peak[a], regions.peak[b])
    spacing = np.exp(peak)
    width = np.minimum(regions.width[a], regions.width[b]) * spacing + 4
    neck = np.log(width / (borders.flow * spacing + 4))
    depth = (borders.saddle - peak) / (dimension + 0.02)
    return (
        depth
        + P[0] * neck
        + P[1] * np.log(width / 50)
        - P[2] * np.log((roughness + P[4]) / 0.15)
        - P[3] * np.log(total / 1000)
        - 2
        - P[5]
    )


def grow(regions: Regions, borders: Borders, smallest: int) -> Array:
    """Return each basin's region.

    In a round, every region looks at its weakest border, and joins the region beyond if that has
    the higher peak and the border is no real one. So the clearest cases are settled first, and
    the doubtful ones are judged between whole clusters.
    """
    total = regions.points.sum()
    owner = np.arange(len(regions.peak))
    while True:
        count = len(regions.peak)
        borders = _combine(borders, count)
        a, b = borders.first, borders.second
        score = separation(regions, borders, total)
        small = np.minimum(regions.rows[a], regions.rows[b]) < smallest
        weak = np.flatnonzero((score < 0) | small)
        if len(weak) == 0:
            return owner
        weak = weak[np.argsort(score[weak], kind="stable")]
        a, b = a[weak], b[weak]
        weakest = np.full(count, len(weak))
        turn = np.arange(len(weak))
        np.minimum.at(weakest, a, turn)
        np.minimum.at(weakest, b, turn)
        a_is_lower = regions.peak[a] > regions.peak[b]
        lower, higher = np.where(a_is_lower, a, b), np.where(a_is_lower, b, a)
        joins = weakest[lower] == turn

        parent = np.arange(count)
        parent[lower[joins]] = higher[joins]
        while not np.array_equal(further := parent[parent], parent):
            parent = further
        stays = parent == np.arange(count)
        renamed = (np.cumsum(stays) - 1)[parent]
        width = regions.width[stays]
        np.maximum.at(width, renamed, regions.width)
        np.maximum.at(width, renamed[lower[joins]], borders.flow[weak[joins]])
        sums = (np.bincount(renamed, values) for values in regions[2:])
        regions = Regions(regions.peak[stays], width, *sums)
        borders = borders._replace(first=renamed[borders.first], second=renamed[borders.second])
        owner = renamed[owner]


def _combine(borders: Borders, count: int) -> Borders:
    """Keep one entry for each pair of different regions."""
    apart = np.flatnonzero(borders.first != borders.second)
    a, b = borders.first[apart].astype(np.int64), borders.second[apart]
    pairs, entry = np.unique(np.minimum(a, b) * count + np.maximum(a, b), return_inverse=True)
    saddle = np.full(len(pairs), np.inf)
    np.minimum.at(saddle, entry, borders.saddle[apart])
    flow = np.bincount(entry, borders.flow[apart], len(pairs))
    return Borders(pairs // count, pairs % count, saddle, flow)
