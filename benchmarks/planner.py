"""Times both searches on seeded clusters, from ample memory to none that will do.

Every other problem has exits, packed cuts and busy nodes. "Of ceiling" is the rate with requests
entering evenly, against the sum of what each node would serve alone if it had the memory.
"""

import time
from statistics import mean

from benchmarks.clusters import random_problem, with_shortcuts
from branchline.errors import Conflict
from branchline_orchestrator.planner import Objective, plan
from branchline_orchestrator.planner.costs import variants
from branchline_orchestrator.planner.flows import ceiling_per_ms

SEEDS = 6
CASES: list[tuple[Objective, int, int, tuple[float, ...]]] = [
    ("latency", 50, 32, (4, 0.5, 0.2, 0.1, 0.03)),
    ("throughput", 50, 32, (4, 0.5, 0.2, 0.1, 0.03)),
    ("throughput", 8, 12, (0.4,)),
    ("throughput", 4, 17, (4, 0.5)),
]


def measure(objective: Objective, nodes: int, branches: int, share: float) -> str:
    times, ratios, proven = [], [], 0
    for seed in range(SEEDS):
        problem = random_problem(seed, nodes, branches, share)
        if seed % 2:
            problem = with_shortcuts(seed // 2, *problem)
        start = time.perf_counter()
        try:
            placement = plan(*problem, objective=objective)
        except Conflict:
            continue
        finally:
            times.append(time.perf_counter() - start)
        proven += placement.optimal
        ceiling_per_s = 1000 * max(map(ceiling_per_ms, variants(*problem, set())))
        ratios.append(placement.predicted_per_s / ceiling_per_s)
    return f"{max(times):10.2f}  {len(ratios):6}  {proven:6}  {mean(ratios or [0]):10.0%}"


def main() -> None:
    print("objective   nodes  branches  models a node  slowest, s  placed  proven  of ceiling")
    for objective, nodes, branches, shares in CASES:
        for share in shares:
            figures = measure(objective, nodes, branches, share)
            print(f"{objective:10}  {nodes:5}  {branches:8}  {share:13}  {figures}", flush=True)


if __name__ == "__main__":
    main()
