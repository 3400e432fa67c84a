"""The type and size of every tensor that a request computes."""

import math
from collections.abc import Sequence

import onnx
from onnx import helper

from branchline.bundle.manifest import TensorSpec
from branchline.tensors import DTYPES, Tensors
from branchline_trainer.cutting.dataflow import bodies, reads, writes
from branchline_trainer.cutting.source import Source, datatype_of, open_session

Shapes = dict[str, tuple[int, ...]]


class Probe:
    """ONNX Runtime infers types and shapes, and runs show the rest.

    A run gives out shapes and not tensors, so it needs no more memory than any other.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        flow = source.flow
        computed = [name for node in flow.steps for name in writes(node)]
        names = list(dict.fromkeys([*flow.inputs, *computed, *flow.outputs]))
        session = open_session(self._giving(names, []), source.folder, optimised=False)
        self._inferred = {
            value.name: TensorSpec(name=value.name, datatype=datatype, shape=value.shape)
            for value in session.get_outputs()
            if (datatype := datatype_of(value))
        }
        del session
        self._asked = {f"{name}/branchline_shape": name for name in self._inferred}
        nodes = [helper.make_node("Shape", [name], [shape]) for shape, name in self._asked.items()]
        model = self._giving(list(self._asked), nodes)
        self._session = open_session(model, source.folder, optimised=False)

    def shapes(self, feed: Tensors) -> Shapes:
        """Of the tensors that could cross a cut."""
        found = self._session.run(list(self._asked), feed)
        return {n: tuple(s.tolist()) for n, s in zip(self._asked.values(), found, strict=True)}

    def sizes(self, shapes: Shapes) -> dict[str, int]:
        """In bytes."""
        return {
            name: math.prod(shape) * DTYPES[self._inferred[name].datatype].itemsize
            for name, shape in shapes.items()
        }

    def specs(self, runs: Sequence[Shapes]) -> dict[str, TensorSpec]:
        """What was inferred, less what a run contradicts: files often keep outdated shapes.

        Inference loses the rank at a computed Reshape. Fusions need it, so runs supply it.
        """
        specs, unsteady = {}, self._unsteady_ranks()
        for name, spec in self._inferred.items():
            seen = [run[name] for run in runs]
            rank, stated = len(seen[0]), spec.shape or []
            shape: list[int | str | None] | None
            if any(len(actual) != rank for actual in seen) or (name in unsteady and not stated):
                shape = None
            elif len(stated) != rank:
                shape = [None] * rank
            else:
                shape = [
                    None if isinstance(size, int) and any(s[axis] != size for s in seen) else size
                    for axis, size in enumerate(stated)
                ]
            specs[name] = TensorSpec(name=name, datatype=spec.datatype, shape=shape)
        return specs | {spec.name: spec for spec in self._source.inputs}

    def _unsteady_ranks(self) -> set[str]:
        """Tensors whose rank could be another on an input that was not tried."""
        inputs = self._source.inputs
        names = {spec.name for spec in inputs if spec.shape is None}
        # An input that is a shape, of any length.
        names |= {s.name for s in inputs if s.datatype == "INT64" and _is_free_list(s.shape)}
        for node in self._source.flow.steps:
            squeezes_all = node.op_type == "Squeeze" and len(node.input) + len(node.attribute) < 2
            if squeezes_all or list(bodies(node)) or names.intersection(reads(node)):
                names.update(writes(node))
        return names

    def _giving(self, outputs: list[str], more_nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self._source.model)
        graph = model.graph
        described = {v.name: v for v in (*graph.value_info, *graph.output, *graph.input)}
        values = [described.get(name, onnx.ValueInfoProto(name=name)) for name in outputs]
        changes = onnx.GraphProto(node=[*self._source.flow.nodes, *more_nodes], output=values)
        graph.ClearField("node")
        graph.ClearField("output")
        graph.MergeFrom(changes)
        if not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
            model.opset_import.add(domain="", version=13)
        return model


def _is_free_list(shape: list[int | str | None] | None) -> bool:
    return shape is not None and len(shape) == 1 and not isinstance(shape[0], int)
