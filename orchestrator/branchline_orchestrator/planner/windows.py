"""Which branches each node might hold for throughput, and a quick choice among them."""

from collections.abc import Sequence

import numpy as np

from branchline_orchestrator.planner.costs import Costs
from branchline_orchestrator.planner.flows import Windows, ceiling_per_ms
from branchline_orchestrator.planner.load import LEAST_MS

_HALVINGS = 10
_AVOIDED = 2 / 3  # of the cuts, the heaviest
_ROOMS = (0.2, 0.5, 0.8)  # quantiles of the nodes' memory: the most that a piece may need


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


def sweeps(costs: Costs) -> list[dict[int, int]]:
    """Windows' starts from sweeps that avoid ever more of the cuts where many bytes cross."""
    crossing = np.where(costs.wires.offered, costs.wires.sent_bytes, np.inf).min(axis=0)
    heaviest_first = 1 + np.argsort(-(crossing * _rows(costs))[1:], kind="stable")
    found = []
    for room in (0, *np.quantile(costs.memory_bytes, _ROOMS)):
        cuts = list(range(costs.branches + 1))
        for cut in heaviest_first[: round(_AVOIDED * costs.branches)]:
            at = cuts.index(cut)
            if costs.need_bytes[cuts[at - 1], cuts[at + 1]] <= room:
                del cuts[at]
        if (starts := sweep(costs, cuts)[1]) not in found:
            found.append(starts)
    return found


def sweep(costs: Costs, cuts: Sequence[int]) -> tuple[float, dict[int, int]]:
    """The best rate found with links left out, in requests a millisecond, and its windows' starts.

    For a given rate, each piece between two of `cuts` needs a known amount of work. Nodes take that
    work from the first piece on; next is always the node that its memory leaves least idle there.
    """
    each_ms = np.maximum(_rows(costs)[:, None] * costs.step_ms, LEAST_MS / costs.branches)
    each_ms[0] += costs.decode_ms[0]
    elapsed_ms = np.vstack([np.zeros(costs.nodes), each_ms.cumsum(axis=0)])[list(cuts)]
    furthest = np.searchsorted(cuts, costs.furthest()[list(cuts[:-1])], side="right") - 1
    nodes, pieces = np.arange(costs.nodes), np.arange(len(cuts))

    def cover(rate: float) -> dict[int, int]:
        starts: dict[int, int] = {}
        position = 0.0
        while (at := int(position + 1e-9)) < pieces[-1]:
            done_ms = elapsed_ms[at] + (position - at) * (elapsed_ms[at + 1] - elapsed_ms[at])
            filled = np.minimum(rate * (elapsed_ms[furthest[at], nodes] - done_ms), 1)
            filled[list(starts)] = 0
            node = int(np.lexsort((costs.memory_bytes, -filled))[0])
            if filled[node] <= 0 or furthest[at, node] <= at:
                return {}
            starts[node] = cuts[at]
            tired_at = np.interp(done_ms[node] + 1 / rate, elapsed_ms[:, node], pieces)
            position = min(float(tired_at), furthest[at, node])
        return starts

    high = ceiling_per_ms(costs)
    low, best = high / 1000, (0.0, dict[int, int]())
    for _ in range(_HALVINGS):
        if starts := cover(rate := (low * high) ** 0.5):
            low, best = rate, (rate, starts)
        else:
            high = rate
    return best


def _rows(costs: Costs) -> np.ndarray:
    """The share of requests that reach each branch, if no node refuses an exit."""
    return np.cumprod([1, *costs.passed.min(axis=1)[:-1]])
