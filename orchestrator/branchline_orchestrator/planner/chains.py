"""Chains: single routes that use each node once, and so never clash over memory."""

from collections.abc import Sequence

import numpy as np

from branchline_orchestrator.planner.costs import Costs, Leg, Path

UNSERVED_MS = 1e12  # an entry node with no route: worse than any route
_WIDTH = 8


def find_chains(costs: Costs, onward_ms: np.ndarray | None = None) -> list[dict[int, int]]:
    """A few good chains, each as its nodes' first cuts, by beam search.

    At each cut the beam keeps the quickest beginnings, judged with `onward_ms` as the time still to
    come, and also those that use up the least memory, which are the likeliest to finish at all.
    """
    reach = costs.reach()
    chains: list[dict[int, int]] = [{}]
    cuts = np.zeros(1, int)
    spent = np.zeros(1)
    # [chain, node]: the chain's time so far, and that of moving on to the node
    arriving = np.minimum(costs.entering_ms(), UNSERVED_MS).mean(axis=0)[None]
    for end in range(1, costs.branches + 1):
        total = arriving + costs.elapsed_ms[end] - costs.elapsed_ms[cuts]
        total[reach[cuts] < end] = np.inf
        parents, nodes = np.nonzero(np.isfinite(total))
        time_ms, memory = total[parents, nodes], spent[parents] + costs.memory_bytes[nodes]
        promise = time_ms if onward_ms is None else time_ms + onward_ms[end, nodes]
        kept = np.argsort(promise, kind="stable")[:_WIDTH]
        if end < costs.branches:
            kept = np.union1d(kept, np.lexsort((promise, memory))[:_WIDTH])
        grown = [{**chains[parents[k]], int(nodes[k]): int(cuts[parents[k]])} for k in kept]
        if end == costs.branches:
            return grown[:3]
        moving = time_ms[kept, None] + costs.transfer_ms[end, nodes[kept]]
        for row, chain in zip(moving, grown, strict=True):
            row[list(chain)] = np.inf
        chains += grown
        cuts = np.append(cuts, [end] * len(kept)).astype(int)
        spent = np.append(spent, memory[kept])
        arriving = np.vstack([arriving, moving])
    return []


def spread(costs: Costs, order: Sequence[int]) -> Path:
    """The chain over exactly these nodes whose slowest stage is quickest; empty if none fits."""
    reach = costs.reach()
    best: dict[int, tuple[float, float, Path]] = {0: (0.0, 0.0, ())}  # by the cut reached
    for previous, node in zip([order[0], *order], order, strict=False):
        reached: dict[int, tuple[float, float, Path]] = {}
        for start, (slowest, total, path) in best.items():
            for end in range(start + 1, reach[start, node] + 1 if start < costs.branches else 0):
                leg = Leg(node, start, end)
                stage = costs.latency_ms(previous, (leg,))
                option = (max(slowest, stage), total + stage, (*path, leg))
                reached[end] = min(reached.get(end, option), option)
        best = reached
    return best[costs.branches][2] if costs.branches in best else ()
