"""Making one ONNX graph of the steps between each two cuts."""

import itertools
from collections.abc import Mapping, Sequence

import onnx
from onnx import helper

from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Branch, TensorSpec
from branchline_trainer.cutting.dataflow import Dataflow, reads, writes
from branchline_trainer.cutting.source import ELEMENT_TYPES, Source
from branchline_trainer.cutting.weights import pack_weights


def make_branches(
    source: Source,
    cuts: Sequence[int],
    specs: Mapping[str, TensorSpec],
    sizes: Mapping[str, int],
    blobs: BlobStore,
) -> list[Branch]:
    """Put the branches' files into `blobs`, and describe them, with times still to be measured."""
    flow = source.flow
    crossings = flow.crossings()
    spans = list(itertools.pairwise([0, *cuts, len(flow.steps)]))
    leaving = [*(crossings[cut] for cut in cuts), flow.outputs]
    models = [
        extract(source.model, flow, flow.steps[start:end], crossings[start], outputs, specs)
        for (start, end), outputs in zip(spans, leaving, strict=True)
    ]
    files = pack_weights(models, source.folder, blobs)

    def total(names: Sequence[str]) -> int:
        return sum(sizes.get(name, 0) for name in names)

    branches = []
    for model, weights, (start, end), outputs in zip(models, files, spans, leaving, strict=True):
        graph = blobs.put(model.SerializeToString())
        live = [total(crossings[i] + writes(flow.steps[i])) for i in range(start, end)]
        branches.append(
            Branch(
                graph=graph,
                weights=weights,
                outputs=outputs,
                time_ms=0,
                # Small tensors and whole tree ensembles stand in the graph itself.
                weight_bytes=sum(blob.size for blob in (graph, *weights)),
                work_bytes=max([total(outputs), *live]),
                output_bytes=total(outputs),
            )
        )
    return branches


def extract(
    whole: onnx.ModelProto,
    flow: Dataflow,
    steps: list[onnx.NodeProto],
    entering: list[str],
    leaving: list[str],
    specs: Mapping[str, TensorSpec],
) -> onnx.ModelProto:
    # If nothing is computed, the graph hands its inputs on, since a graph must give something.
    outputs = [name for name in leaving if name not in entering] or leaving
    nodes = flow.constant_nodes([*(name for node in steps for name in reads(node)), *outputs])
    nodes += steps
    used = {*outputs, *(name for node in nodes for name in reads(node))}
    inner = {name for node in nodes for name in writes(node)}.difference(outputs)
    graph = helper.make_graph(
        nodes,
        "branch",
        [describe(specs[name]) for name in entering if name in used],
        [describe(specs[name]) for name in outputs],
        [tensor for tensor in whole.graph.initializer if tensor.name in used],
        value_info=[value for value in whole.graph.value_info if value.name in inner],
        sparse_initializer=[t for t in whole.graph.sparse_initializer if t.values.name in used],
    )
    # Exporters note stack traces here, which would ship the paths and code of the user's machine.
    for part in (*graph.node, *graph.initializer, *graph.value_info):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    return onnx.ModelProto(
        ir_version=whole.ir_version, opset_import=whole.opset_import, graph=graph
    )


def describe(spec: TensorSpec) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(spec.name, ELEMENT_TYPES[spec.datatype], spec.shape)
