"""Chains: single routes that use each node once, and so never clash over memory."""

import math
from collections.abc import Sequence

import numpy as np

from branchline_orchestrator.planner.costs import Costs, Path
from branchline_orchestrator.planner.load import hop_load

UNSERVED_MS = 1e12  # an entry node with no route: worse than any route
_WIDTH = 8


def find_chains(costs: Costs, onward_ms: np.ndarray | None = None) -> list[dict[int, int]]:
    """A few good chains, each as its nodes' first cuts, by beam search.

    At each cut the beam keeps the quickest beginnings, judged with `onward_ms` as the time still to
    come, and also those that use up the least memory, which are the likeliest to finish at all.
    """
    furthest = costs.furthest()
    chains: list[dict[int, int]] = [{}]
    cuts, spent, rows = np.zeros(1, int), np.zeros(1), np.ones(1)
    # [chain, node]: the chain's time so far, and that of moving on to the node
    arriving = np.minimum(costs.entering_ms(), UNSERVED_MS).mean(axis=0)[None]
    for end in range(1, costs.branches + 1):
        total = arriving + rows[:, None] * costs.leg_ms[cuts, end]
        total[furthest[cuts] < end] = np.inf
        parents, nodes = np.nonzero(np.isfinite(total))
        time_ms, memory = total[parents, nodes], spent[parents] + costs.memory_bytes[nodes]
        left = rows[parents] * costs.left[cuts[parents], end, nodes]
        promise = time_ms if onward_ms is None else time_ms + left * onward_ms[end, nodes]
        kept = np.argsort(promise, kind="stable")[:_WIDTH]
        if end < costs.branches:
            kept = np.union1d(kept, np.lexsort((promise, memory))[:_WIDTH])
        grown = [{**chains[parents[k]], int(nodes[k]): int(cuts[parents[k]])} for k in kept]
        if end == costs.branches:
            return grown[:3]
        moving = time_ms[kept, None] + left[kept, None] * costs.transfer_ms[end, nodes[kept]]
        for row, chain in zip(moving, grown, strict=True):
            row[list(chain)] = np.inf
        chains += grown
        cuts = np.append(cuts, [end] * len(kept)).astype(int)
        spent, rows = np.append(spent, memory[kept]), np.append(rows, left[kept])
        arriving = np.vstack([arriving, moving])
    return []


def spread(costs: Costs, order: Sequence[int], overlapped: bool = False) -> Path:
    """The chain over exactly these nodes whose slowest stage is quickest; empty if none fits.

    A stage is a hop and its leg. Under load they are `overlapped`, and only the fuller one counts.
    """
    wires, furthest = costs.wires, costs.furthest()
    # By the cut reached and whether q8 is used up: the slowest stage, the sum, the rows left.
    best: dict[tuple[int, bool], tuple[float, float, float, Path]] = {(0, False): (0, 0, 1, ())}
    for previous, node in zip([order[0], *order], order, strict=False):
        reached: dict[tuple[int, bool], tuple[float, float, float, Path]] = {}
        for (start, used), (slowest, total, rows, path) in best.items():
            for lossy in {False, not used} if start < costs.branches else ():
                form = costs.leg(previous, node, start, start, lossy).form
                hop, trips = (form, start, previous, node), wires.trips[form, start]
                hop_ms = float(wires.hop_ms(*hop)) if start or lossy else 0.0
                _, (_, unpack_ms), (_, there_ms), (_, back_ms) = hop_load(costs, *hop)
                link_ms = max(there_ms, back_ms) if start else 0
                for end in range(start + 1, furthest[start, node] + 1):
                    compute_ms = trips * costs.leg_ms[start, end, node]
                    if math.isinf(time_ms := hop_ms + compute_ms):
                        continue
                    stage_ms = max(link_ms, unpack_ms + compute_ms) if overlapped else time_ms
                    option = (
                        max(slowest, rows * stage_ms),
                        total + rows * time_ms,
                        rows * trips * costs.left[start, end, node],
                        (*path, costs.leg(previous, node, start, end, lossy)),
                    )
                    state = (end, used or lossy)
                    reached[state] = min(reached.get(state, option), option)
        best = reached
    finished = [option for (cut, _), option in best.items() if cut == costs.branches]
    return min(finished)[-1] if finished else ()
