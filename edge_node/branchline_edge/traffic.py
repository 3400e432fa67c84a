"""What one model's requests at this node are like, and which lossy steps they may still use."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from branchline.bundle.manifest import Manifest
from branchline.cascade import DEGRADED, FINAL, origin_name
from branchline.tensors import Array
from branchline.wire import control_pb2 as wire

log = logging.getLogger(__name__)

_WINDOW_ROWS = 200  # sizes and shares are judged over at least this many rows


class Traffic:
    def __init__(
        self, name: str, release: str, manifest: Manifest, changed: Callable[[], None]
    ) -> None:
        self.report = wire.Traffic(release=release)
        self.exits = 0  # as in a frame
        self.lossy = False
        self._name, self._manifest, self._changed = name, manifest, changed
        self._ruled_out: set[str] = set()
        self._profiled_bytes = manifest.picture.size if manifest.picture else manifest.input_bytes
        self._rows = self._bytes = 0
        self._origins = np.zeros(256, np.int64)
        self._window_start = self._origins.copy()
        self.rule_out(())

    def rule_out(self, names: Iterable[str]) -> None:
        self._ruled_out.update(names)
        branches = self._manifest.branches
        self.lossy = "q8" not in self._ruled_out and any(branch.q8 for branch in branches)
        self.exits = sum(
            1 << number
            for number, exit in enumerate(branch.exit for branch in branches)
            if exit and exit.threshold is not None and exit.name not in self._ruled_out
        )

    def withdraw(self, name: str, evidence: str) -> None:
        if name not in self._ruled_out:
            log.warning(
                "%s no longer uses %s, which broke the tolerance: %s", self._name, name, evidence
            )
            self.rule_out([name])
            self.report.withdrawn[name] = evidence
            self._changed()

    def count_input(self, rows: int, size: int) -> None:
        self._rows += rows
        self._bytes += size

    def count_answers(self, rows: int, origin: Array | None) -> None:
        """For a batch that was free to use the exits."""
        if origin is None:
            self._origins[FINAL] += rows
        else:
            np.add.at(self._origins, origin, 1)

    def answers(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for code in np.flatnonzero(self._origins).tolist():
            name = "degraded" if code & DEGRADED else origin_name(self._manifest, code)
            found[name] += int(self._origins[code])
        return found

    def review(self) -> wire.Traffic:
        """Bring the report up to date, where the traffic is clearly unlike what it says."""
        if self._rows >= _WINDOW_ROWS // 10:
            size, self._rows, self._bytes = self._bytes / self._rows, 0, 0
            if not 2 / 3 < size / (self.report.input_bytes or self._profiled_bytes or 1) < 3 / 2:
                self.report.input_bytes = size
        counts = (self._origins - self._window_start)[:DEGRADED].reshape(2, -1).sum(axis=0)
        if counts.sum() >= _WINDOW_ROWS:
            self._window_start = self._origins.copy()
            for number, exit in enumerate(branch.exit for branch in self._manifest.branches):
                # An exit that answered nothing may just not be loaded on the route.
                if exit and counts[number] and (reached := counts[number:].sum()) >= 50:
                    share = float(counts[number] / reached)
                    if abs(share - self.report.shares.get(exit.name, exit.share)) > 0.1:
                        self.report.shares[exit.name] = share
        return self.report
