"""How the tensors between convolutions map to 8 bits.

ONNX Runtime's integer kernels take one scale for a whole tensor, and trained channels differ in
range a hundredfold. So each channel is divided by a factor, which the weights on both sides absorb.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx

from branchline.tensors import Array
from branchline_trainer.int8.observing import Seen
from branchline_trainer.int8.plan import Plan

_FEW_CHANNELS = 128
_LEAST = 0.05  # of the mean size: a channel that the samples left idle may yet be used


@dataclass(frozen=True)
class Scale:
    """value = (integer - zero) * step * factors[channel]"""

    step: float
    zero: int
    factors: Array


def fit_scales(plan: Plan, seen: dict[str, Seen]) -> dict[str, Scale]:
    groups = {name: {name} for name in seen}  # tensors that are added or pooled share factors
    gains = defaultdict(list)
    nodes = [node for node in plan.flow.steps if node.output[0] in plan.chained]
    for node in nodes:
        if node.op_type == "Conv":
            gains[node.input[0]].append(_gain(node, plan.weight(node.input[1])))
        else:
            joined = set().union(*(groups[n] for n in (*node.input, plan.chained[node.output[0]])))
            groups.update(dict.fromkeys(joined, joined))
    scales = {}
    for group in {frozenset(group) for group in groups.values()}:
        names = sorted(group)
        shapes = {(seen[name].rank, len(seen[name].mean)) for name in names}
        factors = np.ones(1, np.float32)
        if len(shapes) == 1 and group.isdisjoint([*plan.clipped, *plan.flow.inputs]):
            factors = _factors([seen[n] for n in names], [g for n in names for g in gains[n]])
        for name in names:
            each = seen[name]
            room = 0 if name in plan.clipped else each.swing  # for inputs beyond the samples
            low = float(((each.low - room) / factors).min()) if each.low.min() < 0 else 0
            high = max(0.0, float(((each.high + room) / factors).max()))
            step = (high - low) / 255 or 1e-6
            scales[name] = Scale(step, round(-low / step), factors)
    for node in nodes:
        if node.op_type == "MaxPool":
            scales[node.output[0]] = scales[node.input[0]]
    return scales


def by_input_channel(node: onnx.NodeProto, weights: Array) -> Array:
    """A convolution's weights as [groups, outputs of a group, inputs of a group, taps]."""
    count = next((a.i for a in node.attribute if a.name == "group"), 1)
    return weights.reshape(count, len(weights) // count, weights.shape[1], -1)


def _gain(node: onnx.NodeProto, weights: Array) -> Array:
    """How large each input channel's weights are beside the others of their filters."""
    sizes = np.abs(by_input_channel(node, weights)).max(3)
    sizes /= np.maximum(sizes.max(2, keepdims=True), 1e-30)
    return np.asarray(np.sqrt((sizes**2).mean(1)).ravel())


def relative(*sizes: Array) -> Array:
    """Each channel's size beside the mean of all channels, averaged over these arrays."""
    shares = np.mean([each / max(each.mean(), 1e-30) for each in sizes], 0)
    return np.asarray(np.maximum(shares, _LEAST), np.float32)


def _factors(tensors: list[Seen], gains: list[Array]) -> Array:
    """Halfway between what suits the tensors and what suits the weights that read them.

    Where channels are few, the tensors' errors outweigh the weights', and they have their way.
    """
    spans = relative(*(np.maximum(seen.high, -seen.low) + seen.swing for seen in tensors))
    if len(spans) <= _FEW_CHANNELS:
        return spans
    return np.sqrt(spans / relative(*gains) if gains else spans)
