"""Which operators of a float graph can work on integers."""

from collections import Counter
from pathlib import Path

import onnx
import onnxruntime as ort
from onnx import numpy_helper, version_converter

from branchline.tensors import Array
from branchline_trainer.cutting.dataflow import Dataflow, reads
from branchline_trainer.cutting.source import options_for

_OPSET = 13
_MIN_MATRIX = 2**15  # weights; with fewer, converting costs more than the product saves


def simplified(model: onnx.ModelProto, output: str, weights: Path, folder: Path) -> onnx.ModelProto:
    """With one output, and constants and normalisations folded into weights, now in `folder`."""
    options = options_for(weights)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path := folder / "simple.onnx")
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "simple.weights"
    )
    ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    model = onnx.load(path, load_external_data=False)
    kept = [value for value in model.graph.output if value.name == output]
    model.graph.ClearField("output")
    model.graph.output.extend(kept)
    if any(not opset.domain and opset.version < _OPSET for opset in model.opset_import):
        model = version_converter.convert_version(model, _OPSET)
    return model


class Plan:
    """Convolutions hand integers on to each other; matrix products convert at both ends."""

    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        self.model, self.folder = model, folder
        self.flow = flow = Dataflow(model.graph)
        self.chained: dict[str, str] = {}  # a node's output: the tensor that its integers stand for
        self.products: dict[str, str] = {}  # the output of a matrix product: its input
        self.integers: set[str] = set()  # tensors that convolutions give or take
        self.clipped: set[str] = set()  # those whose range must end where the graph's Clip does
        self.addends: dict[str, str] = {}  # one that is only added and rectified: the other
        readers = Counter([*flow.outputs, *(name for node in flow.nodes for name in reads(node))])
        after = {n.input[0]: n for n in flow.steps if n.input and readers[n.input[0]] == 1}
        for node in flow.steps:
            if node.domain:
                continue
            if self._is_product(node):
                self.products[node.output[0]] = node.input[0]
            elif taken := self._integer_inputs(node):
                result, follower = node.output[0], after.get(node.output[0])
                # Integers that start at zero rectify by saturating.
                if follower and node.op_type != "MaxPool" and self._rectifies(follower):
                    result = follower.output[0]
                    if follower.op_type == "Clip":
                        self.clipped.add(result)
                    if node.op_type == "Add":
                        pairs = [(a, b) for a, b in (taken[::-1], taken) if readers[a] == 1]
                        self.addends.update(pairs[:1])
                self.chained[node.output[0]] = result
                self.integers.update(taken, [result])

    def weight(self, name: str) -> Array:
        tensor = onnx.TensorProto()
        tensor.CopyFrom(self.flow.weights[name])  # loading would keep the data in the graph
        return numpy_helper.to_array(tensor, str(self.folder))

    def _has_weights(self, node: onnx.NodeProto) -> bool:
        tensors = [self.flow.weights.get(name) for name in node.input[1:] if name]
        return all(t is not None and t.data_type == onnx.TensorProto.FLOAT for t in tensors)

    def _is_product(self, node: onnx.NodeProto) -> bool:
        if node.op_type not in ("Gemm", "MatMul") or not self._has_weights(node):
            return False
        options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        is_plain = options.get("alpha", 1) == options.get("beta", 1) == 1
        dims = self.flow.weights[node.input[1]].dims
        is_large = len(dims) == 2 and dims[0] * dims[1] >= _MIN_MATRIX
        return is_plain and is_large and not options.get("transA")

    def _integer_inputs(self, node: onnx.NodeProto) -> list[str]:
        if node.op_type == "Conv" and self._has_weights(node):
            return [node.input[0]]
        passes = node.op_type in ("Add", "MaxPool") and len(node.output) == 1
        return list(node.input) if passes and self.integers.issuperset(node.input) else []

    def _rectifies(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "Clip":
            return node.op_type == "Relu"
        limits = [self.flow.small_constant(name) for name in node.input[1:]]
        return limits[:1] == [[0]] and None not in limits
