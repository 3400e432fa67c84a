"""The cost model: how long computing and sending take, and how much memory branches need.

Nodes are numbered. A cut `i` lies before branch `i`, so a leg from cut `start` to cut `end` runs
branches `start` to `end - 1`.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from branchline.sizes import MB
from branchline_orchestrator.planner.types import Cluster, Profile

EXTRA_CORE_GAIN = 0.75  # what each core after the first adds to one request's speed
WEIGHT_OVERHEAD = 1.1  # ONNX Runtime's packed copies are padded
WORK_OVERHEAD = 2  # tensors in the runtime, and their copies on the way in and out
GRAPH_BYTES = 1 * MB


class Leg(NamedTuple):
    node: int
    start: int
    end: int


Path: TypeAlias = tuple[Leg, ...]
Paths: TypeAlias = dict[int, Path]  # by entry node


class Costs:
    def __init__(self, profile: Profile, cluster: Cluster) -> None:
        branches, nodes = profile.branches, cluster.nodes
        self.names = [node.name for node in nodes]
        self.index = {name: number for number, name in enumerate(self.names)}
        self.nodes, self.branches = len(nodes), len(branches)

        cores = np.array([node.cores for node in nodes])
        gain = np.minimum(cores, 1) + EXTRA_CORE_GAIN * np.maximum(cores - 1, 0)
        speed = gain * [node.gflops for node in nodes] / profile.gflops
        # [cut, node]: the time for every branch before the cut
        self.elapsed_ms = np.cumsum([0, *(b.time_ms for b in branches)])[:, None] / speed

        rtt_ms, ms_per_byte = self._links(cluster)
        first = profile.picture.size if profile.picture else profile.input_bytes
        sent = np.array([first, *(b.output_bytes for b in branches[:-1])], float)
        # [cut, from, to]: a hop there and the answer's way back; infinite where there is no link
        self.transfer_ms = (
            rtt_ms + sent[:, None, None] * ms_per_byte + branches[-1].output_bytes * ms_per_byte.T
        )

        # [start, end]: the memory for the branches between two cuts
        self.need_bytes = np.zeros((self.branches + 1, self.branches + 1), np.int64)
        for start in range(self.branches):
            weights = np.cumsum([b.weight_bytes for b in branches[start:]])
            work = np.maximum.accumulate([b.work_bytes for b in branches[start:]])
            need = WEIGHT_OVERHEAD * weights + WORK_OVERHEAD * work + GRAPH_BYTES
            self.need_bytes[start, start + 1 :] = np.ceil(need)
        self.memory_bytes = np.array([node.memory_bytes for node in nodes], np.int64)

    def _links(self, cluster: Cluster) -> tuple[np.ndarray, np.ndarray]:
        rtt_ms = np.full((self.nodes, self.nodes), np.inf)
        ms_per_byte = np.zeros((self.nodes, self.nodes))
        ends = [(self.index[link.source], self.index[link.target]) for link in cluster.links]
        # What is known of one direction stands for the other until that has its own link.
        for (source, target), link in zip(ends, cluster.links, strict=True):
            ms_per_byte[target, source] = 0.008 / link.mbit_per_s
            if link.two_way:
                rtt_ms[target, source] = link.rtt_ms
        for (source, target), link in zip(ends, cluster.links, strict=True):
            ms_per_byte[source, target] = 0.008 / link.mbit_per_s
            rtt_ms[source, target] = link.rtt_ms
        np.fill_diagonal(rtt_ms, np.inf)
        return rtt_ms, ms_per_byte

    def reach(self) -> np.ndarray:
        """[start, node]: the furthest cut to which the node's memory lasts."""
        return np.asarray((self.need_bytes[:-1, :, None] <= self.memory_bytes).sum(axis=1) - 1)

    def entering_ms(self) -> np.ndarray:
        """[entry, node]: bringing a request to the node that starts on it."""
        entering: np.ndarray = self.transfer_ms[0].copy()
        np.fill_diagonal(entering, 0)
        return entering

    def leg_times(self, source: int, path: Path) -> list[tuple[float, float]]:
        """Transfer and compute time of each leg."""
        times = []
        for node, start, end in path:
            transfer = 0.0 if node == source else float(self.transfer_ms[start, source, node])
            times.append(
                (transfer, float(self.elapsed_ms[end, node] - self.elapsed_ms[start, node]))
            )
            source = node
        return times

    def latency_ms(self, source: int, path: Path) -> float:
        return sum(map(sum, self.leg_times(source, path)))

    def held_bytes(self, paths: Paths) -> dict[int, int]:
        return {node: int(self.need_bytes[span]) for node, span in spans(paths).items()}


def spans(paths: Paths) -> dict[int, tuple[int, int]]:
    """For each node in use, the first and last cut of all its legs."""
    found: dict[int, tuple[int, int]] = {}
    for node, start, end in {leg for path in paths.values() for leg in path}:
        low, high = found.get(node, (start, end))
        found[node] = (min(low, start), max(high, end))
    return dict(sorted(found.items()))
