"""The searches under RegionDBSCAN, against brute force."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from benchmarks.points import blobs
from branchline.analysis.scores import score
from branchline.cluster import kdtree
from branchline.cluster.regions import hashing, published, region_dbscan
from branchline.cluster.regions.linking import dbscan_with_radii
from branchline.cluster.regions.neighbours import nearest


def random_tree(rng):
    """Distinct points; half the time on a grid, so that many distances tie."""
    points = rng.normal(size=(rng.integers(40, 1200), rng.choice([1, 2, 3, 9])))
    return kdtree.build(np.unique(np.round(8 * points) if rng.random() < 0.5 else points, axis=0))


@pytest.mark.parametrize("seed", range(12))
def test_nearest_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    tree, count = random_tree(rng), rng.integers(1, 17)
    distance = cdist(tree.points, tree.points)
    expected = np.argsort(distance, axis=1, kind="stable")[:, 1 : count + 1]
    found = nearest(tree, count)
    np.testing.assert_array_equal(found.indices, expected)
    np.testing.assert_allclose(found.distance, np.take_along_axis(distance, expected, 1), 1e-6)


@pytest.mark.parametrize("tables", [0, 1, 3])
@pytest.mark.parametrize("seed", range(10))
def test_radii_match_brute_force(seed, tables):
    rng = np.random.default_rng(seed)
    tree, least = random_tree(rng), rng.integers(1, 15)
    size, distance = len(tree.points), cdist(tree.points, tree.points)
    usual = np.quantile(distance, rng.choice([0.01, 0.03, 0.3])) * 1.001
    radii, copies = usual * rng.choice([-1, 0.6, 1, 1, 1.7], size), rng.integers(1, 3, size)
    buckets = rng.integers(2, size=(size, tables)) if tables else None
    if tables:
        distance[~(buckets[:, None] == buckets).any(axis=2)] = np.inf

    within = distance <= radii[:, None]
    is_core = within @ copies >= least
    cluster = connected_components(within & within.T & is_core & is_core[:, None])[1]
    covered = np.where(within.T & is_core, distance, np.inf)
    expected = np.where(np.isinf(covered.min(axis=1)), -1, cluster[covered.argmin(axis=1)])

    labels = dbscan_with_radii(tree, copies, radii, least, buckets)
    assert score(expected, labels).acc == 1


@pytest.mark.parametrize("seed", range(6))
def test_published_regions_follow_the_formulas(seed):
    rng = np.random.default_rng(seed)
    width = 1 + seed % 3
    points = np.r_[rng.normal(size=(400, width)), rng.normal(5, 0.3, (300, width))]
    extent = np.ptp(points, axis=0)
    side = 1.5 * (extent.prod() / len(points)) ** (1 / width)
    index = np.minimum((points - points.min(axis=0)) // side, np.ceil(extent / side) - 1)
    cells = [tuple(row) for row in index]
    density = {cell: cells.count(cell) for cell in sorted(set(cells))}
    region, means = {}, []
    for start in sorted(density, key=lambda cell: -density[cell]):
        if start in region or density[start] < 2:
            continue
        region[start], passing = len(means), [start]
        for cell in passing:
            for offset in product((-1, 0, 1), repeat=width):
                other = tuple(np.add(cell, offset))
                if other in density and other not in region:
                    region[other] = len(means)
                    mean = np.mean([density[each] for each in passing])
                    if abs(density[other] - mean) / mean < 0.7:
                        passing.append(other)
        means.append(np.mean([density[each] for each in passing]))

    found = published.divide(points, np.ones(len(points), int), 1.5, 0.7)
    assert found.region.tolist() == [region.get(cell, -1) for cell in cells]
    np.testing.assert_allclose(found.scale, (means[0] / np.array(means)) ** (1 / width))


def test_reported_recall_is_the_real_one():
    tree = kdtree.build(blobs(2000, 40))
    tables = hashing.hash_points(tree, 16)
    found, true = hashing.hashed_nearest(tree, 16, tables), nearest(tree, 16)
    real = (found.indices[:, :, None] == true.indices[:, None]).any(axis=1).mean()
    assert 0.97 < real < 1
    assert tables.recall == pytest.approx(real, abs=0.01)
    assert (np.diff(np.sort(found.indices)) > 0).all()


@pytest.mark.parametrize("options", [{}, {"eps": 8.0}, {"method": "published", "eps": 12.0}])
def test_hashing_is_used_only_when_asked_for(options):
    points = blobs(1500, 40)
    exact, hashed = region_dbscan(points, **options), region_dbscan(points, search="lsh", **options)
    assert exact.recall is None
    assert 0.95 < hashed.recall <= 1
    assert exact.labels.max() >= 5
    assert score(exact.labels, hashed.labels).ari > 0.97
