"""The greatest flow of rows through branches, nodes and links, and the chains that make it up.

A vertex is a branch about to run on a node, in one of two layers: before and after the one q8 hop
that a route may have. An edge runs the branch and then stays on the node or crosses a link. Exits
shrink the flow along an edge, and resent rows swell it. A node with several windows to choose from
gets a binary variable for each.
"""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from branchline_orchestrator.planner.costs import Costs, Leg, Path
from branchline_orchestrator.planner.load import LEAST_MS, hop_load
from branchline_orchestrator.planner.programme import Programme
from branchline_orchestrator.planner.wires import Form

HOP_PENALTY = 0.005  # a further hop must gain this share of the flow that takes it
_MOST_CROSSINGS = 1500
_TRICKLE = 1e-4  # of the whole flow

Windows: TypeAlias = list[list[range]]  # for each node, the runs of branches that it might hold


class Flow(NamedTuple):
    chains: list[Path]
    starts: dict[int, int]  # of the windows chosen
    rate: float  # requests a millisecond
    proven: bool


class _Edges(NamedTuple):
    """An edge with branch -1 is a request's entry."""

    layer: np.ndarray
    branch: np.ndarray
    node: np.ndarray
    target: np.ndarray
    lossy: np.ndarray


def ceiling_per_ms(costs: Costs) -> float:
    """What the nodes would serve between them if memory and links were no limit."""
    return float((1 / np.maximum(costs.leg_ms[0, -1], LEAST_MS)).sum())


def greatest_flow(costs: Costs, windows: Windows, source: int | None = None) -> Flow:
    """Requests enter at `source`, or else wherever suits best."""
    held = np.zeros((costs.branches, costs.nodes), bool)
    for number, choices in enumerate(windows):
        for window in choices:
            held[window, number] = True
    edges, complete = _edges(costs, held, source)
    layer, branch, node, target, lossy = edges
    if not (branch < 0).any():
        return Flow([], {}, 0, True)
    cut, entry, crossing = branch + 1, branch < 0, node != target
    passed = np.where(entry, 1, costs.passed[branch, node])
    form = costs.wires.exact_form[cut % costs.branches, node, target] + Form.Q8.value * lossy
    gain = passed * costs.wires.trips[form, cut % costs.branches]

    programme, unit = Programme(), ceiling_per_ms(costs)  # flows are shares of this rate
    flows = programme.variables(entry - HOP_PENALTY * crossing * passed)
    shape = (2, costs.branches, costs.nodes)
    vertices = programme.rows(int(np.prod(shape)), 0, 0).reshape(shape)
    runs, goes_on = ~entry, cut < costs.branches
    programme.add(vertices[layer, branch, node][runs], flows[runs], -1)
    heads = vertices[(layer + lossy)[goes_on], cut[goes_on], target[goes_on]]
    programme.add(heads, flows[goes_on], gain[goes_on])

    resources = programme.rows(costs.nodes * (1 + costs.nodes), 1)
    step_ms = np.maximum(costs.step_ms, LEAST_MS / costs.branches)
    programme.add(resources[node[runs]], flows[runs], unit * step_ms[branch, node][runs])
    new = entry | crossing
    decode_ms = gain[new] * costs.decode_ms[cut[new], target[new]]
    programme.add(resources[target[new]], flows[new], unit * decode_ms)
    for used, time_ms in hop_load(costs, *(a[crossing] for a in (form, cut, node, target))):
        programme.add(resources[used], flows[crossing], unit * passed[crossing] * time_ms)

    chosen: dict[int, np.ndarray] = {}
    for number, choices in enumerate(windows):
        if len(choices) > 1:
            chosen[number] = programme.variables(np.zeros(len(choices)), binary=True)
            programme.add(programme.rows(1, 1), chosen[number], 1)
            # No flow through a branch outside the window, and inside, what the node has time for.
            opened, own = programme.rows(costs.branches, 0), runs & (node == number)
            weight = np.maximum(unit * step_ms[branch[own], number], 0.5)
            programme.add(opened[branch[own]], flows[own], weight)
            for window, variable in zip(choices, chosen[number], strict=True):
                programme.add(opened[window], variable, -1)

    values, proven = programme.maximise()
    starts = {
        number: choices[int(values[chosen[number]].argmax()) if number in chosen else 0].start
        for number, choices in enumerate(windows)
        if choices
    }
    rate = unit * float(values[flows[entry]].sum())
    return Flow(_chains(costs, edges, values[flows], gain), starts, rate, proven and complete)


def _edges(costs: Costs, held: np.ndarray, source: int | None) -> tuple[_Edges, bool]:
    """The edges, and whether they are all that there could be."""
    wires, itself = costs.wires, np.eye(costs.nodes, dtype=bool)
    # [branch, node, target]
    entering = (np.isfinite(costs.entering_ms()) & held[0])[None]
    entering &= itself if source is None else np.arange(costs.nodes)[:, None] == source
    staying = (held & np.vstack([held[1:], held[-1]]))[:, :, None] & itself
    linked = (held & costs.working)[:-1, :, None] & held[1:, None, :]
    linked &= np.isfinite(wires.exact_ms[1:])
    complete = linked.sum() <= _MOST_CROSSINGS
    if not complete:
        linked = _thinned(costs, held, linked)
    lossy = linked & wires.offered[Form.Q8, 1:, None, None]

    kinds = [(0, -1, entering, 0), (0, 0, staying, 0), (0, 0, linked, 0)]
    if lossy.any():
        kinds += [(0, 0, lossy, 1), (1, 0, staying, 0), (1, 0, linked, 0)]
    blocks = []
    for layer, first_branch, present, is_lossy in kinds:
        branch, node, target = np.nonzero(present)
        blocks.append(np.broadcast_arrays(layer, branch + first_branch, node, target, is_lossy))
    return _Edges(*np.concatenate(blocks, axis=1)), bool(complete)


def _thinned(costs: Costs, held: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """At each cut, only each node's widest links out and in; none between two whole replicas."""
    whole, numbers = np.asarray(held.all(axis=0)), np.arange(costs.nodes)
    linked = linked & ~(whole[:, None] & whole)
    # Among equal links, each node prefers different ones.
    pace = costs.wires.ms_per_byte * (1 + 1e-6 * ((numbers - numbers[:, None]) % costs.nodes))
    pace = np.where(linked, pace, np.inf)
    rank = np.minimum(*(pace.argsort(axis, kind="stable").argsort(axis) for axis in (1, 2)))
    within = np.cumsum(np.bincount(rank[linked])) <= _MOST_CROSSINGS
    return np.asarray(linked & (rank < max(1, within.sum())))


def _chains(costs: Costs, edges: _Edges, flow: np.ndarray, gain: np.ndarray) -> list[Path]:
    """Follow the fullest edges from entry to end, take that much off them, and start over."""
    layer, branch, node, target, lossy = (column.tolist() for column in edges)
    leaving: dict[tuple[int, int, int], list[int]] = defaultdict(list)
    for edge in np.flatnonzero((flow > 0) & (edges.branch >= 0)).tolist():
        leaving[layer[edge], branch[edge], node[edge]].append(edge)
    entries, chains = np.flatnonzero(edges.branch < 0), []
    trickle = _TRICKLE * flow[entries].sum()
    while flow[entries].max() > trickle:
        walk = [int(entries[flow[entries].argmax()])]
        while branch[edge := walk[-1]] < costs.branches - 1:
            onward = leaving[layer[edge] + lossy[edge], branch[edge] + 1, target[edge]]
            if not (onward := [e for e in onward if flow[e] > 0]):
                break
            walk.append(max(onward, key=flow.__getitem__))
        carried = np.cumprod([1, *gain[walk[:-1]]])
        room = flow[walk] / carried
        flow[walk] -= room.min() * carried
        flow[walk[room.argmin()]] = 0
        if len(walk) > costs.branches and room.min() > trickle:
            hops = [e for e in walk if branch[e] < 0 or node[e] != target[e]]
            ends = [*(branch[e] + 1 for e in hops[1:]), costs.branches]
            legs: list[Leg] = [
                costs.leg(node[e], target[e], branch[e] + 1, end, lossy[e])
                for e, end in zip(hops, ends, strict=True)
            ]
            chains.append(tuple(legs))
    return list(dict.fromkeys(chains))
