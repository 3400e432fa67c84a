"""From the models' placements to what one node is told."""

import math
from collections.abc import Mapping

from branchline.wire import control_pb2 as wire
from branchline.wire.relay_pb2 import Hop
from branchline_orchestrator.deployments import Deployment, Model
from branchline_orchestrator.members import Member
from branchline_orchestrator.planner import Route
from branchline_orchestrator.tokens import Tokens


def assignment_for(
    node: str, members: Mapping[str, Member], models: Mapping[str, Model], tokens: Tokens
) -> wire.Assignment:
    # Old and new branches are held side by side where they fit. Where they do not, the old ones
    # go first, and requests that need them wait at their entry nodes for the new routes.
    segments, reserved = _holdings(node, [d for m in models.values() for d in m.deployments()])
    if reserved > members[node].status.memory_bytes:
        newest = [d for m in models.values() if (d := m.loading or m.serving)]
        segments, reserved = _holdings(node, newest)
    return wire.Assignment(
        roles=tokens.roles,
        peer_key=tokens.peer_key,
        peers={
            name: wire.Peer(address=member.status.address, boot=member.status.boot)
            for name, member in members.items()
            if name != node
        },
        models={
            name: _entry(node, members[node], model.serving, model)
            for name, model in models.items()
            if model.serving
        },
        segments=[wire.Segment(version=v, first=first, last=last) for v, first, last in segments],
        reserved_bytes=reserved,
    )


def _holdings(node: str, deployments: list[Deployment]) -> tuple[list[tuple[str, int, int]], int]:
    sizes = {
        (d.release.version, tuple(d.placement.segments(node))): d.placement.memory_bytes[node]
        for d in deployments
        if node in d.placement.memory_bytes
    }
    segments = {(version, *segment) for version, held in sizes for segment in held}
    return sorted(segments), sum(sizes.values())


def _entry(node: str, member: Member, serving: Deployment, model: Model) -> wire.Model:
    entry = wire.Model(version=serving.release.version, problem=model.problem)
    route = next((r for r in serving.placement.routes if r.source == node), None)
    if route:
        entry.route.extend(
            Hop(node=hop.node, first=hop.branches[0], last=hop.branches[1]) for hop in route.hops
        )
        entry.in_flight = _in_flight(route)
    elif member.state == "ready" and not (model.loading or model.trial or model.problem):
        entry.problem = f"{node} cannot reach the nodes that hold it; check --host and --advertise"
    return entry


def _in_flight(route: Route) -> int:
    """Enough batches to keep the slowest stage busy, and no more, or they shrink to single rows."""
    slowest_ms = max(2.0, *(hop.compute_ms for hop in route.hops))
    return min(32, 1 + max(1, math.ceil(route.predicted_ms / slowest_ms)))
