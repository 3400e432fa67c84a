"""The user's model, read and brought into the one form that the other steps expect."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError
from onnx import helper, inliner, version_converter

from branchline.bundle.manifest import TensorSpec
from branchline.errors import InvalidInput
from branchline.runtime import ORT_ERRORS, session_options
from branchline.tensors import DATATYPES, Datatype, Tensors
from branchline_trainer.cutting.dataflow import Dataflow
from branchline_trainer.cutting.weights import pool_weights

ELEMENT_TYPES = {name: helper.np_dtype_to_tensor_dtype(dtype) for dtype, name in DATATYPES.items()}
_DATATYPE_OF = {
    f"tensor({onnx.TensorProto.DataType.Name(element).lower()})": cast(Datatype, name)
    for name, element in ELEMENT_TYPES.items()
}
_OLDEST_OPSET = 7  # that ONNX Runtime runs
BROKEN: tuple[type[Exception], ...] = (
    *ORT_ERRORS,
    *(ValueError, KeyError, TypeError),
    *(onnx.checker.ValidationError, onnx.shape_inference.InferenceError),
    version_converter.ConvertError,
)


@dataclass
class Source:
    """`model` has no local functions, and its large tensors are pooled in `folder`."""

    model: onnx.ModelProto
    folder: Path
    flow: Dataflow
    inputs: list[TensorSpec]
    original: ort.InferenceSession  # the graph as the user gave it; delete it to free its memory

    def run(self, feed: Tensors) -> Tensors:
        """The original's answer. It raises one of ORT_ERRORS on an input that does not suit it."""
        names = self.flow.outputs
        return dict(zip(names, self.original.run(names, feed), strict=True))


def load_source(given: Path | onnx.ModelProto, folder: Path) -> Source:
    try:
        model = _read(given)
        pool_weights(model, given if isinstance(given, Path) else None, folder)
        # Protobuf frees a message's memory only as a whole.
        model = _upgraded(onnx.ModelProto.FromString(model.SerializeToString()))
        _settle_ends(model)
        original = open_session(model, folder)
        if model.functions:
            model = inliner.inline_local_functions(model, convert_version=True)
        flow = Dataflow(model.graph)
    except InvalidInput:
        raise
    except BROKEN as error:
        raise InvalidInput(f"the model is broken or unsupported: {reason(error)}") from error
    for end in (*original.get_inputs(), *original.get_outputs()):
        if datatype_of(end) is None:
            raise InvalidInput(
                f"the model's input or output {end.name!r} is a {end.type}, which cannot be "
                f"served; export it with tensors of {', '.join(ELEMENT_TYPES)}"
            )
    if not flow.inputs or not flow.outputs:
        raise InvalidInput("the model needs at least one input and one output")
    datatypes = {end.name: cast(Datatype, datatype_of(end)) for end in original.get_inputs()}
    inputs = [
        TensorSpec(name=value.name, datatype=datatypes[value.name], shape=_shape(value))
        for value in model.graph.input
    ]
    return Source(model, folder, flow, inputs, original)


def options_for(folder: Path) -> ort.SessionOptions:
    """For one thread, and a model whose weights are in `folder`."""
    options = session_options(1)
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder)
    )
    return options


def open_session(
    model: onnx.ModelProto, folder: Path, optimised: bool = True
) -> ort.InferenceSession:
    options = options_for(folder)
    if not optimised:
        options.add_session_config_entry("session.disable_prepacking", "1")  # it copies weights
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(
        model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
    )


def datatype_of(value: ort.NodeArg) -> Datatype | None:
    """None for what cannot travel: a sequence, a map, an exotic number."""
    return _DATATYPE_OF.get(value.type)


def reason(error: Exception) -> str:
    """A library's message on one line, without ONNX Runtime's status prefix."""
    return " ".join(str(error).split(" : ", 3)[-1].split())


def _read(given: Path | onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    if isinstance(given, onnx.ModelProto):
        model.CopyFrom(given)
        return model
    problem = InvalidInput(f"{given} is not an ONNX model, or is damaged; export it to ONNX again")
    try:
        model.ParseFromString(given.read_bytes())
    except DecodeError as error:
        raise problem from error
    if not model.HasField("graph"):
        raise problem
    return model


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    if any(not opset.domain and opset.version < _OLDEST_OPSET for opset in model.opset_import):
        model = version_converter.convert_version(model, _OLDEST_OPSET)
    model.ir_version = max(model.ir_version, 4)  # from 4 on, weights need not be inputs too
    return model


def _settle_ends(model: onnx.ModelProto) -> None:
    """Inputs are what callers must send, and outputs are tensors."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    scores = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    outputs: dict[str, onnx.ValueInfoProto] = {}
    for value in graph.output:
        if value.name in scores:
            value = onnx.ValueInfoProto(name=scores[value.name])
        outputs.setdefault(value.name, value)
    ends = onnx.GraphProto(input=inputs, output=outputs.values())
    graph.ClearField("input")
    graph.ClearField("output")
    graph.MergeFrom(ends)


def _shape(value: onnx.ValueInfoProto) -> list[int | str | None] | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else (axis.dim_param if axis.dim_param not in ("", "?", "None", "-1") else None)
        for axis in value.type.tensor_type.shape.dim
    ]
