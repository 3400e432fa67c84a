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
    # stay until every node has the new files; requests then wait only while those are loaded.
    segments, reserved = _holdings(node, [d for m in models.values() for d in m.deployments()])
    fetch: list[wire.Segment] = []
    if reserved > members[node].status.memory_bytes:
        held = [
            m.loading if _is_fetched(m.loading, members) else m.serving for m in models.values()
        ]
        segments, reserved = _holdings(node, [d for d in held if d])
        fetch, _ = _holdings(node, [m.loading for m in models.values() if m.loading])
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
        segments=segments,
        fetch=fetch,
        reserved_bytes=reserved,
    )


def _is_fetched(deployment: Deployment | None, members: Mapping[str, Member]) -> bool:
    return deployment is not None and all(
        node in members
        and {(s.version, s.first, s.last, s.exit) for s in members[node].status.fetched}.issuperset(
            deployment.pieces(node)
        )
        for node in deployment.placement.memory_bytes
    )


def _holdings(node: str, deployments: list[Deployment]) -> tuple[list[wire.Segment], int]:
    sizes = {
        tuple(d.pieces(node)): d.placement.memory_bytes[node]
        for d in deployments
        if node in d.placement.memory_bytes
    }
    pieces = sorted({piece for held in sizes for piece in held})
    segments = [wire.Segment(version=v, first=a, last=b, exit=exit) for v, a, b, exit in pieces]
    return segments, sum(sizes.values())


def wire_hops(route: Route) -> list[Hop]:
    return [
        Hop(
            node=hop.node,
            first=hop.branches[0],
            last=hop.branches[1],
            encoding=hop.encoding,
            exact_encoding=hop.exact_encoding,
        )
        for hop in route.hops
    ]


def _entry(node: str, member: Member, serving: Deployment, model: Model) -> wire.Model:
    entry = wire.Model(
        version=serving.release.version,
        release=serving.release.id,
        problem=model.problem,
        withdrawn=sorted(serving.withdrawn),
        routes=[
            wire.Route(hops=wire_hops(route), share=route.share, in_flight=_in_flight(route))
            for route in serving.placement.routes
            if route.source == node and route.share > 0
        ],
    )
    if (
        not (entry.routes or entry.problem or model.loading or model.trial)
        and member.state == "ready"
    ):
        entry.problem = f"{node} cannot reach the nodes that hold it; check --host and --advertise"
    return entry


def _in_flight(route: Route) -> int:
    """Enough batches to keep the slowest stage busy, and no more, or they shrink to single rows."""
    slowest_ms = max(2.0, *(hop.reach * hop.compute_ms for hop in route.hops))
    return min(32, 1 + max(1, math.ceil(route.predicted_ms / slowest_ms)))
