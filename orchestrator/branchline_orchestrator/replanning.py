"""When a model is planned again, and with what."""

import asyncio
from collections.abc import Iterable

from branchline_orchestrator.deployments import Deployment, Model
from branchline_orchestrator.estimates import estimate_cluster, estimate_profile
from branchline_orchestrator.members import Members
from branchline_orchestrator.planner import plan
from branchline_orchestrator.shelf import Shelf

REFUSAL_S = 60.0  # a node that could not load a bundle is not asked again for this long
SETTLE_S = 2.0  # new estimates wait this long, since one change shows on several nodes in turn


def note_withdrawals(name: str, model: Model, members: Members) -> bool:
    """A lossy step that drift ruled out at one entry node is ruled out at all. True if new."""
    if not (serving := model.serving):
        return False
    found = {
        step: f"at {node}, {evidence}"
        for node, status in members.ready().items()
        if (traffic := status.traffic.get(name)) and traffic.release == serving.release.id
        for step, evidence in traffic.withdrawn.items()
    }
    if found.keys() - serving.withdrawn.keys():
        model.serving = serving.model_copy(update={"withdrawn": found | serving.withdrawn})
    return model.serving is not serving


async def replan(
    name: str, model: Model, others: Iterable[Model], members: Members, shelf: Shelf, epoch: int
) -> Deployment | None:
    """What the model should move to, or None if nothing calls for a new plan.

    A new release, `epoch`, node or reach between nodes counts at once; estimates, once settled.
    """
    wanted, statuses = model.trial or model.serving, members.ready()
    joining = members.connected().keys() - statuses.keys()
    if not wanted or (joining if model.trial else joining & model.nodes()):
        return None
    release, others = wanted.release, list(others)
    withdrawn = wanted.withdrawn if isinstance(wanted, Deployment) else {}
    free_bytes = {
        node: max(0, status.memory_bytes - sum(other.memory_on(node) for other in others))
        for node, status in statuses.items()
    }
    recent = members.clock() - REFUSAL_S
    model.refused_by = {boot: at for boot, at in model.refused_by.items() if at > recent}
    if not model.trial:
        free_bytes |= {n: 0 for n, status in statuses.items() if status.boot in model.refused_by}
    traffic = [status.traffic[name] for status in statuses.values() if name in status.traffic]
    profile = estimate_profile(
        shelf.profile(release.version), [t for t in traffic if t.release == release.id]
    )
    rivals = {other.serving.release.version for other in others if other.serving} - {
        release.version
    }
    cluster = estimate_cluster(statuses, release.version, profile, free_bytes, rivals)

    circumstances = (
        (release, epoch, withdrawn.keys(), set(model.refused_by)),
        [(statuses[node.name].boot, node.refused_exits) for node in cluster.nodes],
        {(link.source, link.target, link.two_way) for link in cluster.links},
    )
    if circumstances == model.planned_for:
        if (profile, cluster) == model.planned_with or model.loading:
            model.outdated_at = None
            return None
        model.outdated_at = model.outdated_at or members.clock()
        if members.clock() - model.outdated_at < SETTLE_S:
            return None
    model.planned_for, model.planned_with, model.outdated_at = (
        circumstances,
        (profile, cluster),
        None,
    )

    current = [d.placement for d in model.deployments() if d.release == release]
    placement = await asyncio.to_thread(
        plan,
        profile,
        cluster,
        release.pin,
        current[-1] if current else None,
        objective=release.objective,
        withdrawn=frozenset(withdrawn),
    )
    return Deployment(
        release=release, placement=placement, earlier=wanted.earlier, withdrawn=withdrawn
    )
