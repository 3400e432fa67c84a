"""What is wanted of each model, and how far the cluster has come with it."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import BaseModel

from branchline_orchestrator.planner import Objective, Placement

KEPT_RELEASES = 3  # earlier ones, for rollback


class Release(BaseModel, frozen=True):
    """One `deploy`."""

    version: str
    objective: Objective = "latency"
    pin: tuple[str, ...] = ()
    deployed_at: datetime

    @property
    def id(self) -> str:
        return f"{self.version} {self.deployed_at.isoformat()}"


class Deployment(BaseModel, frozen=True):
    """The stored record: a release, where it runs, and the releases before it, newest first."""

    release: Release
    placement: Placement
    earlier: tuple[Release, ...] = ()
    withdrawn: dict[str, str] = {}  # lossy steps that drift has ruled out, with the evidence

    def pieces(self, node: str) -> list[tuple[str, int, int, bool]]:
        """What the node must load, as the fields of the wire's `Segment`."""
        version, spans = self.release.version, self.placement.segments(node)
        exits = [(version, last, last, True) for _, last in spans if last in self.placement.exits]
        return [*((version, first, last, False) for first, last in spans), *exits]


@dataclass
class Trial:
    """A release that is not stored, and takes no traffic, until every node has loaded its part."""

    release: Release
    earlier: tuple[Release, ...]
    outcome: asyncio.Future[None]


@dataclass
class Model:
    serving: Deployment | None = None
    loading: Deployment | None = None  # what will serve next
    trial: Trial | None = None
    planned_for: object = None  # the circumstances of the latest plan,
    planned_with: object = None  # and its estimates
    outdated_at: float | None = None  # when the estimates first differed from those
    problem: str = ""  # why `serving` has no working placement
    refused_by: dict[str, float] = field(default_factory=dict)  # when a node's boot failed to load

    def deployments(self) -> Iterator[Deployment]:
        return filter(None, (self.serving, self.loading))

    def nodes(self) -> set[str]:
        """Where the model's requests enter or run."""
        placements = [deployment.placement for deployment in self.deployments()]
        return {n for p in placements for n in (*p.memory_bytes, *(r.source for r in p.routes))}

    def memory_on(self, node: str) -> int:
        """What other models must leave free on the node."""
        return max((d.placement.memory_bytes.get(node, 0) for d in self.deployments()), default=0)

    def versions(self) -> set[str]:
        releases = [r for d in self.deployments() for r in (d.release, *d.earlier)]
        return {r.version for r in releases} | (
            {self.trial.release.version} if self.trial else set()
        )
