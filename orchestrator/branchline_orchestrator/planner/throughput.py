"""The search for the most requests a second: windows, then chains, then each entry node's shares.

Every entry node gets the mix of chains that serves most when all requests enter there. Loads add
up, so however requests divide among entry nodes, the rate is no worse than the least of those.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from branchline_orchestrator.planner.costs import Costs, Layout, Mix, Path
from branchline_orchestrator.planner.flows import HOP_PENALTY, ceiling_per_ms, greatest_flow
from branchline_orchestrator.planner.load import Loads
from branchline_orchestrator.planner.programme import Programme
from branchline_orchestrator.planner.search import Search, quickest
from branchline_orchestrator.planner.windows import sweep, sweeps, widest_windows, windows_from

_FEW_NODES = 8  # up to here, each entry node gets a flow of its own
_FEW_WINDOWS = 48  # up to this many choices in all, HiGHS picks among them
_MOST_VARIANTS = 2
_CLEAR_GAIN = 1.01
_DELAY_PENALTY = 0.001  # for the slowest chain, so that delay only settles ties
_CRUMBS = 0.01  # the smallest routes go, while together they carry no more than this


def busiest(choices: Sequence[Costs]) -> Layout:
    """The layout that serves the most entry nodes, at the highest mean rate."""
    nodes = choices[0].nodes
    best, best_merit = Layout(choices[0], {}), (0, 0.0)
    for costs, starts, proven in _candidates(choices):
        if best_merit < (nodes, 1000 * ceiling_per_ms(costs) / _CLEAR_GAIN**2):
            layout = _fill(costs, starts)._replace(optimal=proven)
            if (merit := _merit(layout)) > (best_merit[0], best_merit[1] * _CLEAR_GAIN):
                best, best_merit = layout, merit
    # The quickest routes know what the flows do not: where requests enter, and who is cut off.
    if nodes <= _FEW_NODES or best_merit[0] < nodes:
        quick = quickest(choices)
        layout = _fill(quick.costs, quick.starts())
        if _merit(layout) > (best_merit[0], best_merit[1] * _CLEAR_GAIN):
            return layout
    return best


def _candidates(choices: Sequence[Costs]) -> Iterator[tuple[Costs, dict[int, int], bool]]:
    ranked = sorted(choices, key=lambda costs: -sweep(costs, range(costs.branches + 1))[0])
    few_nodes = choices[0].nodes <= _FEW_NODES
    for costs in ranked[: _MOST_VARIANTS if few_nodes else 1]:
        windows, flows = widest_windows(costs), []
        if few_nodes and sum(len(w) for w in windows if len(w) > 1) <= _FEW_WINDOWS:
            flows.append(greatest_flow(costs, windows))
        if not (proven := any(flow.proven for flow in flows)):
            flows += [greatest_flow(costs, windows_from(costs, s)) for s in sweeps(costs)]
        yield costs, max(flows, key=lambda flow: flow.rate).starts, proven


def _merit(layout: Layout) -> tuple[int, float]:
    rates = Loads(layout.costs).rates(layout.mixes)
    return len(rates), sum(rates.values()) / layout.costs.nodes


def _fill(costs: Costs, starts: dict[int, int]) -> Layout:
    """Each entry node's best mix once the windows are chosen."""
    windows = windows_from(costs, starts)
    fixed = {node: choices[0].start for node, choices in enumerate(windows) if choices}
    common = greatest_flow(costs, windows).chains
    loads, mixes = Loads(costs), {}
    for source, path in Search(costs).run(fixed).paths.items():
        own = greatest_flow(costs, windows, source).chains if costs.nodes <= _FEW_NODES else []
        mixes[source] = best_mix(costs, loads, source, [path, *own, *common])
    return Layout(costs, mixes)


def best_mix(costs: Costs, loads: Loads, source: int, chains: Sequence[Path]) -> Mix:
    """The shares that serve most from `source`, largest first; none if it reaches no chain."""
    delays = {path: costs.latency_ms(source, path) for path in chains}
    paths = [path for path, delay in delays.items() if delay < np.inf]
    if len(paths) <= 1:
        return dict.fromkeys(paths, 1.0)
    delay_ms = np.array([delays[path] for path in paths])
    hops = np.array([len(path) - (path[0].node == source) for path in paths])
    programme = Programme()
    flows = programme.variables(
        1 - HOP_PENALTY * hops - _DELAY_PENALTY * delay_ms / (delay_ms.max() or 1)
    )
    each = [loads.of_path(source, path) for path in paths]
    unit_ms = min(max(load.values()) for load in each)
    programme.add(
        programme.rows(costs.nodes * (1 + costs.nodes), 1)[[r for load in each for r in load]],
        np.repeat(flows, [len(load) for load in each]),
        np.array([time_ms for load in each for time_ms in load.values()]) / unit_ms,
    )
    rates, _ = programme.maximise()
    if not rates.any():
        return {paths[delay_ms.argmin()]: 1.0}
    order = rates.argsort(kind="stable")
    kept = order[rates[order].cumsum() > _CRUMBS * rates.sum()][::-1]
    shares = np.maximum(rates[kept] / rates[kept].sum(), 1e-4).round(4)
    shares[0] = round(1 - shares[1:].sum(), 4)
    return {paths[number]: share for number, share in zip(kept, shares.tolist(), strict=True)}
