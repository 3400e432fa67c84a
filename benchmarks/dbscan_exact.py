"""GridDBSCAN against the fastest peer for each width: the `dbscan` package, then scikit-learn.

python -m benchmarks.dbscan_exact [plane] [low] [middle] [wide] [real] [--data DIR] [--seed N]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import dbscan
import numpy as np
import polars as pl
from sklearn.cluster import DBSCAN

from benchmarks.points import GENERATORS, radius_for
from branchline.cluster import GridDBSCAN

MIN_SAMPLES = 10
NEIGHBOURS = 10, 100, 3000  # within eps of the median point: small, middling and large eps
PEER_MAX_WIDTH = 20  # the `dbscan` package refuses more

_NARROW = "walks", "blobs", "uniform"
GROUPS = {
    "plane": [*product(_NARROW, [10_000, 100_000, 1_000_000, 10_000_000], [2])],
    "low": [*product(_NARROW, [10_000, 100_000], [3, 5, 7]), *product(_NARROW, [1_000_000], [3])],
    "middle": [*product(_NARROW, [20_000], [8, 13, 20]), *product(["walks"], [200_000], [13])],
    "wide": [*product(["blobs", "uniform", "embeddings"], [15_000], [64, 384])],
}
TABLES = {  # file: the columns that are no measurements
    "shapes/chameleon_t7_10k.csv": ["label"],
    "tables/pendigits.csv": ["label"],
    "tables/segmentation.csv": ["label"],
    "workforce/occupancy.csv": ["label"],
    "water/china_surface_2021.csv": ["site_id", "label"],
    "households/train.csv": ["Target"],
}


def target(width: int) -> int:
    return 6 if width <= 2 else 3 if width <= 7 else 2


def real_tables(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The numeric, mostly filled columns of each table, standardised, without rows with gaps."""
    for name, left_out in TABLES.items():
        table = pl.read_csv(folder / name, infer_schema_length=None).drop(left_out)
        points = table.select(pl.selectors.numeric()).cast(pl.Float64).to_numpy()
        points = points[:, np.isnan(points).mean(axis=0) < 0.1]
        points = points[~np.isnan(points).any(axis=1)]
        points = points[:, points.std(axis=0) > 0]
        yield Path(name).stem, np.ascontiguousarray(points / points.std(axis=0))


def fastest(call: Callable[[], object]) -> float:
    """The best of as many runs as start within a quarter of a second."""
    times: list[float] = []
    while sum(times) < 0.25:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(points: np.ndarray, eps: float) -> tuple[float, float]:
    """Our seconds and the peer's."""
    ours = GridDBSCAN(eps, MIN_SAMPLES)
    our_time = fastest(lambda: ours.fit(points))
    if points.shape[1] <= PEER_MAX_WIDTH:
        return our_time, fastest(lambda: dbscan.DBSCAN(points, eps, MIN_SAMPLES))
    peer = DBSCAN(eps, min_samples=MIN_SAMPLES, n_jobs=-1)
    peer_time = fastest(lambda: peer.fit(points))
    np.testing.assert_array_equal(ours.labels_, peer.labels_)
    return our_time, peer_time


def report(name: str, points: np.ndarray) -> None:
    count, width = points.shape
    cells, ratios = [], []
    for neighbours in NEIGHBOURS:
        ours, peer = compare(points, radius_for(points, min(neighbours, count // 3)))
        ratios.append(peer / ours)
        cells.append(f"{ours * 1e3:9.2f} {peer * 1e3:9.1f} {peer / ours:6.1f}x")
    verdict = "" if min(ratios) >= target(width) else f"  under {target(width)}x"
    print(f"{name:19}{count:>11,}{width:4} | {' | '.join(cells)}{verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=[*GROUPS, "real"])
    parser.add_argument("--data", type=Path, help="the folder of real tables")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.groups) - {*GROUPS, "real"}:
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")

    for make, width in product(GENERATORS.values(), (2, 3, 8)):  # compile, or load the cache
        for neighbours in NEIGHBOURS[:2]:
            points = make(3000, width)
            GridDBSCAN(radius_for(points, neighbours), MIN_SAMPLES).fit(points)
    print(f"data, rows, columns | our ms, peer's ms and ratio at {NEIGHBOURS} neighbours")
    for group in options.groups:
        for kind, count, width in GROUPS.get(group, []):
            report(kind, GENERATORS[kind](count, width, options.seed))
    if "real" in options.groups and options.data:
        for name, points in real_tables(options.data):
            report(name, points)


if __name__ == "__main__":
    main()
