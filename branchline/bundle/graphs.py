"""Reading branches' ONNX graphs safely, and joining neighbours into one graph."""

from collections.abc import Iterator, Sequence

import onnx
from google.protobuf.message import DecodeError, Message

from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Blob, Manifest
from branchline.errors import InvalidInput

# The operator sets built into ONNX Runtime. Any other would need code from outside the bundle.
_DOMAINS = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft"}


def read_graph(graph: Blob, weights: Sequence[Blob], blobs: BlobStore) -> onnx.ModelProto:
    """The graph, refused if it names a file or an operator from outside the bundle."""
    try:
        model = onnx.ModelProto.FromString(blobs.path(graph.sha256).read_bytes())
    except DecodeError as error:
        raise InvalidInput("a branch of the bundle is not an ONNX graph") from error
    side_files = {blob.sha256 for blob in weights}
    for part in _parts(model):
        if isinstance(part, onnx.NodeProto):
            if part.domain not in _DOMAINS or part.op_type == "EPContext":
                raise InvalidInput(
                    f"the model uses the custom operator {part.domain}::{part.op_type}, "
                    "which nodes do not run; export it with standard operators"
                )
        elif isinstance(part, onnx.TensorProto):
            for entry in part.external_data:
                if entry.key == "location" and entry.value not in side_files:
                    raise InvalidInput(
                        f"a branch names the file {entry.value!r}, outside the bundle"
                    )
    return model


def _parts(message: Message) -> Iterator[Message]:
    """Every message within this one, so that no place where ONNX allows a tensor is missed."""
    yield message
    if isinstance(message, onnx.TensorProto | onnx.ValueInfoProto):
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _parts(child)


def join_branches(manifest: Manifest, blobs: BlobStore, first: int, last: int) -> onnx.ModelProto:
    """Branches `first` to `last` as one graph, which optimises and runs as the original would.

    Branches keep the original's tensor names. A weight or constant that several use stands in
    each of them, and once here.
    """
    branches = manifest.branches[first : last + 1]
    models = [read_graph(b.graph, b.weights, blobs) for b in branches if b.graph]
    if not models:
        return onnx.ModelProto()
    joined = onnx.ModelProto(ir_version=models[0].ir_version, opset_import=models[0].opset_import)
    graph = joined.graph
    graph.name = f"branches_{first}_to_{last}"
    wanted = set(manifest.branches[last].outputs)
    known: set[str] = set()

    def is_new(name: str) -> bool:
        new = name not in known
        known.add(name)
        return new

    described: dict[str, onnx.ValueInfoProto] = {}
    for part in (model.graph for model in models):
        graph.initializer.extend(t for t in part.initializer if is_new(t.name))
        graph.sparse_initializer.extend(t for t in part.sparse_initializer if is_new(t.values.name))
        graph.input.extend(value for value in part.input if is_new(value.name))
        for node in part.node:
            if any([is_new(name) for name in node.output if name]):  # noqa: C419 (notes them all)
                graph.node.append(node)
        described.update((value.name, value) for value in (*part.value_info, *part.output))
        for value in part.output:
            if value.name in wanted:
                wanted.remove(value.name)
                graph.output.append(value)
    ends = {value.name for value in (*graph.input, *graph.output)}
    graph.value_info.extend(value for name, value in described.items() if name not in ends)
    return joined
