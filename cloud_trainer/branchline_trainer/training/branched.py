"""Training a classifier, and bundling it with its preprocessing and labels."""

import copy
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import functional
from tqdm import tqdm

from branchline.errors import InvalidInput
from branchline.tensors import Array
from branchline_trainer.splitting import PathLike, SplitResult, check_output, split
from branchline_trainer.training import networks
from branchline_trainer.training.dataset import Dataset, from_arrays, read_dataset

_HELD_OUT, _WATCHED = 0.2, 0.1  # shares of the examples
_MOST_APART = 5000  # more examples than this would hardly sharpen an accuracy
_LEAST_WATCHED = 30
_SMALL_ROW, _SMALL_PICTURE = 1024, 512  # values
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.05
_SMOOTHING = 0.02


@dataclass(frozen=True)
class TrainResult(SplitResult):
    accuracy: float  # on the held-out examples, which had no say in the weights
    held_out: Array  # their places among the labelled examples
    epochs: int
    device: str


def train_branched(
    data: PathLike | tuple[ArrayLike, ArrayLike],
    output: PathLike,
    *,
    label: str | None = None,
    columns: Sequence[str] | None = None,
    image_size: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> TrainResult:
    """Train on a table, a folder of pictures, an .npz, or the arrays (examples, labels)."""
    check_output(Path(output), data)
    if epochs is not None and epochs < 1:
        raise InvalidInput("--epochs must be at least 1")
    if not 0 <= seed < 2**63:
        raise InvalidInput("--seed must be from 0 to 2**63 - 1")
    if isinstance(data, str | os.PathLike):
        dataset = read_dataset(Path(data), label, columns, image_size)
    else:
        dataset = from_arrays(*data)
    random = np.random.default_rng(seed)
    held_out, rest = _set_apart(np.arange(len(dataset.targets)), dataset, _HELD_OUT, random)
    epochs = epochs or _usual_epochs(dataset, len(rest))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with torch.random.fork_rng(), _threads_for(dataset):
        torch.manual_seed(seed)
        some, classes = dataset.inputs[rest[:20_000]], len(dataset.labels)
        if dataset.image:
            network = networks.for_pictures(some, dataset.image, classes)
        else:
            network = networks.for_rows(some, classes)
        _fit(network.to(device), dataset, rest, epochs, random, progress)
    accuracy = _evaluate(network, dataset, held_out)[1]
    bundle = split(
        network,
        output,
        example=dataset.inputs[rest[:8]].astype(np.float32),
        image=dataset.image,
        recipe=dataset.recipe,
        labels=dataset.labels,
    )
    notes = [*dataset.notes, *bundle.notes]
    return TrainResult(
        bundle.path, bundle.version, bundle.manifest, notes, accuracy, held_out, epochs, device
    )


def _set_apart(
    rows: Array, dataset: Dataset, share: float, random: np.random.Generator
) -> tuple[Array, Array]:
    """About `share` of each class, and the rest, both shuffled. The rest keeps every class."""
    rows = random.permutation(rows)
    targets = dataset.targets[rows]
    order, counts = np.argsort(targets, kind="stable"), np.bincount(targets)
    rank = np.empty(len(rows))  # how far through its class each row comes
    rank[order] = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    lateness = np.where(rank > 0, (rank + 0.5) / counts[targets], 0)
    count = min(math.ceil(share * len(rows)), _MOST_APART, int((rank > 0).sum()))
    apart = np.zeros(len(rows), bool)
    apart[np.argsort(-lateness, kind="stable")[:count]] = True
    return rows[apart], rows[~apart]


@contextmanager
def _threads_for(dataset: Dataset) -> Iterator[None]:
    """Small steps gain nothing from more threads, which on a busy machine stall one another."""
    usual = torch.get_num_threads()
    is_small = dataset.inputs[0].size <= (_SMALL_PICTURE if dataset.image else _SMALL_ROW)
    torch.set_num_threads(1 if is_small else usual)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def _batch_size(dataset: Dataset, rows: int) -> int:
    return int(np.clip(rows // 20, 32, 128 if dataset.image else 256))


def _usual_epochs(dataset: Dataset, rows: int) -> int:
    steps = math.ceil(rows / _batch_size(dataset, rows))
    return int(np.clip(1200 // steps, 6 if dataset.image else 12, 30 if dataset.image else 100))


def _fit(
    network: networks.Classifier,
    dataset: Dataset,
    rows: Array,
    epochs: int,
    random: np.random.Generator,
    progress: bool,
) -> None:
    """Leave the network as it was in its best epoch, judged on rows that it does not learn from."""
    watched = rows[:0]
    if len(rows) * _WATCHED >= _LEAST_WATCHED:
        watched, rows = _set_apart(rows, dataset, _WATCHED, random)
    steps = math.ceil(len(rows) / _batch_size(dataset, len(rows)))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, total_steps=max(epochs * steps, 10), pct_start=0.15
    )
    least_loss, best = math.inf, None
    with tqdm(
        total=epochs * steps,
        unit="batch",
        disable=not progress,
        mininterval=0.1 if sys.stderr.isatty() else 10,
    ) as bar:
        for epoch in range(epochs):
            bar.set_description(f"epoch {epoch + 1}/{epochs}", refresh=False)
            network.train()
            for batch in np.array_split(random.permutation(rows), steps):
                inputs, targets = _tensors(network, dataset, batch)
                if dataset.image:
                    inputs = _shifted(inputs, dataset.image.channels_last, random)
                logits = network(inputs)["logits"]
                optimiser.zero_grad()
                functional.cross_entropy(logits, targets, label_smoothing=_SMOOTHING).backward()
                optimiser.step()
                schedule.step()
                bar.update()
            if len(watched):
                loss, accuracy = _evaluate(network, dataset, watched)
                bar.set_postfix_str(f"loss {loss:.3f}, accuracy {accuracy:.1%}", refresh=False)
                # A later epoch that is nearly as good has settled further, and is the safer one.
                if loss < least_loss + 0.02:
                    least_loss, best = min(loss, least_loss), copy.deepcopy(network.state_dict())
    if best:
        network.load_state_dict(best)


def _tensors(
    network: networks.Classifier, dataset: Dataset, rows: Array
) -> tuple[torch.Tensor, torch.Tensor]:
    device = network.centre.device
    inputs = torch.from_numpy(dataset.inputs[rows].astype(np.float32))
    return inputs.to(device), torch.from_numpy(dataset.targets[rows]).to(device)


def _shifted(
    pictures: torch.Tensor, channels_last: bool, random: np.random.Generator
) -> torch.Tensor:
    """Moved by a few pixels. Nothing is mirrored, since that turns some classes into others."""
    for axis in (1, 2) if channels_last else (2, 3):
        size = pictures.shape[axis]
        shift = int(random.integers(-(size // 16), size // 16 + 1))
        places = (torch.arange(size, device=pictures.device) + shift).clamp(0, size - 1)
        pictures = pictures.index_select(axis, places)
    return pictures


@torch.no_grad()
def _evaluate(network: networks.Classifier, dataset: Dataset, rows: Array) -> tuple[float, float]:
    """Mean loss and accuracy."""
    network.eval()
    loss = right = 0.0
    for batch in np.array_split(rows, math.ceil(len(rows) / 256)):
        inputs, targets = _tensors(network, dataset, batch)
        logits = network(inputs)["logits"]
        loss += float(functional.cross_entropy(logits, targets, reduction="sum"))
        right += int((logits.argmax(1) == targets).sum())
    return loss / len(rows), right / len(rows)
