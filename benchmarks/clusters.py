"""Seeded random models and clusters for the planner's benchmark and tests."""

from itertools import permutations

import numpy as np

from branchline.sizes import MB
from branchline_orchestrator.planner import BranchCost, Cluster, Link, Node, Profile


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
