"""Exact DBSCAN: scikit-learn's labels, in memory linear in the number of points."""

from branchline.cluster.exact.api import dbscan

__all__ = ["dbscan"]
