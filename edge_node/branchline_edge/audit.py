"""Checks a sample of live answers against the exact ones, and notices drift past the tolerance.

The test is a CUSUM of "twice the tolerance" against "the tolerance". It forgets a good past, so a
late drift shows as quickly as an early one. While it has any evidence, more rows are checked.
"""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Awaitable, Callable

import numpy as np

from branchline.bundle.manifest import Manifest
from branchline.cascade import DEGRADED, FINAL, LOSSY, ORIGIN, origin_name
from branchline.errors import BranchlineError
from branchline.tensors import Array, Tensors

CALM_SHARE = 0.02
ALERT_SHARE = 0.25
EVIDENCE = math.log(2000)  # at the tolerance itself, some 2,000 differences pass per false alarm
_AT_ONCE = 4


class Drift:
    def __init__(self, tolerance: float) -> None:
        broken = min(2 * tolerance, (1 + tolerance) / 2)
        self._per_difference = math.log(broken / tolerance)
        self._per_agreement = math.log((1 - broken) / (1 - tolerance))
        self.evidence = 0.0
        self._rows = 0
        self._blamed: Counter[str] = Counter()

    def add(self, agreeing: int, blamed: list[str]) -> tuple[str, str] | None:
        """Count checked rows. Once the tolerance is broken, return the worst step, and why."""
        self.evidence += agreeing * self._per_agreement + len(blamed) * self._per_difference
        self._rows += agreeing + len(blamed)
        self._blamed.update(blamed)
        if 0 < self.evidence < EVIDENCE:
            return None
        verdict = None
        if self.evidence > 0:
            ((step, count),) = self._blamed.most_common(1)
            verdict = step, f"it changed {count} of the last {self._rows} answers checked"
        self.evidence, self._rows, self._blamed = 0, 0, Counter()
        return verdict


class Audit:
    def __init__(
        self,
        manifest: Manifest,
        tolerance: float,
        exact: Callable[[Tensors], Awaitable[Array]],
        withdraw: Callable[[str, str], None],
    ) -> None:
        self.checked = self.differing = 0
        self._manifest, self._exact, self._withdraw = manifest, exact, withdraw
        self._drift = Drift(tolerance)
        self._random = np.random.default_rng()
        self._running: set[asyncio.Task[None]] = set()

    def observe(self, inputs: Tensors, result: Tensors, scores: Array) -> None:
        """Sample a batch that was free to use lossy steps; `scores` is [rows, labels]."""
        share = ALERT_SHARE if self._drift.evidence else CALM_SHARE
        picked = self._random.random(len(scores)) < share
        if not picked.any() or len(self._running) >= _AT_ONCE:
            return
        origin = result.get(ORIGIN, np.full(len(scores), FINAL))
        picked &= origin < DEGRADED  # those promise nothing
        lossy = picked & (origin != FINAL)
        exact_rows = int(picked.sum() - lossy.sum())
        if not lossy.any():
            self._count(exact_rows, [])
            return
        sample = inputs if lossy.all() else {name: array[lossy] for name, array in inputs.items()}
        task = asyncio.create_task(self._check(sample, scores[lossy], origin[lossy], exact_rows))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _check(self, inputs: Tensors, scores: Array, origin: Array, exact_rows: int) -> None:
        with contextlib.suppress(BranchlineError):
            exact = (await self._exact(inputs)).reshape(scores.shape)
            wrong = origin[exact.argmax(axis=1) != scores.argmax(axis=1)].tolist()
            blamed = ["q8" if code & LOSSY else origin_name(self._manifest, code) for code in wrong]
            self._count(exact_rows + len(origin) - len(wrong), blamed)

    def _count(self, agreeing: int, blamed: list[str]) -> None:
        self.checked += agreeing + len(blamed)
        self.differing += len(blamed)
        if verdict := self._drift.add(agreeing, blamed):
            self._withdraw(*verdict)
