"""The cost model: how long routes take, how many rows get how far, and what memory they need.

A leg from cut `start` to cut `end` runs branches `start` to `end - 1`, with their exits. Times are
means for a row that gets to where they begin.
"""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple, TypeAlias

import numpy as np

from branchline.sizes import MB
from branchline_orchestrator.planner.types import Cluster, Profile
from branchline_orchestrator.planner.wires import EXTRA_CORE_GAIN as EXTRA_CORE_GAIN
from branchline_orchestrator.planner.wires import Form, Wires

WEIGHT_OVERHEAD = 1.1  # ONNX Runtime's packed copies are padded
WORK_OVERHEAD = 2  # tensors in the runtime, and their copies on the way in and out
GRAPH_BYTES = 1 * MB
LEAST_PASSED = 1e-3  # no exit answers every row, so a route always goes on to the last branch


class Leg(NamedTuple):
    node: int
    start: int
    end: int
    form: int = 0  # the `Form` in which rows arrive


class Stage(NamedTuple):
    """A leg of a route. The times are for a request that reaches it, resent rows included."""

    reach: float
    copies: float  # how often such a request has been sent before this leg: above 1 after q8
    transfer_ms: float
    compute_ms: float


Path: TypeAlias = tuple[Leg, ...]
Paths: TypeAlias = dict[int, Path]  # by entry node
Mix: TypeAlias = dict[Path, float]  # one entry node's paths, with their shares


class Costs:
    """The costs when the exits of the branches in `exits` are loaded."""

    def __init__(
        self, profile: Profile, cluster: Cluster, wires: Wires, exits: Sequence[int]
    ) -> None:
        self.wires, self.exits = wires, list(exits)
        self.names = list(wires.index)
        self.nodes, self.branches = len(cluster.nodes), len(profile.branches)
        self.transfer_ms = wires.exact_ms
        self.memory_bytes = np.array([node.memory_bytes for node in cluster.nodes], np.int64)
        self.need_bytes = self._needs(profile)

        # [branch, node]: its time, the rows that it passes on, and whether it does anything
        graphs = np.array([[b.has_graph] for b in profile.branches])
        self.step_ms = graphs * [[b.time_ms] for b in profile.branches] / wires.speed
        self.passed = np.ones(self.step_ms.shape)
        self.working = np.repeat(graphs, self.nodes, axis=1)
        self._add_exits(profile, cluster)
        self.decode_ms = np.zeros(self.step_ms.shape)  # [cut, node], on starting there
        if profile.picture:
            self.decode_ms[: wires.picture_cuts] = profile.picture.time_ms / wires.thread_speed

        # [start, end, node]: a leg's time and the rows left after it. A leg that ends in a branch
        # that does nothing is infinite: the rows might as well leave a cut sooner.
        self.leg_ms = np.full((self.branches, self.branches + 1, self.nodes), np.inf)
        self.left = np.ones(self.leg_ms.shape)
        for start in range(self.branches):
            self.left[start, start + 1 :] = np.cumprod(self.passed[start:], axis=0)
            spent_ms = np.cumsum(self.left[start, start:-1] * self.step_ms[start:], axis=0)
            self.leg_ms[start, start + 1 :] = np.where(
                self.working[start:], self.decode_ms[start] + spent_ms, np.inf
            )
        self._hops_ms: dict[tuple[int, int, int, int], float] = {}

    def _add_exits(self, profile: Profile, cluster: Cluster) -> None:
        for branch in self.exits:
            exit_ = profile.branches[branch].exit
            for number, node in enumerate(cluster.nodes):
                if not exit_ or exit_.standby or exit_.name in node.refused_exits:
                    continue
                self.step_ms[branch, number] += (
                    node.exit_ms[exit_.name] / self.wires.free[number]
                    if exit_.name in node.exit_ms
                    else exit_.time_ms / self.wires.speed[number]
                )
                self.passed[branch, number] = max(1 - exit_.share, LEAST_PASSED)
                self.working[branch, number] = True

    def _needs(self, profile: Profile) -> np.ndarray:
        """[start, end]: the memory for the branches between two cuts."""
        kept = np.array([WEIGHT_OVERHEAD * b.weight_bytes for b in profile.branches])
        work = np.array([WORK_OVERHEAD * b.work_bytes for b in profile.branches])
        for branch in self.exits:
            if exit_ := profile.branches[branch].exit:
                kept[branch] += WEIGHT_OVERHEAD * exit_.weight_bytes + GRAPH_BYTES
                work[branch] = max(work[branch], WORK_OVERHEAD * exit_.work_bytes)
        needs = np.zeros((self.branches + 1, self.branches + 1), np.int64)
        for start in range(self.branches):
            need = np.cumsum(kept[start:]) + np.maximum.accumulate(work[start:]) + GRAPH_BYTES
            needs[start, start + 1 :] = np.ceil(need)
        return needs

    def furthest(self) -> np.ndarray:
        """[start, node]: the last cut to which the node's memory lasts."""
        return np.asarray((self.need_bytes[:-1, :, None] <= self.memory_bytes).sum(axis=1) - 1)

    def entering_ms(self) -> np.ndarray:
        """[entry, node]: bringing a request to the node that starts on it."""
        entering: np.ndarray = self.transfer_ms[0].copy()
        np.fill_diagonal(entering, 0)
        return entering

    def leg(self, previous: int, node: int, start: int, end: int, lossy: bool = False) -> Leg:
        """With the quickest exact form for the link."""
        form = int(self.wires.exact_form[start, previous, node])
        return Leg(node, start, end, form + Form.Q8.value * lossy)

    def stages(self, source: int, path: Path) -> list[Stage]:
        stages, reach, copies = [], 1.0, 1.0
        for node, start, end, form in path:
            if (hop := (form, start, source, node)) not in self._hops_ms:
                self._hops_ms[hop] = 0.0 if node == source else float(self.wires.hop_ms(*hop))
            arriving = copies * self.wires.trips.item(form, start)
            compute_ms = arriving * self.leg_ms.item(start, end, node)
            stages.append(Stage(reach, copies, copies * self._hops_ms[hop], compute_ms))
            source, reach, copies = node, reach * self.left.item(start, end, node), arriving
        return stages

    def latency_ms(self, source: int, path: Path) -> float:
        return sum(s.reach * (s.transfer_ms + s.compute_ms) for s in self.stages(source, path))


class Layout(NamedTuple):
    """A placement in the searches' own terms."""

    costs: Costs
    mixes: dict[int, Mix]  # by entry node; one that no route serves is absent
    optimal: bool = False

    @classmethod
    def single(cls, costs: Costs, paths: Paths, optimal: bool = False) -> "Layout":
        return cls(costs, {source: {path: 1.0} for source, path in paths.items()}, optimal)

    def paths(self) -> list[Path]:
        return list(dict.fromkeys(path for mix in self.mixes.values() for path in mix))

    def starts(self) -> dict[int, int]:
        return {node: start for node, (start, _) in spans(self.paths()).items()}

    def held_bytes(self) -> dict[int, int]:
        return {n: int(self.costs.need_bytes[span]) for n, span in spans(self.paths()).items()}


def variants(profile: Profile, cluster: Cluster, withdrawn: Set[str]) -> list[Costs]:
    """The costs for each set of exits worth trying, from all of them down to none."""
    usable = {
        number: branch.exit
        for number, branch in enumerate(profile.branches)
        if branch.exit
        and branch.exit.name not in withdrawn
        and not all(branch.exit.name in node.refused_exits for node in cluster.nodes)
    }
    standby = {number for number, exit_ in usable.items() if exit_.standby}
    checked = {number for number, exit_ in usable.items() if exit_.checked}
    omissions = (
        set[int](),
        standby,
        checked,
        checked | standby,
        set(usable) - standby,
        set(usable),
    )
    choices = dict.fromkeys(tuple(sorted(set(usable) - omitted)) for omitted in omissions)
    wires = Wires(profile, cluster, lossy="q8" not in withdrawn)
    return [
        Costs(profile, cluster, wires, exits) for exits in sorted(choices, key=len, reverse=True)
    ]


def spans(paths: Iterable[Path]) -> dict[int, tuple[int, int]]:
    """For each node in use, the first and last cut of all its legs."""
    found: dict[int, tuple[int, int]] = {}
    for node, start, end, _ in {leg for path in paths for leg in path}:
        low, high = found.get(node, (start, end))
        found[node] = (min(low, start), max(high, end))
    return dict(sorted(found.items()))
