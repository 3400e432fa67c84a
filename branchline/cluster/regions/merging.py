"""Grow regions: join neighbouring basins unless the border between them is more than chance.

The weights in `separation` were fitted once, for all data; docs/dbscan-regions.md says on what.
"""

from typing import NamedTuple

import numpy as np

from branchline.cluster.kernels import Array
from branchline.cluster.regions import blobs
from branchline.cluster.regions.basins import (
    Borders,
    Members,
    Terrain,
    collapse,
    combine,
    core_weight,
)

_HOPELESS = -1.5  # a border this weak is not worth a second opinion


class Regions(NamedTuple):
    peak: Array  # the lowest level
    width: Array  # the greatest flow across any cut inside the region
    rows: Array
    points: Array  # distinct rows; the fields below are sums over these
    roughness: Array
    unevenness: Array
    flatness: Array
    weight: Array
    weighted_level: Array


def describe(terrain: Terrain, copies: Array, basin: Array, peaks: Array, width: Array) -> Regions:
    """Start with one region for each basin."""
    weight = core_weight(terrain.smooth)
    summed = (copies, None, terrain.roughness, terrain.unevenness, terrain.flatness, weight)
    sums = [np.bincount(basin, values).astype(float) for values in summed]
    weighted_level = np.bincount(basin, weight * terrain.smooth)
    return Regions._make([terrain.smooth[peaks].astype(float), width, *sums, weighted_level])


def separation(regions: Regions, borders: Borders) -> Array:
    """The evidence for each border, in nats of density. Above zero, it is a real one."""
    a, b = borders.first, borders.second
    points = regions.points[a] + regions.points[b]

    def mean(sums: Array) -> Array:
        both: Array = (sums[a] + sums[b]) / points
        return both

    # Both sides are compared with the sparser one. Flows become counts of links at its spacing.
    cores = regions.weighted_level / regions.weight
    core = np.maximum(cores[a], cores[b])
    spacing = np.exp(np.maximum(regions.peak[a], regions.peak[b]))
    width = np.minimum(regions.width[a], regions.width[b]) * spacing + 4
    flow = borders.flow * spacing
    smaller = np.minimum(regions.points[a], regions.points[b])
    dimension = 1 / (mean(regions.flatness) + 0.02)

    valley = (borders.saddle - core) * dimension
    neck = np.log(width / (flow + 4))
    gap = np.log(np.maximum(borders.jump, 1)) / (mean(regions.unevenness) + 0.03)
    evidence = valley + 0.75 * neck + 0.3 * np.maximum(gap - 7, 0)

    # What chance alone gives: more in rough data, in much data, and across thin or small regions.
    # Roughness counts against what the dimension would give, up to the six that 16 points can show.
    links_across = regions.width * np.exp(cores) + 30
    thinness = np.log(regions.points / links_across**2 / 0.015).clip(0)
    thinness += 3.5 * (thinness - 1.5).clip(0)  # a very long strand has many places to break
    thin = thinness[a] + thinness[b]
    chance = (
        0.92
        + 1.6 * np.log((mean(regions.roughness) + 0.01) / 0.12)
        - 0.95 * np.log(dimension / 2)
        + 1.3 * np.log(dimension / 6).clip(0)
        + 0.2 * np.log(regions.points.sum() / 1000)
        + 0.28 * thin
        - 0.45 * np.log(np.minimum(width, 600) / 50)
        - 0.21 * np.log(np.minimum(smaller, 2000) / 100)
    )
    score: Array = evidence - chance

    # A valley too shallow for its best crossing to show still shows in the mean of a long border.
    level = np.divide(
        borders.weighted_level,
        borders.weight,
        out=borders.saddle.astype(float),
        where=borders.weight > 0,
    )
    links = (np.minimum(np.minimum(flow, width), smaller) - 20).clip(0)
    seam = ((level - core) * dimension - 0.2) * np.sqrt(links / 100) - 0.22 - 0.05 * thin
    return np.where(seam > 0, np.maximum(score, seam), score)


def grow(regions: Regions, borders: Borders, members: Members, smallest: int) -> Array:
    """Return each basin's region.

    In a round, every region looks at its weakest border, and joins the region beyond if that has
    the higher peak and the border is no real one. So the clearest cases are settled first, and
    the doubtful ones are judged between whole clusters.
    """
    owner = np.arange(len(regions.peak))
    while True:
        count = len(regions.peak)
        a, b = borders.first, borders.second
        # On a line, every chance gap cuts right through.
        score = separation(regions, borders) - (0.9 if members.points.shape[1] == 1 else 0)
        is_judged = (regions.points >= blobs.FEWEST) & (regions.points <= blobs.MOST)
        doubtful = np.flatnonzero((score > _HOPELESS) & (score < 0) & is_judged[a] & is_judged[b])
        if len(doubtful):
            spacing = np.exp(regions.weighted_level / regions.weight)
            score[doubtful] += blobs.evidence(members, owner, spacing, a[doubtful], b[doubtful])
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
        renamed, stays = collapse(parent)
        width = regions.width[stays]
        np.maximum.at(width, renamed, regions.width)
        np.maximum.at(width, renamed[lower[joins]], borders.flow[weak[joins]])
        sums = (np.bincount(renamed, values) for values in regions[2:])
        regions = Regions(regions.peak[stays], width, *sums)
        borders = borders._replace(first=renamed[borders.first], second=renamed[borders.second])
        borders = combine(borders, len(stays))
        owner = renamed[owner]
