"""Classifiers made of stages, each of which becomes a branch. They scale their own input."""

import numpy as np
import torch
from torch import nn

from branchline.bundle.manifest import ImageInput
from branchline.tensors import Array

_HIDDEN = (256, 256, 128)
_DROPOUT = 0.15
_MOST_SPREADS = 5  # a wilder value counts as this, and so cannot drown the others


class Classifier(nn.Module):
    centre: torch.Tensor
    gain: torch.Tensor

    def __init__(
        self, centre: Array, spread: Array, stages: list[nn.Module], channels_last: bool = False
    ) -> None:
        super().__init__()
        # A value that never varied in training says nothing later.
        gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-30)
        self.register_buffer("centre", torch.tensor(centre, dtype=torch.float32))
        self.register_buffer("gain", torch.tensor(gain, dtype=torch.float32))
        self.stages = nn.Sequential(*stages)
        self.channels_last = channels_last

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        x = ((x - self.centre) * self.gain).clamp(-_MOST_SPREADS, _MOST_SPREADS)
        return {"logits": self.stages(x.permute(0, 3, 1, 2) if self.channels_last else x)}


def for_rows(rows: Array, classes: int) -> Classifier:
    """A perceptron with three hidden layers. `rows` are examples from which to learn the scale."""
    widths = (rows.shape[1], *_HIDDEN)
    stages: list[nn.Module] = [
        nn.Sequential(nn.Linear(widths[i], widths[i + 1]), nn.ReLU(), nn.Dropout(_DROPOUT))
        for i in range(len(_HIDDEN))
    ]
    stages.append(nn.Linear(widths[-1], classes))
    values = rows.astype(np.float32).astype(np.float64)
    # Marks of 0 or 1 keep their size: dividing by its spread would make a rare category loud.
    spread = np.where(((values == 0) | (values == 1)).all(0), np.ptp(values, axis=0), values.std(0))
    return Classifier(values.mean(0), spread, stages)


def for_pictures(pictures: Array, spec: ImageInput, classes: int) -> Classifier:
    """Pairs of convolutions, with the picture halved between them until it is small."""
    narrow = len(spec.mean)
    wide = 16 if narrow == 1 else 32
    side = max(spec.height, spec.width)
    stages: list[nn.Module] = []
    while not stages or side >= 4:
        stride = 2 if side > 48 else 1
        halve = [nn.MaxPool2d(2, ceil_mode=True)] if stages and stride == 1 else []
        first, second = _convolution(narrow, wide, stride), _convolution(wide, wide, 1)
        stages.append(nn.Sequential(*halve, *first, *second))
        narrow, wide, side = wide, min(2 * wide, 128), side // 2
    stages.append(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(narrow, classes)))
    axes = (0, 1, 2) if spec.channels_last else (0, 2, 3)
    values = pictures[:: len(pictures) // 1000 + 1].astype(np.float64)
    centre, spread = values.mean(axes, keepdims=True), values.std(axes, keepdims=True)
    return Classifier(centre, spread, stages, spec.channels_last)


def _convolution(narrow: int, wide: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(narrow, wide, 3, stride, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(wide), nn.ReLU()]
