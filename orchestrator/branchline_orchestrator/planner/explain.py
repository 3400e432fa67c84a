"""Why: the routes that lost, and what is short when nothing fits."""

import copy
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from branchline.sizes import format_size
from branchline_orchestrator.planner.costs import Costs, Leg, Path
from branchline_orchestrator.planner.wires import Form


class Rivals:
    """The routes that a person would have tried by hand, to show beside the chosen one."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._entering_ms = costs.entering_ms()
        self._whole_fits = costs.furthest()[0] == costs.branches
        self._split_ms, self._splits = self._best_splits()

    def of(self, source: int) -> Iterator[tuple[str, Path]]:
        costs = self._costs
        yield "whole, on the entry node", (Leg(source, 0, costs.branches),)
        whole_ms = costs.transfer_ms[0, source] + costs.leg_ms[0, -1]
        if np.isfinite(whole_ms[self._whole_fits]).any():
            whole_ms = np.where(self._whole_fits, whole_ms, np.inf)
        if np.isfinite(whole_ms).any():
            yield "whole, on another node", (Leg(int(whole_ms.argmin()), 0, costs.branches),)
        split_ms = self._entering_ms[source] + self._split_ms
        if np.isfinite(split_ms).any():
            yield "split over two nodes", self._splits[split_ms.argmin()]

    def _best_splits(self) -> tuple[np.ndarray, list[Path]]:
        """For each first node, the quickest way to share the model with one other."""
        costs, last = self._costs, self._costs.branches
        furthest, cuts = costs.furthest(), np.arange(last)[:, None]
        head = np.where(cuts <= furthest[0], costs.leg_ms[0, :-1], np.inf)[:, :, None]
        rest = np.where(furthest == last, costs.leg_ms[:, -1], np.inf)[:, None, :]
        exact_ms = costs.transfer_ms + rest
        lossy_ms = costs.wires.lossy_ms + costs.wires.trips[Form.Q8, :, None, None] * rest
        total = head + costs.left[0, :-1, :, None] * np.minimum(exact_ms, lossy_ms)
        by_first = total.transpose(1, 0, 2).reshape(costs.nodes, -1)
        paths: list[Path] = []
        for first, choice in enumerate(by_first.argmin(axis=1).tolist()):
            cut, second = divmod(choice, costs.nodes)
            lossy = bool(lossy_ms[cut, first, second] < exact_ms[cut, first, second])
            paths.append((Leg(first, 0, cut), costs.leg(first, second, cut, last, lossy)))
        return by_first.min(axis=1), paths


def lacking(costs: Costs, path: Path) -> str:
    """The first node whose memory rules the path out, in words; empty if it fits."""
    for node, start, end, _ in path:
        if (short := costs.need_bytes[start, end] - costs.memory_bytes[node]) > 0:
            return f"{costs.names[node]} is {format_size(short)} short of memory"
    return ""


def shortage(costs: Costs, nodes: Sequence[int], fits: Callable[[Costs], bool]) -> str:
    """What stops the model from fitting on `nodes`, and the least addition found that mends it."""
    by_memory = sorted(nodes, key=lambda node: -costs.memory_bytes[node])
    free = [f"{costs.names[n]} {format_size(costs.memory_bytes[n])}" for n in by_memory[:6]]
    facts = (
        f"the model needs {format_size(costs.need_bytes[0, -1])} whole, and its largest branch "
        f"{format_size(costs.need_bytes.diagonal(1).max())}; free memory is {', '.join(free)}"
        f"{', ...' if len(nodes) > 6 else ''}"
    )
    linked = copy.copy(costs)
    linked.transfer_ms = np.zeros_like(costs.transfer_ms)
    if fits(linked):
        return (
            f"{facts}. That would do if they could reach each other: check --host and --advertise"
        )

    def least_extra(growing: Sequence[int]) -> int | None:
        def fits_with(extra: int) -> bool:
            grown = copy.copy(costs)
            grown.memory_bytes = costs.memory_bytes.copy()
            grown.memory_bytes[growing] += extra
            return fits(grown)

        gaps = np.unique(costs.need_bytes[:, :, None] - costs.memory_bytes[growing])
        extras: list[int] = gaps[gaps > 0].tolist()
        found = bisect_left(extras, True, key=fits_with)
        return extras[found] if found < len(extras) else None

    if (extra := least_extra(by_memory[:1])) is not None:
        where = costs.names[by_memory[0]]
    else:
        extra, where = least_extra(by_memory) or 0, "each node"
    return f"{facts}. It is {format_size(extra)} short: that much more on {where} would do"
