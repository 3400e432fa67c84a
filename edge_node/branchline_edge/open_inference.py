"""What the Open Inference Protocol means here, over HTTP and gRPC alike."""

from collections.abc import Collection, Sequence
from importlib.metadata import version as package_version
from typing import Any

from branchline.bundle.manifest import TensorSpec
from branchline.errors import InvalidInput
from branchline.tensors import Array, Tensors
from branchline_edge.engine import Engine
from branchline_edge.served import Served, gather_outputs
from branchline_edge.signature import dims

PLATFORM = "onnxruntime_onnx"
# Triton's extensions that change what a tensor means, and so cannot be passed over.
_UNSUPPORTED = ("classification", "shared_memory_region")


def server_metadata() -> dict[str, Any]:
    return {
        "name": "branchline",
        "version": package_version("branchline"),
        "extensions": ["binary_tensor_data", "model_configuration"],
    }


def model_metadata(model: Served) -> dict[str, Any]:
    def described(specs: Sequence[TensorSpec]) -> list[dict[str, Any]]:
        return [{"name": s.name, "datatype": s.datatype, "shape": dims(s)} for s in specs]

    return {
        "name": model.name,
        "versions": [model.version],
        "platform": PLATFORM,
        "inputs": described(model.manifest.inputs),
        "outputs": described(model.manifest.outputs),
    }


def model_config(model: Served) -> dict[str, Any]:
    """Triton's configuration. With `max_batch_size` 0, `dims` are whole shapes."""

    def described(specs: Sequence[TensorSpec]) -> list[dict[str, Any]]:
        return [
            {
                "name": spec.name,
                "data_type": f"TYPE_{spec.datatype.replace('BYTES', 'STRING')}",
                "dims": dims(spec),
            }
            for spec in specs
        ]

    return {
        "name": model.name,
        "platform": PLATFORM,
        "max_batch_size": 0,
        "input": described(model.manifest.inputs),
        "output": described(model.manifest.outputs),
    }


def is_ready(model: Served) -> bool:
    return bool(model.route) and not model.problem


def check_parameters(name: str, parameters: Collection[str]) -> None:
    for key in _UNSUPPORTED:
        if key in parameters:
            raise InvalidInput(f"{name!r} has the parameter {key}, which Branchline does not offer")


def add_input(tensors: Tensors, name: str, array: Array) -> None:
    if not name or name in tensors:
        raise InvalidInput(f"every input needs a name of its own, but one is named {name!r}")
    tensors[name] = array


async def infer(
    engine: Engine, name: str, version: str, tensors: Tensors, wanted: Sequence[str]
) -> tuple[Served, Tensors]:
    """The model's own tensors: those `wanted`, in that order, or all."""

    async def read(model: Served) -> list[Tensors]:
        if wanted:
            names = [spec.name for spec in model.manifest.outputs]
            if unknown := [output for output in wanted if output not in names]:
                raise InvalidInput(
                    f"there is no output {unknown[0][:80]!r}; the model gives {', '.join(names)}"
                )
        return [tensors]

    model, shares = await engine.serve(name, version, read)
    outputs = gather_outputs(shares)
    return model, {n: outputs[n] for n in wanted or [spec.name for spec in model.manifest.outputs]}
