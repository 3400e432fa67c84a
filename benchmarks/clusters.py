"""Seeded random models and clusters for the planner's benchmark and tests."""

from itertools import permutations

import numpy as np

from branchline.bundle.manifest import Packing
from branchline.sizes import MB
from branchline_orchestrator.planner import (
    BranchCost,
    Cluster,
    ExitCost,
    Link,
    LossyCost,
    Node,
    Profile,
)


def random_problem(
    seed: int, nodes: int, branches: int, share: float, linked: float = 1.0
) -> tuple[Profile, Cluster]:
    """Each node's memory is around `share` of the model; `linked` of the links exist."""
    rng = np.random.default_rng(seed)

    def spread(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    profile = Profile(
        branches=[
            BranchCost(
                time_ms=spread(0.5, 20),
                weight_bytes=int(spread(1, 20) * MB),
                work_bytes=int(spread(0.1, 2) * MB),
                output_bytes=int(spread(1e3, 1e6)),
            )
            for _ in range(branches)
        ],
        input_bytes=int(spread(1e3, 1e6)),
        gflops=50,
    )
    whole = sum(branch.weight_bytes for branch in profile.branches) + 4 * MB
    members = [
        Node(
            name=f"n{number}",
            gflops=spread(5, 150),
            cores=float(rng.choice([0.25, 1, 2, 4])),
            memory_bytes=int(whole * share * spread(0.5, 2)),
        )
        for number in range(nodes)
    ]
    links = [
        Link(
            source=a.name,
            target=b.name,
            rtt_ms=spread(0.2, 50),
            mbit_per_s=spread(10, 2000),
            two_way=False,
        )
        for a, b in permutations(members, 2)
        if rng.random() < linked
    ]
    return profile, Cluster(nodes=members, links=links)


def with_shortcuts(seed: int, profile: Profile, cluster: Cluster) -> tuple[Profile, Cluster]:
    """The same problem with exits, packed cuts and load; for even seeds pictures and int8 too."""
    rng = np.random.default_rng([seed, 1])
    branches = list(profile.branches)
    for number, branch in enumerate(branches[:-1]):
        size, chances = branch.output_bytes, rng.random(4)
        head = ExitCost(
            name=f"exit-{number}",
            share=rng.uniform(0, min(0.7, 4 / len(branches))),
            time_ms=rng.uniform(0.1, 3),
            weight_bytes=int(rng.uniform(0.1, 3) * MB),
            standby=bool(chances[0] < 0.25),
        )
        zstd = Packing(size=int(size * rng.uniform(0.3, 0.9)), time_ms=size / MB * 3)
        q8 = LossyCost(size=size // 10, time_ms=size / MB, resent=rng.uniform(0, 0.2))
        branches[number] = branch.model_copy(
            update={
                "exit": head if chances[1] < 0.5 else None,
                "zstd": zstd if chances[2] < 0.7 else None,
                "q8": q8 if chances[3] < 0.7 else None,
            }
        )
    int8 = ExitCost(
        name="int8",
        share=0.85,
        time_ms=sum(branch.time_ms for branch in branches) / 3,
        weight_bytes=sum(branch.weight_bytes for branch in branches) // 4,
        checked=True,
    )
    picture = None
    if seed % 2 == 0:
        picture = Packing(size=25_000, time_ms=2)
        branches[0] = BranchCost(
            time_ms=0, weight_bytes=0, output_bytes=profile.input_bytes, has_graph=False, exit=int8
        )
    nodes = [
        node.model_copy(
            update={
                "busy": float(rng.choice([0, 0, 0.5])),
                "exit_ms": {"int8": int8.time_ms * rng.uniform(0.5, 2) * 50 / node.gflops},
                "refused_exits": frozenset(["int8"] if rng.random() < 0.25 else []),
            }
        )
        for node in cluster.nodes
    ]
    return (
        profile.model_copy(update={"branches": branches, "picture": picture}),
        cluster.model_copy(update={"nodes": nodes}),
    )
