"""Choosing where to cut.

Between two heavy operators there is at most one candidate: the latest place where the least
crosses. That keeps with each heavy operator the bias, normalisation and activation that ONNX
Runtime fuses into it. Candidates where fewer tensors cross than nearby are the ends of blocks.
"""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import onnx

from branchline.sizes import KB
from branchline_trainer.cutting.dataflow import Dataflow, bodies, reads, tensors_within, writes
from branchline_trainer.cutting.probe import Shapes
from branchline_trainer.cutting.weights import stored_bytes

MAX_CUTS = 31
_LARGE_SHARE = 0.25  # of the weights or the work: such a branch is cut even within a block
_TINY_SHARE = 0.002  # such a branch is not worth a hop
_HEAVY = ("Attention", "Conv", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN")
_WEIGHTY_BYTES = 64 * KB  # more than a bias or a normalisation has


def choose_cuts(flow: Dataflow, shapes: Shapes, sizes: Mapping[str, int]) -> list[int]:
    """Places in `flow.steps`, in order. Tensors that have no size cannot cross."""
    crossings = flow.crossings()
    weights = [_weights_of(flow, node) for node in flow.steps]
    heavy = [i for i, node in enumerate(flow.steps) if _is_heavy(node, weights[i])]
    # Shape tensors are too small to count, so that they do not move a cut into a fused group.
    costs = {
        cut: sum(sizes[name] for name in names if not _is_shape(name, shapes, sizes))
        for cut, names in enumerate(crossings)
        if all(name in sizes for name in names)
    }
    candidates = []
    for before, after in itertools.pairwise(heavy):
        if places := [cut for cut in range(after, before, -1) if cut in costs]:
            candidates.append(min(places, key=costs.__getitem__))
    if not candidates:
        return []
    work = [_work(node, held, shapes) for node, held in zip(flow.steps, weights, strict=True)]
    loads = np.cumsum([[0, *(sum(map(stored_bytes, held)) for held in weights)], [0, *work]], 1)
    loads = loads / np.maximum(loads[:, -1:], 1)

    def share(start: int, end: int) -> float:
        return float((loads[:, end] - loads[:, start]).max())

    def width(cut: int) -> int:
        """Early outputs pass every later cut, and so tell nothing about blocks."""
        return sum(
            n not in flow.outputs and not _is_shape(n, shapes, sizes) for n in crossings[cut]
        )

    widths = [len(flow.inputs), *map(width, candidates), len(flow.outputs)]
    ends = [0, *_valleys(candidates, widths), len(flow.steps)]

    def merged_share(i: int) -> float:
        return share(ends[i - 1], ends[i + 1])

    def is_needless_peak(i: int) -> bool:
        beside = max(costs[ends[i - 1]], costs[ends[i + 1]])
        return costs[ends[i]] > 2 * beside and merged_share(i) < _LARGE_SHARE / 2

    while len(ends) > 2:
        inner = range(1, len(ends) - 1)
        if tiny := [
            i for i in inner if min(share(*ends[j : j + 2]) for j in (i - 1, i)) < _TINY_SHARE
        ]:
            del ends[max(tiny, key=lambda i: costs[ends[i]])]
        elif peaks := [i for i in inner[1:-1] if is_needless_peak(i)]:
            del ends[peaks[0]]
        elif len(inner) > MAX_CUTS:
            del ends[min(inner, key=lambda i: merged_share(i) / (1 + costs[ends[i]]) ** 0.25)]
        else:
            break
    while len(ends) - 2 < MAX_CUTS:
        gains = {
            cut: min(share(start, cut), share(cut, end))
            for start, end in itertools.pairwise(ends)
            if share(start, end) > _LARGE_SHARE
            for cut in candidates
            if start < cut < end
        }
        useful = [cut for cut, gain in gains.items() if gain > _LARGE_SHARE / 5]
        if not useful:
            break
        ends = sorted([*ends, max(useful, key=lambda cut: gains[cut] / (1 + costs[cut]))])
    return ends[1:-1]


def _valleys(cuts: list[int], widths: list[int]) -> list[int]:
    """The cuts with no narrower run of cuts beside theirs. `widths` has the model's ends too."""
    pairs = zip(cuts, widths[1:-1], strict=True)
    runs = [(width, list(run)) for width, run in itertools.groupby(pairs, lambda pair: pair[1])]
    around = [widths[0], *(width for width, _ in runs), widths[-1]]
    return [
        cut
        for i, (width, run) in enumerate(runs)
        if width <= min(around[i], around[i + 2])
        for cut, _ in run
    ]


def _is_shape(name: str, shapes: Shapes, sizes: Mapping[str, int]) -> bool:
    return len(shapes[name]) <= 1 and sizes[name] <= 64


def _weights_of(flow: Dataflow, node: onnx.NodeProto) -> list[onnx.TensorProto]:
    nodes = [node, *flow.constant_nodes(reads(node))]
    names = dict.fromkeys(name for each in nodes for name in reads(each))
    return [*(flow.weights[name] for name in names if name in flow.weights), *tensors_within(nodes)]


def _is_heavy(node: onnx.NodeProto, weights: list[onnx.TensorProto]) -> bool:
    return (
        any(word in node.op_type for word in _HEAVY)
        or bool(list(bodies(node)))
        or sum(map(stored_bytes, weights)) > _WEIGHTY_BYTES
    )


def _work(node: onnx.NodeProto, weights: list[onnx.TensorProto], shapes: Shapes) -> int:
    """Roughly the multiplications. Counting, unlike timing, gives the same cuts every time."""
    values = sum(math.prod(shapes.get(name, ())) for name in writes(node))
    largest = max((list(tensor.dims) for tensor in weights), key=math.prod, default=[])
    if "Conv" in node.op_type:
        return values * int(math.prod(largest[1:]))
    if any(word in node.op_type for word in _HEAVY):
        return values * max(shapes.get(node.input[0], ())[-1:], default=1)
    return values
