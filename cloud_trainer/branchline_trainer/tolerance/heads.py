"""Exits distilled from the model's own scores: pooled features, and one linear layer."""

import math
from collections.abc import Mapping

import numpy as np

from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Exit, TensorSpec
from branchline.exits import logits
from branchline.tensors import Array, Tensors
from branchline_trainer.cutting.source import open_session
from branchline_trainer.graphs import Draft, store_exit
from branchline_trainer.tolerance.recording import Runner

MOST_ROWS = 4000
_MOST_FEATURES = 1024  # where pooling can choose
_WIDEST = 4096
_DEEPEST = 12  # a label that is this far behind the best needs no closer fit


def rows_needed(classes: int) -> int:
    return max(200, 20 * classes)


class Pooling:
    """From the largest tensor at a cut to [rows, features]. `width` is 0 if that fails."""

    def __init__(self, crossing: Tensors, specs: Mapping[str, TensorSpec], attends: bool) -> None:
        name = max(crossing, key=lambda n: crossing[n].size * (crossing[n].dtype == np.float32))
        self.spec, shape = specs[name], crossing[name].shape
        self.draft, self.features, self.width = Draft(), name, 0
        stated = self.spec.shape or []
        fixed = [isinstance(size, int) for size in stated]
        if self.spec.datatype != "FP32" or len(stated) < 2:
            return
        add = self.draft.add
        if len(shape) == 3 and attends:  # the first token, since padding would shift a mean
            self.features, width = add("Gather", name, np.array(0), axis=1), shape[2] * fixed[2]
        elif len(shape) == 2:
            width = shape[1] * fixed[1]
        elif all(fixed[1:]):
            side = max(1, math.floor((_MOST_FEATURES / shape[1]) ** (1 / (len(shape) - 2))))
            windows = [math.ceil(size / side) for size in shape[2:]]
            pooled = add("AveragePool", name, kernel_shape=windows, strides=windows, ceil_mode=1)
            cells = (math.ceil(size / w) for size, w in zip(shape[2:], windows, strict=True))
            self.features, width = add("Flatten", pooled), shape[1] * math.prod(cells)
        else:
            self.features, width = (
                add("Flatten", add("GlobalAveragePool", name)),
                shape[1] * fixed[1],
            )
        self.width = width if width <= _WIDEST else 0


def distil(
    runner: Runner, poolings: Mapping[int, Pooling], rows: Array, blobs: BlobStore
) -> dict[int, Exit]:
    """An exit after each of these branches, at which the runner stops."""
    sessions = {}
    for branch, pooling in poolings.items():
        model = pooling.draft.model([pooling.spec], pooling.features)
        sessions[branch] = open_session(model, blobs.folder)

    def work(feed: Tensors) -> tuple[dict[int, Array], Array]:
        features = {}
        for branch, crossing in runner.walk(feed):
            if branch in sessions:
                name = poolings[branch].spec.name
                features[branch] = sessions[branch].run(None, {name: crossing[name]})[0]
        return features, logits(runner.spec, crossing[runner.spec.tensor])

    parts = runner.each_batch(work, rows, "distilling exits")
    targets = np.concatenate([scores for _, scores in parts])
    targets = np.maximum(targets - targets.max(1, keepdims=True), -_DEEPEST)
    targets -= targets.mean(1, keepdims=True)
    exits = {}
    for branch, pooling in sorted(poolings.items()):
        features = np.concatenate([found[branch] for found, _ in parts])
        if not (np.isfinite(features).all() and np.isfinite(targets).all()):
            continue
        scores = pooling.draft.add("Gemm", pooling.features, *_ridge(features, targets))
        if runner.spec.scores == "probabilities":
            scores = pooling.draft.add("Softmax", scores)
        exits[branch] = store_exit(
            f"cut-{branch}", pooling.draft.model([pooling.spec], scores), blobs
        )
    return exits


def _ridge(features: Array, targets: Array) -> tuple[Array, Array]:
    """Weights and bias, with the penalty that predicts each row best when it is left out."""
    centre, spread = features.mean(0), features.std(0)
    spread += 0.1 * spread.mean() + 1e-12  # a feature that is nearly always zero is mostly noise
    x, y = ((features - centre) / spread).astype(np.float64), targets - targets.mean(0)
    strengths, axes = np.linalg.eigh(x.T @ x)
    along = x @ axes
    pulls, squares = along.T @ y, along**2

    def left_out_error(penalty: float) -> float:
        shrink = 1 / (strengths + penalty)
        leverage = squares @ shrink + 1 / len(x)
        misses = (y - along @ (shrink[:, None] * pulls)) / (1 - leverage)[:, None]
        return float((misses**2).sum())

    penalty = min(len(x) * np.logspace(-4, 1, 6), key=left_out_error)
    weights = axes @ (pulls / (strengths + penalty)[:, None]) / spread[:, None]
    return weights.astype(np.float32), (targets.mean(0) - centre @ weights).astype(np.float32)
