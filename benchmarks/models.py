"""The uncut models that benchmarks and tests serve. Each is made once, and kept in a folder."""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from branchline.files import write_file

MLP_WIDTHS = (64, 256, 256, 256, 10)


def mlp(folder: Path) -> Path:
    """Seeded weights; `x` [rows, 64] to `logits` [rows, 10]."""
    path = _place(folder, "mlp.onnx")
    if path.exists():
        return path
    random = np.random.default_rng(0)
    nodes, weights, current = [], [], "x"
    for i, (narrow, wide) in enumerate(itertools.pairwise(MLP_WIDTHS)):
        if i:
            nodes.append(helper.make_node("Relu", [current], [current := f"hidden{i}"]))
        matrix = random.normal(0, (2 / narrow) ** 0.5, (narrow, wide))
        for name, values in ((f"w{i}", matrix), (f"b{i}", random.normal(0, 0.1, wide))):
            weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        result = "logits" if i == len(MLP_WIDTHS) - 2 else f"linear{i}"
        nodes.append(helper.make_node("Gemm", [current, f"w{i}", f"b{i}"], [current := result]))
    graph = helper.make_graph(
        nodes,
        "mlp",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", MLP_WIDTHS[0]])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["rows", MLP_WIDTHS[-1]])],
        weights,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    write_file(path, model.SerializeToString())
    return path


def resnet50(folder: Path) -> Path:
    """microsoft/resnet-50; `pixel_values` [rows, 3, 224, 224] to `logits` [rows, 1000]."""
    path = _place(folder, "resnet50.onnx")
    if path.exists():
        return path
    import torch
    from transformers import ResNetForImageClassification

    from branchline_trainer.export import export_module

    module = ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    with tempfile.TemporaryDirectory() as scratch:
        example = {"pixel_values": torch.zeros(2, 3, 224, 224).numpy()}
        exported, _ = export_module(module, example, Path(scratch))
        write_file(path, onnx.load(exported).SerializeToString())
    return path


def resnet50_labels(folder: Path) -> Path:
    """The names of its classes, one a line."""
    path = _place(folder, "resnet50.labels.txt")
    if not path.exists():
        names = json.loads(_download("microsoft/resnet-50", "config.json"))["id2label"]
        write_file(path, "".join(f"{names[str(i)]}\n" for i in range(len(names))).encode())
    return path


def minilm(folder: Path) -> Path:
    """sentence-transformers/all-MiniLM-L6-v2, as Xenova exported it.

    `input_ids`, `attention_mask` and `token_type_ids` [rows, tokens] to `last_hidden_state`.
    """
    path = _place(folder, "minilm.onnx")
    if not path.exists():
        write_file(path, _download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return path


def _place(folder: Path, name: str) -> Path:
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder) / name


def _download(repository: str, name: str) -> bytes:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name)).read_bytes()
