"""Writing the integer graph. No scale in it depends on more than one row."""

import numpy as np
import onnx
from onnx import numpy_helper

from branchline.tensors import Array
from branchline_trainer.cutting.dataflow import reads
from branchline_trainer.graphs import Draft
from branchline_trainer.int8.observing import Observations
from branchline_trainer.int8.plan import Plan
from branchline_trainer.int8.rounding import rounded
from branchline_trainer.int8.scales import Scale, by_input_channel, fit_scales, relative

_MS = "com.microsoft"
_MIDDLE = np.array(128, np.uint8)


def integer_graph(plan: Plan, seen: Observations) -> Draft:
    """It computes the plan's outputs under their own names."""
    writer = _Writer(plan, seen)
    for node in plan.flow.nodes:
        writer.translate(node)
    for name in plan.flow.outputs:
        writer.need_float(name)
    return writer.draft


class _Writer:
    def __init__(self, plan: Plan, seen: Observations) -> None:
        self.plan, self.seen, self.scales = plan, seen, fit_scales(plan, seen.tensors)
        self.draft = Draft(plan.model)
        self.integers: dict[str, str] = {}
        self.floats = set(plan.flow.inputs)
        self.rows: dict[str, tuple[str, str, Array]] = {}

    def translate(self, node: onnx.NodeProto) -> None:
        result = node.output[0]
        if result in self.plan.chained:
            self._chain(node, self.plan.chained[result])
        elif result in self.plan.products:
            self._product(node)
            self.floats.add(result)
        elif result not in self.integers:  # else it is a rectifier, and done
            if not self._look_up(node):
                for name in reads(node):
                    self.need_float(name)
                self.draft.nodes.append(node)
            self.floats.update(node.output)

    def need_float(self, name: str) -> str:
        if name in self.floats:
            return name
        self.floats.add(name)
        if name in self.plan.flow.weights:
            self.draft.weights.append(numpy_helper.from_array(self.plan.weight(name), name))
        elif name in self.integers:
            values = self.draft.add("DequantizeLinear", *self._integer(name))
            self.draft.add("Identity", self._times(values, name, 1), output=name)
        return name

    def _integer(self, name: str) -> tuple[str, Array, Array]:
        """The tensor's integers, their step and their zero."""
        if name not in self.integers:
            values = self._times(self.need_float(name), name, -1)
            self.integers[name] = self.draft.add("QuantizeLinear", values, *self._grid(name))
        return self.integers[name], *self._grid(name)

    def _grid(self, name: str) -> tuple[Array, Array]:
        scale = self.scales[name]
        return np.array(scale.step, np.float32), np.array(scale.zero, np.uint8)

    def _times(self, values: str, name: str, power: int) -> str:
        factors = self.scales[name].factors
        if len(factors) == 1 and factors[0] == 1:
            return values
        shape = [1, -1] + [1] * (self.seen.tensors[name].rank - 2)
        return self.draft.add("Mul", values, (factors**power).reshape(shape))

    def _chain(self, node: onnx.NodeProto, result: str) -> None:
        add, first, grid = self.draft.add, self._integer(node.input[0]), self._grid(result)
        if node.op_type == "Add":
            made = add("QLinearAdd", *first, *self._integer(node.input[1]), *grid, domain=_MS)
        elif node.op_type == "MaxPool":
            made = add("MaxPool", first[0])
        else:
            weights, steps, bias = self._filters(node, self.scales[result])
            # The fast kernel reads four channels at a time, and a picture has three.
            if (lacking := -weights.shape[1] % 4) and len(by_input_channel(node, weights)) == 1:
                widths = np.zeros((weights.ndim, 2), np.int64)
                widths[1, 1] = lacking
                first = (add("Pad", first[0], widths.T.ravel()), *first[1:])
                weights = np.pad(weights, widths)
            zeros = np.zeros(len(steps), np.int8)
            made = add("QLinearConv", *first, weights, steps, zeros, *grid, bias)
        self.draft.nodes[-1].attribute.extend(node.attribute)
        self.integers[result] = made

    def _filters(self, node: onnx.NodeProto, after: Scale) -> tuple[Array, Array, Array]:
        before, original = self.scales[node.input[0]], self.plan.weight(node.input[1])
        grouped = by_input_channel(node, original)
        mean = self.seen.tensors[node.input[0]].mean / before.factors

        def by_channel(values: Array) -> Array:
            return np.broadcast_to(values, mean.shape).reshape(len(grouped), 1, -1, 1)

        weights = (grouped * by_channel(before.factors)).reshape(len(original), -1)
        weights /= after.factors[:, None]
        bias = self._bias(node, len(original)) / after.factors
        # A filter that training has switched off must still leave its bias room in 32 bits.
        least_step = np.abs(bias) / before.step / 2**30
        if (covariance := self.seen.covariances.get(node.output[0])) is not None:
            factors = np.broadcast_to(by_channel(before.factors), grouped.shape)[0, 0].ravel()
            covariance = covariance / np.outer(factors, factors)
        levels, steps = rounded(weights, least_step, covariance)
        # What rounding adds to a filter's mean output comes off its bias.
        excess = (levels * steps[:, None] - weights).reshape(grouped.shape) * by_channel(mean)
        bias = (bias - excess.sum((2, 3)).ravel()) / steps / before.step
        return levels.reshape(original.shape), steps, np.rint(bias).astype(np.int32)

    def _bias(self, node: onnx.NodeProto, width: int) -> Array:
        has_one = len(node.input) > 2 and node.input[2]
        return self.plan.weight(node.input[2]) if has_one else np.zeros(width, np.float32)

    def _product(self, node: onnx.NodeProto) -> None:
        add, weights = self.draft.add, self.plan.weight(node.input[1])
        if not any(a.name == "transB" and a.i for a in node.attribute):
            weights = weights.T
        integers, peak, factors = self._by_row(node.input[0])
        levels, steps = rounded(weights * factors)
        operands = (np.ascontiguousarray(levels.T), np.array(1 / 127, np.float32), steps, _MIDDLE)
        add("Mul", add("MatMulIntegerToFloat", integers, *operands, domain=_MS), peak)
        if len(node.input) > 2 and node.input[2]:
            add("Add", self.draft.nodes[-1].output[0], self._bias(node, len(weights)))
        self.draft.nodes[-1].output[0] = node.output[0]

    def _by_row(self, name: str) -> tuple[str, str, Array]:
        """A product's input as integers, the peak of each row or token, and the columns' factors.

        A few columns of a transformer's states are far larger than the rest. Dividing by the
        root of their size shares that difficulty out between the input and the weights.
        """
        if name not in self.rows:
            add, factors = self.draft.add, np.sqrt(relative(self.seen.peaks[name]))
            values = add("Mul", self.need_float(name), 1 / factors)
            sizes = add("Abs", values)
            if self.draft.opset < 18:
                peak = add("ReduceMax", sizes, axes=[-1])
            else:
                peak = add("ReduceMax", sizes, np.array([-1]))
            peak = add("Add", peak, np.array(1e-20, np.float32))
            values = add("Mul", values, add("Reciprocal", peak))
            integers = add("QuantizeLinear", values, np.array(1 / 127, np.float32), _MIDDLE)
            self.rows[name] = integers, peak, factors
        return self.rows[name]

    def _look_up(self, node: onnx.NodeProto) -> bool:
        """An embedding table is kept in half floats, which halves what nodes fetch."""
        if node.op_type != "Gather" or node.input[0] not in self.plan.flow.weights:
            return False
        table = self.plan.weight(node.input[0])
        if table.dtype != np.float32 or table.size < 2**16 or not 1e-2 < np.abs(table).max() < 6e4:
            return False
        rows = self.draft.add("Gather", table.astype(np.float16), self.need_float(node.input[1]))
        self.draft.nodes[-1].attribute.extend(node.attribute)
        self.draft.add("Cast", rows, to=onnx.TensorProto.FLOAT, output=node.output[0])
        return True
