import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.points import blobs
from branchline.cluster import GridDBSCAN
from branchline.errors import InvalidInput


@parametrize_with_checks([GridDBSCAN()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_fitted_attributes_are_scikit_learns():
    points, weights = blobs(1000, 2), np.arange(1000) % 3
    ours, theirs = GridDBSCAN(0.6, 6), DBSCAN(0.6, min_samples=6).fit(points, sample_weight=weights)
    np.testing.assert_array_equal(ours.fit_predict(points, sample_weight=weights), theirs.labels_)
    np.testing.assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    np.testing.assert_array_equal(ours.components_, theirs.components_)
    assert ours.n_clusters_ == len(set(theirs.labels_) - {-1})


def test_haversine_across_the_date_line():
    places = [(0, 179.9999), (0, -179.9999), (0, 0)]
    assert GridDBSCAN(30, 2, metric="haversine").fit_predict(places).tolist() == [0, 0, -1]


def test_a_gap_is_named():
    with pytest.raises(InvalidInput, match="row 1, column 0"):
        GridDBSCAN().fit([[0, 0], [np.nan, 1]])
