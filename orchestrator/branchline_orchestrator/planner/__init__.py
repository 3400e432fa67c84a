"""The planner: a pure function from a model's profile, nodes and links to a placement."""

from branchline_orchestrator.planner.plan import plan
from branchline_orchestrator.planner.types import (
    BranchCost,
    Cluster,
    Hop,
    Link,
    Node,
    Placement,
    Profile,
    Route,
)

__all__ = ["BranchCost", "Cluster", "Hop", "Link", "Node", "Placement", "Profile", "Route", "plan"]
