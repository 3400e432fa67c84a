"""Region-division DBSCAN: clusters of unlike densities, with no parameters."""

from branchline.cluster.regions.api import RegionClusters, region_dbscan

__all__ = ["RegionClusters", "region_dbscan"]
