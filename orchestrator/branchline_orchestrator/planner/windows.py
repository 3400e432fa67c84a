"""Which branches each node might hold for throughput, and a quick choice among them."""

import numpy as np

from branchline_orchestrator.planner.costs import Costs
from branchline_orchestrator.planner.flows import Windows, ceiling_per_ms
from branchline_orchestrator.planner.load import LEAST_MS

_HALVINGS = 10


def widest_windows(costs: Costs) -> Windows:
    """For each node, the runs of branches that fit and lie within no other that does."""
    return [
        [
            range(start, end)
            for start, end in enumerate(ends)
            if end > start and (not start or end > ends[start - 1])
        ]
        for ends in costs.furthest().T.tolist()
    ]


def windows_from(costs: Costs, starts: dict[int, int]) -> Windows:
    """One window a node: the widest that holds all that fits from its start, or else its first."""
    return [
        [window for window in choices if window.start <= starts.get(node, 0)][-1:] or choices[:1]
        for node, choices in enumerate(widest_windows(costs))
    ]


def sweep(costs: Costs) -> tuple[float, dict[int, int]]:
    """The best rate found with links left out, in requests a millisecond, and its windows' starts.

    For a given rate, every branch needs a known amount of work. Nodes take that work from the first
    branch on; next is always the node that its memory leaves least idle there.
    """
    rows = np.cumprod([1, *costs.passed.min(axis=1)[:-1]])[:, None]
    each_ms = np.maximum(rows * costs.step_ms, LEAST_MS / costs.branches)
    each_ms[0] += costs.decode_ms[0]
    elapsed_ms = np.vstack([np.zeros(costs.nodes), each_ms.cumsum(axis=0)])  # [cut, node]
    furthest, nodes, cuts = costs.furthest(), np.arange(costs.nodes), np.arange(costs.branches + 1)

    def cover(rate: float) -> dict[int, int]:
        starts: dict[int, int] = {}
        position = 0.0  # in branches
        while (cut := int(position + 1e-9)) < costs.branches:
            done_ms = elapsed_ms[cut] + (position - cut) * each_ms[cut]
            filled = np.minimum(rate * (elapsed_ms[furthest[cut], nodes] - done_ms), 1)
            filled[list(starts)] = 0
            node = int(np.lexsort((costs.memory_bytes, -filled))[0])
            if filled[node] <= 0 or furthest[cut, node] <= cut:
                return {}
            starts[node] = cut
            tired_at = np.interp(done_ms[node] + 1 / rate, elapsed_ms[:, node], cuts)
            position = min(float(tired_at), furthest[cut, node])
        return starts

    high = ceiling_per_ms(costs)
    low, best = high / 1000, (0.0, dict[int, int]())
    for _ in range(_HALVINGS):
        if starts := cover(rate := (low * high) ** 0.5):
            low, best = rate, (rate, starts)
        else:
            high = rate
    return best
