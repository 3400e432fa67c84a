"""Region-division DBSCAN as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from branchline.cluster.regions import region_dbscan


class RegionDBSCAN(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """DBSCAN for clusters of unlike densities. It needs no parameters.

    Parameters
    ----------
    eps : float, optional
        The densest region's radius; sparser regions get wider ones, and DBSCAN runs with these.
        Without it, the adaptive method takes its regions as the clusters and finds the noise
        itself, and the published method estimates it.
    min_samples : int, optional
        The fewest rows in a cluster (6 by default). Where there are radii, also the neighbours
        that a core point needs, itself included (8 by default).
    method : {"adaptive", "published"}
        How regions are found: on a graph of nearest neighbours, or on the grid of Liu et al.
    search : {"exact", "lsh"}
        "lsh" finds neighbours approximately, by hashing, and sets `recall_`.
    stitch : bool, optional
        Whether DBSCAN may cross the borders of regions. By default it does so for the published
        method alone, whose regions slice clusters into rings.
    cell_scale : float
        Published method: a cell's side, in mean spacings between rows.
    delta : float
        Published method: the relative difference in density at which a region stops growing.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster; noise is -1.
    n_clusters_ : int
        The number of clusters, not counting noise.
    regions_ : ndarray of shape (n_samples,)
        Each row's region, or -1 if it is in none.
    radii_ : ndarray of shape (n_regions,) or None
        Each region's radius, if the fit used any.
    recall_ : float or None
        With "lsh", the share of true nearest neighbours that hashing finds, on a sample of rows.
    """

    def __init__(
        self,
        eps: float | None = None,
        min_samples: int | None = None,
        *,
        method: str = "adaptive",
        search: str = "exact",
        stitch: bool | None = None,
        cell_scale: float = 1.5,
        delta: float = 0.7,
    ):
        self.eps = eps
        self.min_samples = min_samples
        self.method = method
        self.search = search
        self.stitch = stitch
        self.cell_scale = cell_scale
        self.delta = delta

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Cluster the rows of X; y is ignored."""
        # region_dbscan() checks for NaN itself, and names the cell.
        points = validate_data(self, X, dtype=np.float64, order="C", ensure_all_finite=False)
        result = region_dbscan(points, **self.get_params())
        self.labels_, self.regions_ = result.labels, result.regions
        self.radii_, self.recall_ = result.radii, result.recall
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self
