"""Keeping a request's sizes from crossing cuts.

Exporters read the batch size once, and use it in every layer. It would be wrong as soon as an exit
took rows out, so each use gets its own copy of that arithmetic, from a tensor that has the rows.
"""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

from branchline_trainer.cutting.dataflow import Dataflow
from branchline_trainer.cutting.source import Source

_ARITHMETIC = {
    "Add", "Cast", "Concat", "Div", "Gather", "Mul", "Reshape", "Slice", "Squeeze", "Sub",
    "Unsqueeze",
}  # fmt: skip


def recompute_sizes(source: Source) -> None:
    """Change the source's graph, but none of its results."""
    flow, graph = source.flow, source.model.graph
    specs = {spec.name: spec for spec in source.inputs}
    names = (f"branchline/size{i}" for i in itertools.count())
    nodes: list[onnx.NodeProto] = []
    sizes: dict[str, onnx.NodeProto] = {}

    def copied(name: str, copies: dict[str, str]) -> str:
        if name in sizes and name not in copies:
            node = sizes[name]
            inputs, copies[name] = [copied(each, copies) for each in node.input], next(names)
            nodes.append(helper.make_node(node.op_type, inputs, [copies[name]]))
            nodes[-1].attribute.extend(node.attribute)
        return copies.get(name, name)

    def one_value_a_row(name: str, rank: int) -> str:
        limits = (np.zeros(rank - 1), np.ones(rank - 1), np.arange(1, rank))
        operands = [numpy_helper.from_array(v.astype(np.int64), next(names)) for v in limits]
        graph.initializer.extend(operands)
        nodes.append(helper.make_node("Slice", [name, *(t.name for t in operands)], [next(names)]))
        return str(nodes[-1].output[0])

    for node in flow.nodes:
        if node.op_type == "Shape" and (spec := specs.get(node.input[0])):
            span = {attribute.name: attribute.i for attribute in node.attribute}
            if not spec.datatype.startswith("FP"):  # tokens and masks are cheap to pass along
                sizes[node.output[0]] = node
            elif (span.get("start", 0), span.get("end")) == (0, 1) and len(spec.shape or ()) > 1:
                node.input[0] = one_value_a_row(spec.name, len(spec.shape or ()))
                sizes[node.output[0]] = node
        elif (
            node.op_type in _ARITHMETIC
            and any(name in sizes for name in node.input)
            and all(name in sizes or flow.small_constant(name) for name in node.input)
        ):
            sizes[node.output[0]] = node
        else:
            copies: dict[str, str] = {}
            node.input[:] = [copied(name, copies) for name in node.input]
        nodes.append(node)
    changed = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.MergeFrom(changed)
    source.flow = Dataflow(graph)
