"""The search for the routes of least total latency over all entry nodes.

Routes share memory, so they cannot be chosen apart. Each node holds one *window*: the branches
from some cut on, as far as its memory lasts. Given the windows, one dynamic programme finds every
entry node's best route. The search is a branch and bound over where windows start. A node whose
start is still open may run any leg that some window of its allows, which gives a lower bound; if
its legs then fit no single window, its range of starts is divided. With memory to spare, the first
bound is already the answer.

The problem is NP-hard, so the search has a budget, counted in work and not in time so that the
result depends on the input alone. Good chains found beforehand give it an answer to fall back on.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from branchline_orchestrator.planner.chains import UNSERVED_MS, find_chains
from branchline_orchestrator.planner.costs import Costs, Leg, Path, Paths, spans

_BUDGET = 60_000_000  # in pairs of nodes looked at; about a quarter of a second
_STEP_OVERHEAD = 3_000  # what one step of the dynamic programme costs besides, in the same unit


class _Bound(NamedTuple):
    total_ms: float
    paths: Paths
    low: np.ndarray  # each node's window starts between these two cuts
    high: np.ndarray
    clashes: dict[int, int]  # nodes whose legs fit no one window, with their first cut in use
    onward_ms: np.ndarray  # [cut, node]: the least time to finish after leaving the node there


class Search:
    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._reach = costs.reach()
        self._entering_ms = costs.entering_ms()
        self._solves_left = _BUDGET // (costs.branches * (_STEP_OVERHEAD + costs.nodes**2))

    def run(self, starts: dict[int, int] | None = None) -> tuple[Paths, bool]:
        """The best routes found, and whether they are proven best. `starts` fixes some windows."""
        costs = self._costs
        low, high = np.zeros(costs.nodes, int), np.full(costs.nodes, costs.branches - 1)
        root = self._solve(*_fixed(low, high, starts or {}))
        if not root.clashes:
            return root.paths, True
        best = self._settle(root)
        for chain in [] if starts else find_chains(costs, root.onward_ms):
            settled = self._settle(self._solve(*_fixed(low, high, chain)))
            best = min(best, settled, key=lambda bound: bound.total_ms)

        heap = [(root.total_ms, 0, root)]
        while heap and heap[0][0] < best.total_ms - 1e-9:
            if self._solves_left <= 0:
                return best.paths, False
            for child in self._divide(heapq.heappop(heap)[2]):
                if child.total_ms < best.total_ms:
                    if child.clashes:  # of equal bounds, the deepest goes first
                        heapq.heappush(heap, (child.total_ms, self._solves_left, child))
                    else:
                        best = child
        return best.paths, True

    def _divide(self, bound: _Bound) -> Iterator[_Bound]:
        """Two problems that between them allow every window but neither the present clash."""
        node, cut = next(iter(bound.clashes.items()))
        low, high = bound.low.copy(), bound.high.copy()
        high[node], low[node] = cut, cut + 1
        yield self._solve(bound.low, high)
        yield self._solve(low, bound.high)

    def _settle(self, bound: _Bound) -> _Bound:
        """Give each clashing node the window that most of its work lies in, until none clashes."""
        cuts = np.arange(self._costs.branches)
        while bound.clashes:
            covered = {node: np.zeros(len(cuts)) for node in bound.clashes}
            for path in bound.paths.values():
                for node, start, end in path:
                    if node in covered:
                        covered[node] += (cuts <= start) & (self._reach[:, node] >= end)
            starts = {
                node: int(np.clip(count.argmax(), bound.low[node], bound.high[node]))
                for node, count in covered.items()
            }
            bound = self._solve(*_fixed(bound.low, bound.high, starts))
        return bound

    def _solve(self, low: np.ndarray, high: np.ndarray) -> _Bound:
        """Every entry node's best route, backwards from the last cut."""
        self._solves_left -= 1
        costs, last = self._costs, self._costs.branches
        cuts, nodes = np.arange(last + 1)[:, None], np.arange(costs.nodes)
        furthest = np.where(cuts[:-1] >= low, self._reach[np.minimum(cuts[:-1], high), nodes], 0)

        onward_ms = np.zeros((last + 1, costs.nodes))
        ending_ms = costs.elapsed_ms.copy()  # [cut, node]: elapsed, plus onward once it is known
        leg_end, next_node = np.empty((2, last, costs.nodes), int)
        for cut in range(last - 1, -1, -1):
            ends = np.where(cuts[cut + 1 :] <= furthest[cut], ending_ms[cut + 1 :], np.inf)
            leg_end[cut] = last - ends[::-1].argmin(axis=0)  # of equal legs, the longest
            starting_ms = ends.min(axis=0) - costs.elapsed_ms[cut]
            moves = (costs.transfer_ms[cut] if cut else self._entering_ms) + starting_ms
            next_node[cut] = moves.argmin(axis=1)
            onward_ms[cut] = moves[nodes, next_node[cut]]
            ending_ms[cut] += onward_ms[cut]

        paths = _trace(np.isfinite(onward_ms[0]), next_node.tolist(), leg_end.tolist())
        clashes = {
            node: start
            for node, (start, end) in spans(paths).items()
            if end > furthest[start, node]
        }
        total_ms = float(np.minimum(onward_ms[0], UNSERVED_MS).sum())
        return _Bound(total_ms, paths, low, high, clashes, onward_ms)


def _fixed(
    low: np.ndarray, high: np.ndarray, starts: dict[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    low, high = low.copy(), high.copy()
    for node, start in starts.items():
        low[node] = high[node] = start
    return low, high


def _trace(served: np.ndarray, next_node: list[list[int]], leg_end: list[list[int]]) -> Paths:
    tails: dict[tuple[int, int], Path] = {}

    def tail(cut: int, holder: int) -> Path:
        if cut == len(leg_end):
            return ()
        node = next_node[cut][holder]
        if (cut, node) not in tails:
            end = leg_end[cut][node]
            tails[cut, node] = (Leg(node, cut, end), *tail(end, node))
        return tails[cut, node]

    return {source: tail(0, source) for source in np.flatnonzero(served).tolist()}
