"""One batch on its way past a model's exits: which rows have their answers, and which go on.

A result is the model's outputs if no exit had a say. Otherwise it is the scores and ORIGIN, a byte
for each row: the branch whose exit answered, or FINAL, with the flags LOSSY and DEGRADED.
"""

import numpy as np

from branchline.bundle.manifest import MAX_BRANCHES, ClassOutput, Manifest
from branchline.exits import margins
from branchline.tensors import Array, Tensors

ORIGIN = "\0origin"
FINAL = MAX_BRANCHES - 1  # the last branch has no exit; this also masks the flags off
LOSSY = 64  # the row crossed a quantised hop
DEGRADED = 128  # nothing was sure of the row, and nothing better was to be had in time


class Cascade:
    __slots__ = ("_best", "_manifest", "_open", "_origin", "_scores", "result", "tensors")

    def __init__(self, manifest: Manifest, tensors: Tensors) -> None:
        self.tensors = tensors  # of the rows that are still open, at the cut reached
        self.result: Tensors | None = None  # once none is
        self._manifest = manifest
        self._best = -1.0  # the agreement of the best scores that the open rows have had

    @property
    def can_degrade(self) -> bool:
        return self._best >= 0

    @property
    def open_rows(self) -> int:
        """How many rows go on; 0 if no exit has had a say, and all do."""
        return len(self._open) if self.can_degrade else 0

    def offer(self, branch: int, scores: Array, may_answer: bool = True) -> None:
        """Take the scores that the branch's exit gave the open rows."""
        exit = self._manifest.branches[branch].exit
        assert exit is not None
        threshold = exit.threshold if may_answer and exit.threshold is not None else np.nan
        sure = margins(self._spec, scores) >= threshold
        self._take(scores, np.full(len(sure), branch, np.uint8), sure, exit.agreement)

    def settle(self, result: Tensors, guard: float | None = None) -> None:
        """Take the open rows' result. With a `guard` it crossed a lossy hop: some may stay."""
        if guard is None and not self.can_degrade:
            self.result = result
            return
        scores = result[self._spec.tensor].reshape(-1, len(self._spec.labels))
        origin = result.get(ORIGIN, np.full(len(scores), FINAL, np.uint8))
        sure, agreement = origin < DEGRADED, 1.0
        if late := not sure.all():
            branch = origin[~sure][0] & FINAL
            if branch != FINAL and (exit := self._manifest.branches[branch].exit):
                agreement = exit.agreement
        if guard is not None:
            sure &= margins(self._spec, scores) >= guard
            origin = origin | LOSSY
        self._take(scores, origin, sure, agreement)
        if late:
            self.close()

    def close(self) -> None:
        """End here. Rows still open get the best scores that they have had, marked DEGRADED."""
        self.result = {self._spec.tensor: self._scores, ORIGIN: self._origin}

    @property
    def _spec(self) -> ClassOutput:
        assert isinstance(self._manifest.output, ClassOutput)
        return self._manifest.output

    def _take(self, scores: Array, origin: Array, sure: Array, agreement: float) -> None:
        scores = scores.reshape(len(sure), -1)
        origin = np.where(sure, origin, origin | DEGRADED)
        if not self.can_degrade:
            self._scores, self._origin = np.array(scores), origin
            self._open: Array = np.arange(len(sure))
        else:
            better = sure | (agreement > self._best)
            self._scores[self._open[better]] = scores[better]
            self._origin[self._open[better]] = origin[better]
        self._best = max(self._best, agreement)
        if (answered := np.count_nonzero(sure)) == len(sure):
            self.close()
        elif answered:
            self._open = self._open[~sure]
            self.tensors = {name: array[~sure] for name, array in self.tensors.items()}


def origin_name(manifest: Manifest, origin: int) -> str:
    """The name of the exit that a row's ORIGIN stands for."""
    exit = None if origin & FINAL == FINAL else manifest.branches[origin & FINAL].exit
    return exit.name if exit else "final"
