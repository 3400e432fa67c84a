"""How well clusters match known classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Scores:
    acc: float
    nmi: float
    ari: float
    precision: float
    f_measure: float

    def named(self) -> dict[str, float]:
        names = ("ACC", "NMI", "ARI", "precision", "F-measure")
        return dict(zip(names, vars(self).values(), strict=True))


def score(truth: ArrayLike, labels: ArrayLike) -> Scores:
    """Both hold whole numbers, for at least one row, with -1 for noise.

    NMI and ARI count noise as one more class. In the other three, noise matches only noise.
    """
    class_names, classes = np.unique(np.asarray(truth), return_inverse=True)
    cluster_names, clusters = np.unique(np.asarray(labels), return_inverse=True)
    rows = len(classes)
    pairs, shared = np.unique(classes * len(cluster_names) + clusters, return_counts=True)
    i, j = np.divmod(pairs, len(cluster_names))
    a, b = np.bincount(classes), np.bincount(clusters)

    information = (shared * np.log(shared / a[i] * (rows / b[j]))).sum() / rows
    entropies = _entropy(a) * _entropy(b)
    nmi = information / np.sqrt(entropies) if entropies else float(len(a) == len(b))
    chance = _pairs(a) * _pairs(b) / max(rows * (rows - 1) / 2, 1)
    room = (_pairs(a) + _pairs(b)) / 2 - chance
    ari = (_pairs(shared) - chance) / room if room else 1.0

    allowed = (class_names[i] == -1) == (cluster_names[j] == -1)
    i, j, shared = i[allowed], j[allowed], shared[allowed]
    majority, best_f = np.zeros(len(b), np.int64), np.zeros(len(a))
    np.maximum.at(majority, j, shared)
    np.maximum.at(best_f, i, 2 * shared / (a[i] + b[j]))
    return Scores(
        acc=_best_matching(i, j, shared) / rows,
        nmi=float(np.clip(nmi, 0, 1)),
        ari=float(ari),
        precision=float(majority.sum() / rows),
        f_measure=float((a * best_f).sum() / rows),
    )


def _entropy(sizes: Counts) -> float:
    shares = sizes / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def _pairs(sizes: Counts) -> float:
    return float((sizes * (sizes - 1)).sum() / 2)


def _best_matching(i: Counts, j: Counts, shared: Counts) -> int:
    """The most rows that a one-to-one map covers. Sparse, since both sides may be many."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(shared):
        return 0
    if i.max() > j.max():
        i, j = j, i
    # Each of the fewer gets a spare partner worth nothing, so that all of them can be matched.
    spare = np.arange(i.max() + 1)
    places = np.r_[i, spare].astype(np.int32), np.r_[j, j.max() + 1 + spare].astype(np.int32)
    worth = csr_array((np.r_[shared + 1.0, np.ones(len(spare))], places))
    matched = min_weight_full_bipartite_matching(worth, maximize=True)
    return int(worth[matched].sum()) - len(spare)
