"""A published transformer, as its exporter left it."""

import numpy as np
import onnx
import pytest

from benchmarks import models
from tests.support import need


def test_minilm_is_cut_between_its_layers(cut, tmp_path):
    try:
        path = models.minilm(tmp_path)
    except OSError as error:
        need(False, f"Hugging Face is out of reach: {error}")
    ids = np.random.default_rng(0).integers(30_000, size=(3, 21))
    mask = np.tri(3, 21, 18, dtype=np.int64)
    bundle = cut(
        path, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}, tolerance=1e-4
    )
    embedding, *layers = bundle.manifest.branches
    assert bundle.manifest.row_wise
    assert len(layers) == 12
    assert embedding.weight_bytes == pytest.approx(4 * 384 * (30_522 + 512), rel=0.01)
    assert len(embedding.outputs) == 2  # the states and the mask
    for branch in bundle.manifest.branches:
        onnx.checker.check_model(bundle.blobs.path(branch.graph.sha256))
