"""From the search's numbered paths to a placement that explains itself."""

import math
from collections.abc import Sequence, Set
from itertools import pairwise

from branchline.errors import Conflict, InvalidInput
from branchline_orchestrator.planner.chains import find_chains, spread
from branchline_orchestrator.planner.costs import Costs, Leg, Path, Paths, spans
from branchline_orchestrator.planner.explain import Rivals, shortage, why_lost
from branchline_orchestrator.planner.search import Search
from branchline_orchestrator.planner.types import (
    Alternative,
    Cluster,
    Hop,
    Objective,
    Placement,
    Profile,
    Route,
)

WORTH_MOVING = 0.9  # routes in use give way only to ones that take at most this share of their time


def plan(
    profile: Profile,
    cluster: Cluster,
    pin: Sequence[str] = (),
    current: Placement | None = None,
    *,
    objective: Objective = "latency",
    withdrawn: Set[str] = frozenset(),
) -> Placement:
    """The placement of least mean latency over the entry nodes, within each node's memory.

    `pin` spreads the branches over exactly those nodes, in order. `current` is this model's
    placement so far; its routes stay while they work and nothing is clearly better.
    Raises Conflict, saying what is short, when nothing fits.
    """
    if not cluster.nodes:
        raise Conflict("no node is ready; start one with `branchline node --join URL`")
    costs = Costs(profile, cluster)
    kept = _still_working(costs, current) if current else {}
    if pin:
        paths, optimal, reason = _pinned(costs, pin, kept), False, "the nodes are pinned"
    else:
        paths, optimal = Search(costs).run()
        reason = "its nodes' memory serves the other routes better"
        if not paths and not kept:
            raise Conflict(shortage(costs, range(costs.nodes), lambda c: bool(find_chains(c))))
        if kept and _total_ms(costs, paths, kept) >= WORTH_MOVING * _total_ms(costs, kept, kept):
            starts = {node: start for node, (start, _) in spans(kept).items()}
            extended = {**Search(costs).run(starts)[0], **kept} if paths.keys() - kept else kept
            if extended != paths and len(extended) >= len(paths):
                paths, optimal, reason = extended, False, "not enough quicker to move for"
    return _describe(profile, costs, paths, optimal, reason)


def _pinned(costs: Costs, pin: Sequence[str], kept: Paths) -> Paths:
    if len(set(pin)) < len(pin):
        raise InvalidInput("the pinned nodes must differ")
    if len(pin) > costs.branches:
        raise InvalidInput(
            f"{len(pin)} nodes are pinned, but the model has {costs.branches} branches"
        )
    if absent := [name for name in pin if name not in costs.index]:
        raise Conflict(
            f"the pinned node {absent[0]!r} is not ready; these are: {', '.join(costs.names)}"
        )
    order = [costs.index[name] for name in pin]
    for source, target in pairwise(order):
        if math.isinf(costs.transfer_ms[0, source, target]):
            raise Conflict(f"{costs.names[source]} cannot reach {costs.names[target]}")
    path = next(iter(kept.values()), None) or spread(costs, order)
    if not path:
        raise Conflict(shortage(costs, order, lambda c: bool(spread(c, order))))
    return {s: path for s in range(costs.nodes) if math.isfinite(costs.latency_ms(s, path))}


def _still_working(costs: Costs, current: Placement) -> Paths:
    """The current routes of the entry nodes that remain; none if any of them is broken."""
    paths: Paths = {}
    for route in current.routes:
        name, hops = route.source, [(hop.node, hop.branches) for hop in route.hops]
        if name not in costs.index:
            continue
        if any(node not in costs.index for node, _ in hops):
            return {}
        source = costs.index[name]
        paths[source] = tuple(Leg(costs.index[n], first, last + 1) for n, (first, last) in hops)
    fits = all(need <= costs.memory_bytes[node] for node, need in costs.held_bytes(paths).items())
    return paths if fits and math.isfinite(_total_ms(costs, paths, paths)) else {}


def _total_ms(costs: Costs, paths: Paths, sources: Paths) -> float:
    return sum(costs.latency_ms(s, paths[s]) if s in paths else math.inf for s in sources)


def _describe(profile: Profile, costs: Costs, paths: Paths, optimal: bool, why: str) -> Placement:
    def hops(source: int, path: Path) -> list[Hop]:
        return [
            Hop(
                node=costs.names[leg.node],
                branches=(leg.start, leg.end - 1),
                encoding="picture" if profile.picture and not leg.start else "raw",
                transfer_ms=round(transfer_ms, 4),
                compute_ms=round(compute_ms, 4),
            )
            for leg, (transfer_ms, compute_ms) in zip(
                path, costs.leg_times(source, path), strict=True
            )
        ]

    rivals, routes = Rivals(costs), []
    for source, path in sorted(paths.items()):
        latency_ms = costs.latency_ms(source, path)
        alternatives = [
            Alternative(
                kind=kind,
                hops=hops(source, rival),
                predicted_ms=round(rival_ms := costs.latency_ms(source, rival), 4),
                lost_because=why_lost(costs, rival, rival_ms - latency_ms, why),
            )
            for kind, rival in rivals.of(source)
            if rival != path
        ]
        routes.append(
            Route(
                source=costs.names[source],
                predicted_ms=round(latency_ms, 4),
                hops=hops(source, path),
                alternatives=alternatives,
            )
        )
    memory = {costs.names[node]: need for node, need in costs.held_bytes(paths).items()}
    return Placement(routes=routes, memory_bytes=memory, optimal=optimal)
