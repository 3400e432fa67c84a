"""RegionDBSCAN's quality, speed and memory: python -m benchmarks.dbscan_regions PART --data DIR."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.dbscan_regions_sets import KINDS
from benchmarks.dbscan_regions_suites import TUNING, UNSEEN
from benchmarks.points import GENERATORS, radius_for
from branchline.analysis.scores import score
from branchline.cluster.regions import region_dbscan

# Nothing was fitted to these. docs/dbscan-regions.md says what was known of them.
HELD_OUT = [
    "aggregation", "d31", "graves_dense", "hdbscan", "jain", "pathbased", "spiral", "wut_z2",
]  # fmt: skip
CLAIMED = ["chameleon_t4_8k", "chameleon_t7_10k", "compound", "unbalance"]
FRESH_SEEDS = range(100, 105)  # tuning used seeds under 40
FORMS = {
    "adaptive": {},
    "published": {"method": "published"},
    "published, unstitched": {"method": "published", "stitch": False},
}


def show(rows, headers):
    print(tabulate(rows, headers, "github", floatfmt=".3f"), end="\n\n", flush=True)


def read(path):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1].astype(int)


def hdbscan(points):
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(copy=True).fit_predict(points)


def aris(points, truth):
    """With no parameters: each form, then scikit-learn's HDBSCAN."""
    found = [region_dbscan(points, **form).labels for form in FORMS.values()]
    return [score(truth, labels).ari for labels in [*found, hdbscan(points)]]


def shapes(data):
    results = {path.stem: aris(*read(path)) for path in sorted((data / "shapes").glob("*.csv"))}
    groups = {
        "mean, tuning sets": [name for name in results if name not in HELD_OUT],
        "mean, held out": HELD_OUT,
        "mean, all": list(results),
    }
    rows = [[name + " (held out)" * (name in HELD_OUT), *row] for name, row in results.items()]
    rows += [[title, *np.mean([results[n] for n in names], 0)] for title, names in groups.items()]
    show(rows, ["ARI", *FORMS, "HDBSCAN"])


def tables(data):
    rows = []
    for path in sorted((data / "tables").glob("*.csv")):
        points, truth = read(path)
        spread = points.std(axis=0)
        rows.append([path.stem, *aris(points / np.where(spread, spread, 1), truth)])
    show(rows, ["ARI, standardised", *FORMS, "HDBSCAN"])


def generated(_, kinds=KINDS, seeds=FRESH_SEEDS):
    rows = [
        [kind.__name__, *np.mean([aris(*kind(np.random.default_rng(s))) for s in seeds], 0)]
        for kind in kinds
    ]
    rows.append(["mean", *np.mean([row[1:] for row in rows], 0)])
    show(rows, ["ARI", *FORMS, "HDBSCAN"])


def suites(data):
    for kinds in (TUNING, UNSEEN):
        generated(data, kinds, range(100, 110))


def thinned(data):
    """The tuning sets, each five times without a random 8% of its rows."""
    rng, rows = np.random.default_rng(0), []
    for path in sorted((data / "shapes").glob("*.csv")):
        if path.stem not in HELD_OUT:
            points, truth = read(path)
            keeps = rng.random((5, len(points))) < 0.92
            rows.append([path.stem, *np.mean([aris(points[k], truth[k]) for k in keeps], 0)])
    rows.append(["mean", *np.mean([row[1:] for row in rows], 0)])
    show(rows, ["ARI", *FORMS, "HDBSCAN"])


def claim(data):
    """Each form gets the most accurate of the same 36 settings, chosen with the labels."""
    for title, form in FORMS.items():
        rows = []
        for name in CLAIMED:
            points, truth = read(data / "shapes" / f"{name}.csv")
            trials = []
            for least in (5, 10, 15):
                for eps in radius_for(points, least) * np.geomspace(0.8, 3.2, 12):
                    eps = float(f"{eps:.2g}")
                    labels = region_dbscan(points, eps=eps, min_samples=least, **form).labels
                    trials.append([name, f"{eps:g}, {least}", score(truth, labels)])
            *setting, best = max(trials, key=lambda trial: trial[-1].acc)
            rows.append([*setting, *best.named().values()])
        rows.append(["mean", "", *np.mean([row[2:] for row in rows], 0)])
        show(rows, [title, "eps, min_samples", *best.named()])


def ours(points):
    return region_dbscan(points).labels


def peer(points):
    from fast_hdbscan import HDBSCAN

    return HDBSCAN().fit_predict(points)


def timed(cluster, kind, count, repeats):
    """Best seconds, the process's peak MB, and the number of clusters, once compiled."""
    cluster(GENERATORS[kind](5000, 2))
    points, seconds = GENERATORS[kind](count, 2), []
    for _ in range(repeats):
        began = time.perf_counter()
        clusters = int(cluster(points).max()) + 1
        seconds.append(time.perf_counter() - began)
    return min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000, clusters


def speed(_, kinds, count):
    rows = []
    for kind in kinds:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            own = pool.submit(timed, ours, kind, count, 3).result()
            other = pool.submit(timed, peer, kind, count, 1).result()
        rows.append([kind, *own, *other, other[0] / own[0]])
    show(rows, [f"{count:,} x 2", "s", "MB", "clusters", "fast_hdbscan: s", "MB", "clusters", "x"])


def lsh(data):
    sets = {
        "pendigits": read(data / "tables" / "pendigits.csv")[0],
        "blobs": GENERATORS["blobs"](20_000, 64),
        "embeddings": GENERATORS["embeddings"](10_000, 384),
    }
    region_dbscan(sets["blobs"][:500], search="lsh")
    rows = []
    for name, points in sets.items():
        began = time.perf_counter()
        exact = region_dbscan(points)
        between = time.perf_counter()
        hashed = region_dbscan(points, search="lsh")
        seconds = between - began, time.perf_counter() - between
        agreement = score(exact.labels, hashed.labels).ari
        rows.append([name, *points.shape, *seconds, hashed.recall, agreement])
    show(rows, ["", "rows", "columns", "exact, s", "LSH, s", "recall", "ARI against exact"])


def main():
    offered = shapes, thinned, tables, generated, suites, claim, speed, lsh
    parts = {part.__name__: part for part in offered}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder that holds shapes/ and tables/")
    parser.add_argument("--kinds", nargs="+", choices=GENERATORS, default=["walks", "blobs"])
    parser.add_argument("--points", type=int, default=1_000_000)
    args = parser.parse_args()
    if args.data is None and set(args.parts) - {"generated", "suites", "speed"}:
        parser.error("these parts need --data")
    parts["speed"] = partial(speed, kinds=args.kinds, count=args.points)
    for name in args.parts:
        parts[name](args.data)


if __name__ == "__main__":
    main()
