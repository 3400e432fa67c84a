"""What requests take of each node's and each link's time, and so how many can be served.

Resources are numbered: the nodes first, then each direction of each link.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from branchline_orchestrator.planner.costs import Costs, Mix, Path
from branchline_orchestrator.planner.wires import Index

RELAY_MS = 0.1  # of each side's time, to pass a request on; the round trip includes it
LEAST_MS = 1e-4  # so that a model that takes no time has a finite rate

Load: TypeAlias = dict[int, float]  # by resource, in milliseconds a request


def hop_load(
    costs: Costs, form: Index, cut: Index, source: Index, target: Index
) -> list[tuple[Any, Any]]:
    """Each resource that a row takes in crossing a link, and for how long. Takes arrays too."""
    wires, nodes = costs.wires, costs.nodes
    side_ms = wires.codec_ms[form, cut] / 2 + RELAY_MS * wires.trips[form, cut]
    there_ms, back_ms = wires.link_ms(form, cut, source, target)
    return [
        (source, side_ms / wires.thread_speed[source]),
        (target, side_ms / wires.thread_speed[target]),
        (nodes * (1 + source) + target, there_ms),
        (nodes * (1 + target) + source, back_ms),
    ]


def blend(parts: Iterable[tuple[Load, float]]) -> Load:
    total: Load = defaultdict(float)
    for load, weight in parts:
        for resource, time_ms in load.items():
            total[resource] += weight * time_ms
    return total


def per_s(load: Load) -> float:
    """The rate of requests at which the first node or link is full."""
    return 1000 / max(load.values())


class Loads:
    """The loads of paths; what follows a path's first hop is worked out once."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._chains: dict[Path, Load] = {}

    def of_path(self, source: int, path: Path) -> Load:
        if path not in self._chains:
            self._chains[path] = self._of_chain(path)
        load = self._chains[path].copy()
        if source != path[0].node:
            for resource, time_ms in hop_load(self._costs, 0, 0, source, path[0].node):
                load[resource] += float(time_ms)
        return load

    def of_mix(self, source: int, mix: Mix) -> Load:
        return blend((self.of_path(source, path), share) for path, share in mix.items())

    def rates(self, mixes: Mapping[int, Mix]) -> dict[int, float]:
        """For each entry node, the requests a second when all of them enter there."""
        return {source: per_s(self.of_mix(source, mix)) for source, mix in mixes.items()}

    def _of_chain(self, path: Path) -> Load:
        load: Load = defaultdict(float)
        previous = path[0].node
        for (node, start, _, form), stage in zip(
            path, self._costs.stages(previous, path), strict=True
        ):
            load[node] += max(stage.reach * stage.compute_ms, LEAST_MS)
            if node != previous:
                for resource, time_ms in hop_load(self._costs, form, start, previous, node):
                    load[resource] += stage.reach * stage.copies * float(time_ms)
            previous = node
        return load
