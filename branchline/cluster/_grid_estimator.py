"""Exact DBSCAN as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from branchline.cluster.exact import dbscan


class GridDBSCAN(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Exact DBSCAN: the labels of `sklearn.cluster.DBSCAN`, in memory linear in n.

    Parameters
    ----------
    eps : float
        Points at most this far apart are neighbours. In metres for the haversine metric.
    min_samples : int
        A core point has this many neighbours (or this much weight), itself included.
    metric : {"euclidean", "haversine"}
        With "haversine", the two columns are latitude and longitude in degrees.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster; noise is -1.
    core_sample_indices_ : ndarray of shape (n_cores,)
        The rows that are core points, ascending.
    components_ : ndarray of shape (n_cores, n_features)
        A copy of those rows.
    n_clusters_ : int
        The number of clusters, not counting noise.
    """

    def __init__(self, eps: float = 0.5, min_samples: int = 5, *, metric: str = "euclidean"):
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. A row of weight w counts as w copies; y is ignored."""
        # dbscan() checks for NaN itself, and names the cell. A plain matrix needs no other check,
        # and scikit-learn's would take as long as clustering 10,000 points.
        plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0
        points = validate_data(
            self, X, skip_check_array=plain, dtype=np.float64, order="C", ensure_all_finite=False
        )
        self.labels_, is_core = dbscan(
            points, self.eps, self.min_samples, sample_weight=sample_weight, metric=self.metric
        )
        self.core_sample_indices_ = np.flatnonzero(is_core)
        self.components_ = points.take(self.core_sample_indices_, axis=0)
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self
