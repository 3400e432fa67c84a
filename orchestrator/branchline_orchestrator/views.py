"""The API's JSON for nodes, models and placements."""

from typing import Any

from branchline_orchestrator.deployments import Deployment, Model
from branchline_orchestrator.members import Member, Members
from branchline_orchestrator.planner import Route


def node_view(member: Member) -> dict[str, Any]:
    status = member.status
    return {
        "name": status.name,
        "state": member.state,
        "url": status.url,
        "grpc": status.address,
        "gflops": round(status.gflops, 1),
        "cores": status.cores,
        "memory_bytes": status.memory_bytes,
        "used_bytes": member.assignment.reserved_bytes,
        "links": {
            peer: (
                {"rtt_ms": round(link.rtt_ms, 3), "mbit_per_s": round(link.mbit_per_s, 2)}
                if link.reachable
                else None
            )
            for peer, link in sorted(status.links.items())
        },
    }


def model_view(name: str, model: Model, serving: Deployment) -> dict[str, Any]:
    state = "unplaced" if model.problem else "moving" if model.loading else "ready"
    return {
        "name": name,
        **serving.release.model_dump(mode="json"),
        "state": state,
        "problem": model.problem or None,
        "nodes": list(serving.placement.memory_bytes),
        "versions": [r.model_dump(mode="json") for r in (serving.release, *serving.earlier)],
    }


def placement_view(
    name: str, model: Model, serving: Deployment, members: Members
) -> dict[str, Any]:
    return {
        "model": name,
        "version": serving.release.version,
        "objective": serving.release.objective,
        "problem": model.problem or None,
        **serving.placement.model_dump(mode="json", exclude={"routes"}),
        "routes": [
            _route_view(name, route, members.all.get(route.source))
            for route in serving.placement.routes
        ],
    }


def _route_view(name: str, route: Route, source: Member | None) -> dict[str, Any]:
    view = route.model_dump(mode="json")
    timing = source.report.timings.get(name) if source else None
    if timing and [(h.node, (h.first, h.last)) for h in timing.route] != [
        (hop.node, hop.branches) for hop in route.hops
    ]:
        timing = None  # of the route before this one
    view["url"] = source.status.url if source and source.state == "ready" else None
    view["requests"] = timing.requests if timing else 0
    view["measured_ms"] = round(timing.total_ms, 4) if timing else None
    measured = iter(timing.compute_ms if timing else ())
    for hop in view["hops"]:
        hop["measured_compute_ms"] = None if (ms := next(measured, None)) is None else round(ms, 4)
    return view
