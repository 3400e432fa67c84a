"""How sure an answer is. The trainer sets thresholds with these, and nodes apply them."""

import numpy as np

from branchline.bundle.manifest import ClassOutput
from branchline.tensors import Array

REFERENCE = ""  # in an exit's check, the name of the original's scores; no input can have it


def logits(spec: ClassOutput, scores: Array) -> Array:
    """[rows, labels], on a scale where a difference is the logarithm of a ratio of odds."""
    scores = scores.reshape(-1, len(spec.labels)).astype(np.float32, copy=False)
    return scores if spec.scores == "logits" else np.log(np.maximum(scores, 1e-30))


def margins(spec: ClassOutput, scores: Array) -> Array:
    """How far each row's best label is ahead of its second. NaN stays NaN, and passes no test."""
    top = np.partition(logits(spec, scores), -2, axis=1)
    with np.errstate(invalid="ignore"):
        return np.asarray(top[:, -1] - top[:, -2])


def score_error(spec: ClassOutput, scores: Array, reference: Array) -> float:
    """The root mean square difference of logits, less what shifts a whole row."""
    return float(np.sqrt((logits(spec, scores) - logits(spec, reference)).var(axis=1).mean()))
