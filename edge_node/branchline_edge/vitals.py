"""How fast this node really is, from the work that it does.

Two things are kept apart. `cpu_share` is how much of its cores the process gets, from CPU time over
the time that passes: it falls when something else takes the machine. A bundle's `pace` is its CPU
time over its profiled time: that depends on the model, its inputs and this CPU, and nothing else.
"""

import asyncio
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from branchline.wire.control_pb2 import Fitness
from branchline_edge.lasting import Lasting

_SLICE_S = 0.2  # of work, for one sample of the CPU share: longer than a quota's period
_TICK_S = 5.0
_PACED_MS = 0.5  # shorter work is mostly overhead, and says little about speed


class Spent(NamedTuple):
    wall_s: float
    process_s: float  # CPU time of all threads
    thread_s: float


class Vitals:
    def __init__(self, cores: float) -> None:
        self.fitness: dict[str, Fitness] = {}  # by version
        self._nominal = cores
        self._share = Lasting(1, 1.4)  # of the nominal cores
        self._paces: dict[str, Lasting] = {}
        self._worked_s: dict[str, float] = defaultdict(float)
        self._wall_s = self._got_s = 0.0

    @property
    def cpu_share(self) -> float:
        return self._share.value

    def of(self, version: str) -> Fitness:
        return self.fitness.setdefault(version, Fitness())

    def keep_only(self, versions: Collection[str]) -> None:
        self.fitness = {v: fitness for v, fitness in self.fitness.items() if v in versions}
        self._paces = {v: pace for v, pace in self._paces.items() if v in versions}

    def note(self, version: str, spent: Spent, threads: int, profiled_ms: float, rows: int) -> None:
        """A run of `rows` rows, which the profile puts at `profiled_ms` each."""
        self._worked_s[version] += spent.wall_s
        self._wall_s += spent.wall_s
        self._got_s += spent.process_s / min(self._nominal, threads)
        if self._wall_s >= _SLICE_S:
            share, self._wall_s, self._got_s = self._got_s / self._wall_s, 0, 0
            self._share.add(1 if share > 0.85 else max(share, 0.01))
        if profiled_ms >= _PACED_MS and rows > 0:
            pace = self._paces.setdefault(version, Lasting(0, 1.15))
            if pace.add(1000 * spent.thread_s / rows / profiled_ms):
                self.of(version).pace = pace.value

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            worked, self._worked_s = self._worked_s, defaultdict(float)
            for version in worked.keys() | self.fitness.keys():
                busy = min(1, worked[version] / _TICK_S)
                if abs(busy - self.of(version).busy) >= 0.2 or not busy:
                    self.of(version).busy = round(busy, 2)
            # A node that was slowed gets no more work, so it must look for its own recovery.
            if self._share.value < 1 and sum(worked.values()) < _SLICE_S:
                share = (
                    await asyncio.to_thread(_cores_given, math.ceil(self._nominal)) / self._nominal
                )
                if share > 0.85 or share > 1.4 * self._share.value:
                    self._share.reset(1 if share > 0.85 else share)


def _cores_given(threads: int) -> float:
    """The CPU that so many busy threads get. Hashing leaves the interpreter free meanwhile."""
    block, start, used = bytes(2**18), time.perf_counter(), time.process_time()

    def work() -> None:
        while time.perf_counter() - start < _SLICE_S:
            hashlib.sha256(block)

    with ThreadPoolExecutor(threads) as pool:
        for _ in range(threads):
            pool.submit(work)
    return (time.process_time() - used) / (time.perf_counter() - start)
