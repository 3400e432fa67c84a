"""From float weights to int8, with one step for each row."""

import numpy as np

from branchline.tensors import Array

_DAMPING = 0.02  # of each input's variance: the samples show only part of what will come


def rounded(
    weights: Array, least_step: Array | float = 0, covariance: Array | None = None
) -> tuple[Array, Array]:
    """The integers and the steps.

    With the `covariance` of the inputs, each weight's rounding error is made up for by weights
    that are yet to be rounded and whose inputs move with its own, as GPTQ does.
    """
    steps = np.maximum(np.abs(weights).max(1) / 127, np.maximum(least_step, 1e-20))
    levels = weights / steps[:, None]
    if covariance is not None and (variances := np.diag(covariance)).max() > 0:
        order = np.argsort(-variances)
        damped = covariance + np.diag(_DAMPING * np.abs(variances) + 1e-4 * variances.mean())
        # damped = factor @ factor.T with an upper factor, so a column answers for earlier ones.
        factor = np.linalg.cholesky(damped[np.ix_(order[::-1], order[::-1])])[::-1, ::-1]
        feedback = np.ascontiguousarray((factor / np.diag(factor)).T, np.float32)
        columns = np.ascontiguousarray(levels.T[order], np.float32)
        errors = np.zeros_like(columns)
        for i, column in enumerate(columns):
            made = np.clip(np.rint(column + feedback[i, :i] @ errors[:i]), -127, 127)
            errors[i], levels[:, order[i]] = column - made, made
    return np.rint(levels).astype(np.int8), steps.astype(np.float32)
