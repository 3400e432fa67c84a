"""From a model to a bundle: sample, cut, check, time, write."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from branchline.bundle.archive import MAX_BUNDLE_BYTES, write_bundle
from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import (
    ImageInput,
    Manifest,
    TableInput,
    TensorInput,
    TensorOutput,
)
from branchline.errors import InvalidInput, TooLarge
from branchline.runtime import ORT_ERRORS, measure_gflops
from branchline.sizes import format_size
from branchline.tables import Recipe
from branchline_trainer.arrays import read_arrays
from branchline_trainer.classes import class_output
from branchline_trainer.cutting.branches import make_branches
from branchline_trainer.cutting.chain import check_and_time
from branchline_trainer.cutting.cuts import choose_cuts
from branchline_trainer.cutting.probe import Probe
from branchline_trainer.cutting.rows import row_wise_signature, why_not_row_wise
from branchline_trainer.cutting.samples import (
    Example,
    Sampler,
    made_up_sampler,
    sampler_from_example,
)
from branchline_trainer.cutting.source import load_source, reason
from branchline_trainer.cutting.weights import stored_bytes, tensors_of
from branchline_trainer.labels import read_labels
from branchline_trainer.pictures import image_input, image_shape

if TYPE_CHECKING:
    import torch

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class SplitResult:
    path: Path
    version: str
    manifest: Manifest
    notes: list[str]  # why the model is served more slowly than others might be


def split(
    model: "PathLike | onnx.ModelProto | torch.nn.Module",
    output: PathLike,
    *,
    example: Example | PathLike | None = None,
    image: str | ImageInput | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    image_size: int | None = None,
    recipe: Recipe | None = None,
    labels: PathLike | Sequence[str] | None = None,
) -> SplitResult:
    """Cut a model into branches that give its answers, and write them as a bundle.

    `example` is an input that the model accepts, or an .npz of one; a torch module needs it. With
    `image`, a preset's name that `mean`, `std` and `image_size` adjust, callers send pictures. With
    `recipe`, they send table rows. `labels` are the class names, or a file of them.
    """
    path = Path(output)
    check_output(path, model, labels, example)
    if not isinstance(image, str) and (mean, std, image_size) != (None, None, None):
        raise InvalidInput("--mean, --std and --image-size adjust a preset; add --image PRESET")
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(Path(labels))
    elif labels is not None:
        labels = [str(label) for label in labels]
    if isinstance(example, str | os.PathLike):
        example = read_arrays(Path(example))
    # Beside the output, since the system's temporary folder is often memory, and small.
    with tempfile.TemporaryDirectory(prefix=".branchline-", dir=path.parent) as scratch:
        folder = Path(scratch)
        if isinstance(model, str | os.PathLike):
            model = Path(model)
        elif not isinstance(model, onnx.ModelProto):
            from branchline_trainer.export import export_module

            model, example = export_module(model, example, folder)
        source = load_source(model, folder)
        if (size := sum(map(stored_bytes, tensors_of(source.model)))) > MAX_BUNDLE_BYTES:
            raise TooLarge(
                f"the model is {format_size(size)}; the limit is {format_size(MAX_BUNDLE_BYTES)}"
            )
        if isinstance(image, str):
            image = image_input(source.inputs, image, mean, std, image_size)
        if example is not None:
            sampler = sampler_from_example(source, example)
        else:
            first = source.inputs[0]
            sampler = made_up_sampler(
                source, {first.name: image_shape(first, image)} if image else {}
            )
        takes = image or (TableInput(recipe=recipe) if recipe else TensorInput())
        blobs = BlobStore(folder / "blobs")
        try:
            manifest, notes = _cut(sampler, takes, labels, blobs)
        except ORT_ERRORS as error:
            raise InvalidInput(f"the model cannot be profiled: {reason(error)}") from error
        return SplitResult(path, write_bundle(path, manifest, blobs), manifest, notes)


def check_output(path: Path, *inputs: object) -> None:
    """Refuse, before the long work, a path that cannot be written or that would cost an input."""
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder; name the bundle's file, such as model.bundle")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidInput(f"cannot write {path}: the folder {path.parent} is missing or read-only")
    for given in inputs:
        if isinstance(given, str | os.PathLike) and Path(given).resolve() == path.resolve():
            raise InvalidInput(f"the bundle would replace the input {given}; choose another name")


def _cut(
    sampler: Sampler,
    takes: TensorInput | TableInput | ImageInput,
    labels: Sequence[str] | None,
    blobs: BlobStore,
) -> tuple[Manifest, list[str]]:
    source, flow = sampler.source, sampler.source.flow
    trials = [sampler.base, *sampler.variations()]
    gives = None
    if labels is not None or isinstance(takes, ImageInput):
        gives = class_output(flow, trials, labels)

    probe = Probe(source)
    mixing = why_not_row_wise(sampler, probe)
    notes = [f"requests will run one at a time, not in batches: {mixing}"] if mixing else []
    if not mixing and any(len(values) != 1 for values in trials[0].feed.values()):
        one_row = sampler.attempt({name: values[:1] for name, values in trials[0].feed.items()})
        trials = [one_row, *trials] if one_row else trials
    runs = [probe.shapes(trial.feed) for trial in trials]
    specs, sizes = probe.specs(runs), probe.sizes(runs[0])
    del probe, source.original
    inputs, outputs = source.inputs, [specs[name] for name in flow.outputs]
    if not mixing:
        inputs, outputs = row_wise_signature(inputs, outputs, runs[0])

    def checked(cuts: list[int]) -> Manifest:
        manifest = Manifest(
            inputs=inputs,
            outputs=outputs,
            branches=make_branches(source, cuts, specs, sizes, blobs),
            input=takes,
            output=gives or TensorOutput(),
            row_wise=not mixing,
            input_bytes=sum(sizes[name] for name in flow.inputs),
            gflops=measure_gflops(0.03),
        )
        return check_and_time(manifest, blobs, trials, flow.random)

    cuts = choose_cuts(flow, runs[0], sizes)
    while True:
        try:
            return checked(cuts), notes
        except InvalidInput as error:
            if not cuts:
                raise
            # A cut can undo a fusion, and quantised or chaotic models magnify that rounding.
            notes.append(f"{len(cuts) + 1} branches were too many: {error}")
            cuts = cuts[1::2]
