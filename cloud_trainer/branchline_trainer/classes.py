"""Finding the output that scores the classes, and how to read it."""

from collections.abc import Sequence

import numpy as np

from branchline.bundle.manifest import ClassOutput
from branchline.errors import InvalidInput
from branchline.tensors import Array
from branchline_trainer.cutting.dataflow import Dataflow
from branchline_trainer.cutting.samples import Trial


def class_output(
    flow: Dataflow, trials: Sequence[Trial], labels: Sequence[str] | None
) -> ClassOutput | None:
    """The first output that scores `labels`. Without labels, the only one that could be scores."""
    counts = {
        name: count
        for name in flow.outputs
        if (count := _classes([trial.answer[name] for trial in trials]))
    }
    if labels is None:
        if len(counts) != 1 or len(flow.outputs) != 1:
            return None
        labels = [str(index) for index in range(*counts.values())]
    name = next((name for name, count in counts.items() if count == len(labels)), None)
    if name is None and counts:
        scored = ", ".join(f"{count} in {name!r}" for name, count in counts.items())
        raise InvalidInput(f"there are {len(labels)} labels, but the model scores {scored}")
    if name is None:
        found = ", ".join(f"{name} {list(a.shape)}" for name, a in trials[0].answer.items())
        raise InvalidInput(
            f"labels need an output of [rows, classes] scores; the model gives {found}"
        )
    scores = np.concatenate([trial.answer[name].reshape(-1, len(labels)) for trial in trials])
    scores = scores[np.isfinite(scores).all(1)]
    last = flow.producer(name)
    while last is not None and last.op_type in (
        "Cast",
        "Flatten",
        "Identity",
        "Reshape",
        "Squeeze",
    ):
        last = flow.producer(last.input[0])
    are_probabilities = (last is not None and last.op_type in ("Sigmoid", "Softmax")) or (
        scores.size and scores.min() >= -1e-6 and np.allclose(scores.sum(1), 1, atol=0.02)
    )
    return ClassOutput(
        tensor=name, labels=list(labels), scores="probabilities" if are_probabilities else "logits"
    )


def _classes(runs: list[Array]) -> int | None:
    """How many classes an output scores: beside its rows, it has one axis longer than 1."""
    axes = {tuple(size for size in run.shape[run.ndim > 1 :] if size != 1) for run in runs}
    if runs[0].dtype.kind != "f" or len(axes) != 1 or len(sizes := axes.pop()) != 1:
        return None
    return int(sizes[0])
