"""Which examples serve which purpose. No example serves two."""

import math
from dataclasses import dataclass

import numpy as np

from branchline.errors import InvalidInput
from branchline.tensors import Array
from branchline_trainer.training.dataset import Dataset

_HELD_OUT, _CALIBRATING, _WATCHED = 0.2, 0.2, 0.1  # each of the examples that are still left
_MOST_APART, _MOST_WATCHED = 5000, 2000  # more would hardly sharpen a figure
_LEAST_WATCHED = 30


@dataclass(frozen=True)
class Partition:
    held_out: Array  # measure the accuracy
    calibrating: Array  # set the exits' thresholds
    watched: Array  # choose the best epoch
    learning: Array


def partition(dataset: Dataset, seed: int, needed: int = 0) -> Partition:
    """`needed` is how many distinct examples the tolerance takes, if there is one."""
    random, rest = np.random.default_rng(seed), np.arange(len(dataset.targets))

    def take(count: float) -> Array:
        nonlocal rest
        apart, rest = _set_apart(rest, dataset.targets, math.ceil(count), random)
        return apart

    held_out = take(min(_HELD_OUT * len(rest), _MOST_APART))
    calibrating = watched = rest[:0]
    if needed:
        most = len(rest) // 2
        count = min(max(needed, min(_CALIBRATING * len(rest), _MOST_APART)), most)
        calibrating = take(count)
        while (found := _distinct(dataset, calibrating)) < needed:
            if len(calibrating) >= most or not len(
                more := take(min(count, most - len(calibrating)))
            ):
                raise InvalidInput(
                    f"this tolerance needs {needed:,} distinct examples that are not learned from, "
                    f"and the data can spare {found:,}; give more examples or a larger --tolerance"
                )
            calibrating, count = np.concatenate([calibrating, more]), 2 * count
    if _WATCHED * len(rest) >= _LEAST_WATCHED:
        watched = take(min(_WATCHED * len(rest), _MOST_WATCHED))
    return Partition(held_out, calibrating, watched, rest)


def _distinct(dataset: Dataset, rows: Array) -> int:
    return len({hash(dataset.inputs[row].astype(np.float32).tobytes()) for row in rows})


def _set_apart(
    rows: Array, classes: Array, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Up to `count` rows, with each class in proportion, and the rest, which keeps every class."""
    rows = random.permutation(rows)
    targets = classes[rows]
    order, counts = np.argsort(targets, kind="stable"), np.bincount(targets)
    rank = np.empty(len(rows))  # how far through its class each row comes
    rank[order] = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    lateness = np.where(rank > 0, (rank + 0.5) / counts[targets], 0)
    count = min(count, int((rank > 0).sum()))
    apart = np.zeros(len(rows), bool)
    apart[np.argsort(-lateness, kind="stable")[:count]] = True
    return rows[apart], rows[~apart]
