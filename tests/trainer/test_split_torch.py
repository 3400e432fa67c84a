"""Splitting PyTorch modules, from Python."""

import numpy as np
import pytest
import torch
from torch import nn

from branchline.errors import InvalidInput
from branchline_trainer import split
from tests.trainer.graphs import Opened, floats


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(2000, 32)
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, ids, mask):
        states = self.layers(self.embedding(ids), src_key_padding_mask=mask == 0)
        return {"states": states, "first": states[:, 0]}


def test_a_transformer_keeps_its_free_axes_and_its_mask_crosses(tmp_path):
    torch.manual_seed(0)
    module = Encoder()
    example = {"mask": np.ones((1, 6), np.int64), "ids": np.arange(6)[None]}
    bundle = Opened(split(module, tmp_path / "m.bundle", example=example))
    assert module.training
    assert bundle.count >= 4
    assert bundle.manifest.row_wise
    assert len(bundle.manifest.branches[1].outputs) > 1
    feed = {"ids": np.arange(33).reshape(3, 11), "mask": np.tri(3, 11, 6, dtype=np.int64)}
    answer = module.eval()(**{name: torch.from_numpy(array) for name, array in feed.items()})
    bundle.assert_gives({name: t.detach().numpy() for name, t in answer.items()}, feed, 1e-4)


class OneRow(nn.Module):
    def forward(self, x):
        return x.reshape(4) * 2, x + 1


def test_a_module_that_takes_one_row_only(tmp_path):
    x = floats(1, 4)
    bundle = Opened(split(OneRow(), tmp_path / "m.bundle", example=x.astype(float)))
    bundle.assert_gives({"output_0": x[0] * 2, "output_1": x + 1}, {"x": x})
    assert not bundle.manifest.row_wise


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


@pytest.mark.parametrize(
    ("module", "example", "cause"),
    [
        (nn.Linear(4, 2), None, "needs `example`"),
        (nn.Linear(4, 2), floats(2, 5), "cannot be multiplied"),
        (Counting(), floats(2, 4), "gives another 'output'"),
        ({"weight": 1}, floats(2, 4), "cannot split a dict"),
    ],
)
def test_refusals(tmp_path, module, example, cause):
    with pytest.raises(InvalidInput, match=cause):
        split(module, tmp_path / "m.bundle", example=example)
    assert not list(tmp_path.iterdir())
