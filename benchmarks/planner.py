"""Times the planner on 50 nodes and 32 branches, from ample memory to none that will do."""

import time

from benchmarks.clusters import random_problem
from branchline.errors import Conflict
from branchline_orchestrator.planner import plan


def main() -> None:
    print("memory per node  slowest of 10, s  placed  proven best")
    for share in (4, 1, 0.5, 0.2, 0.1, 0.07, 0.03):
        times, placed, proven = [], 0, 0
        for seed in range(10):
            problem = random_problem(seed, 50, 32, share)
            start = time.perf_counter()
            try:
                proven += plan(*problem).optimal
                placed += 1
            except Conflict:
                pass
            times.append(time.perf_counter() - start)
        print(f"{share:>9} models  {max(times):16.3f}  {placed:6}  {proven:11}")


if __name__ == "__main__":
    main()
