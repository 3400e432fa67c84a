"""Exact DBSCAN gives scikit-learn's labels, whichever search it takes."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from benchmarks.points import GENERATORS, radius_for
from branchline.cluster.exact import dbscan
from branchline.cluster.exact.grid import cluster_by_grid
from branchline.cluster.validation import as_points

WIDTHS = [1, 2, 3, 5, 7, 8, 13, 20, 33, 64]


def check(points, eps, min_samples, weights=None):
    # The k-d tree works from differences; scikit-learn's brute force expands them, and rounds.
    expected = DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree", leaf_size=len(points))
    expected.fit(points, sample_weight=weights)
    labels, is_core = dbscan(points, eps, min_samples, sample_weight=weights)
    np.testing.assert_array_equal(np.flatnonzero(is_core), expected.core_sample_indices_)
    np.testing.assert_array_equal(labels, expected.labels_)
    return labels, is_core


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("width", WIDTHS)
def test_random_problems(kind, width):
    rng = np.random.default_rng([width, len(kind)])
    for neighbours in 2, 8, 25, 200:
        points = GENERATORS[kind](int(rng.integers(300, 1200)), width, int(rng.integers(1000)))
        if kind == "embeddings" and width == 1:
            points += rng.normal(0, 0.1, points.shape)
        check(points, radius_for(points, neighbours), int(rng.choice([1, 2, 4, 10, 30, 150])))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("lightest", [1, 0, -2])
def test_weights(width, lightest):
    rng = np.random.default_rng(width)
    points = GENERATORS["blobs"](700, width, width)
    for neighbours, min_samples in (5, 4), (10, 12), (60, 40):
        weights = rng.integers(lightest, 9, len(points)) / 4
        check(points, radius_for(points, neighbours), min_samples, weights)


@pytest.mark.parametrize("width", WIDTHS)
def test_whole_numbers_exactly_eps_apart(width):
    rng = np.random.default_rng(width)
    points = np.zeros((900, width))
    used = rng.choice(width, min(width, 6), replace=False)
    points[:, used] = rng.integers(0, round(1500 ** (1 / len(used))), (900, len(used)))
    for eps, min_samples in (1, 3), (1, 5), (2, 12), (1 - 1e-12, 2), (2 - 1e-12, 9):
        check(points, eps, min_samples)


@pytest.mark.parametrize("width", [2, 3, 9, 40])
def test_every_small_size(width):
    rng = np.random.default_rng(width)
    for count in [*range(1, 6), 15, 16, 17, 31, 32, 33, 63, 64, 65, 129]:
        check(rng.random((count, width)), 0.35 * width**0.5 - 0.3, 3)


@pytest.mark.parametrize(("width", "count"), [(2, 140_000), (3, 40_000)])
def test_tables_large_enough_for_several_threads(width, count):
    points = GENERATORS["walks"](count, width)
    eps = radius_for(points, 12)
    expected = DBSCAN(eps, min_samples=8).fit_predict(points)
    np.testing.assert_array_equal(dbscan(points, eps, 8)[0], expected)


@pytest.mark.parametrize("kind", ["uniform", "embeddings"])
@pytest.mark.parametrize(("count", "width"), [(1000, 384), (3200, 128)])
def test_very_wide_points_as_they_are_and_on_principal_axes(kind, count, width):
    points = GENERATORS[kind](count, width)
    eps = radius_for(points, 6)
    expected = DBSCAN(eps, min_samples=5).fit_predict(points)
    np.testing.assert_array_equal(dbscan(points, eps, 5)[0], expected)


@pytest.mark.parametrize("width", [2, 4, 12, 40])
@pytest.mark.parametrize("far", [1e4, 1e9, 1e100])
def test_outliers_far_from_the_rest(width, far):
    points = GENERATORS["blobs"](600, width)
    eps = radius_for(points, 8)
    points[:20] += far
    points[20, -1] = -far
    check(points, eps, 5)


@pytest.mark.parametrize("width", [2, 3, 9])
def test_the_largest_floats_are_noise(width):
    points = GENERATORS["blobs"](5000, width)
    eps = radius_for(points, 8)
    largest = np.finfo(float).max * np.array([[1.0], [-1.0]]) * np.ones(width)
    labels, _ = dbscan(np.vstack([points, largest]), eps, 5)
    np.testing.assert_array_equal(labels, [*dbscan(points, eps, 5)[0], -1, -1])


@pytest.mark.parametrize("weighted", [False, True])
def test_wide_table_full_of_copies(weighted):
    rng = np.random.default_rng(0)
    points = (rng.random((4200, 14)) < 0.25) * rng.integers(1, 3, (4200, 14))
    weights = rng.integers(0, 3, 4200) if weighted else None
    labels, _ = check(points, 1, 5, weights)
    assert labels.min() == -1 < labels.max()


def test_crowded_cells_that_just_miss_go_to_the_tree():
    rng = np.random.default_rng(0)
    along, line = rng.random(60_000), np.arange(60_000) % 2
    points = np.column_stack([along, along + 1.4143 * line])
    assert cluster_by_grid(as_points(points), 1, 5, None) is None
    np.testing.assert_array_equal(dbscan(points, 1, 5)[0], line)


def test_crowded_cells_that_are_too_light_go_to_the_tree():
    points = np.random.default_rng(0).normal(size=(2500, 2)) * [0.4, 0.1]
    points[:1500] = 0
    assert cluster_by_grid(as_points(points), 0.5, 2100, None) is None
    _, is_core = check(points, 0.5, 2100)
    assert 0 < is_core.mean() < 1


@pytest.mark.parametrize("width", [2, 3])
def test_fractional_weights_that_add_up_to_min_samples(width):
    points = np.random.default_rng(0).random((10, width))
    assert dbscan(points, 2, 1, sample_weight=0.1)[1].all()
    assert not dbscan(points[1:], 2, 1, sample_weight=0.1)[1].any()


@pytest.mark.parametrize("name", ["iris", "seeds", "wine", "wdbc", "segmentation"])
def test_real_tables(data_dir, name):
    points = np.genfromtxt(data_dir / "tables" / f"{name}.csv", delimiter=",")[1:, :-1]
    for neighbours in 4, 30:
        check(points, radius_for(points, neighbours), 5)
