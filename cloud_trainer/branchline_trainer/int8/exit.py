"""The integer graph as an exit, with the check that a node makes before it trusts it."""

import io
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Check, ClassOutput, Exit, ImageInput, Manifest
from branchline.errors import InvalidInput
from branchline.exits import REFERENCE, score_error
from branchline.images import normalise, read_pixels
from branchline.runtime import Head, Segment
from branchline.sizes import GB, MB
from branchline.tensors import Array, Tensors
from branchline_trainer.cutting.packing import made_up_photo
from branchline_trainer.cutting.source import BROKEN, Source, reason
from branchline_trainer.graphs import store_exit
from branchline_trainer.int8.observing import observe
from branchline_trainer.int8.plan import Plan, simplified
from branchline_trainer.int8.rewrite import integer_graph

_MOST_BYTES = 4 * GB  # of float weights, since the integer ones are put together in memory
_TRIED = 8
# Another CPU rounds otherwise, so a check needs enough scores for a steady mean of their errors.
_CHECKED_SCORES, _MOST_CHECKED, _CHECKED_BYTES = 96, 32, 8 * MB


def int8_exit(
    source: Source, manifest: Manifest, blobs: BlobStore, feeds: Iterable[Tensors]
) -> Exit:
    """`feeds` are single samples that set the scales. InvalidInput says why there is none."""
    spec = manifest.output
    assert isinstance(spec, ClassOutput)
    if sum(branch.weight_bytes for branch in manifest.branches) > _MOST_BYTES:
        raise InvalidInput("the model is over 4 GB")
    with tempfile.TemporaryDirectory(dir=source.folder) as scratch:
        try:
            model = simplified(source.model, spec.tensor, source.folder, Path(scratch))
            plan = Plan(model, Path(scratch))
            if not plan.chained and not plan.products:
                raise InvalidInput("the model has no FP32 convolution or large matrix product")
            draft = integer_graph(plan, observe(plan, feeds))
        except BROKEN as error:
            raise InvalidInput(f"the model cannot be converted: {reason(error)}") from error
    scores = draft.add("Reshape", spec.tensor, np.array([-1, len(spec.labels)]))
    # Integers would hide a NaN or an infinity. This makes such a row's scores NaN, so it goes on.
    for given in manifest.inputs:
        if given.datatype == "FP32":
            total = draft.add("ReduceSum", draft.add("Flatten", given.name), np.array([1]))
            scores = draft.add("Add", scores, draft.add("Sub", total, total))
    return store_exit("int8", draft.model(manifest.inputs, scores), blobs)


def with_check(exit: Exit, manifest: Manifest, blobs: BlobStore, samples: Tensors) -> Exit:
    """Of the samples, the check shows only the spread of all together."""
    spec = manifest.output
    assert isinstance(spec, ClassOutput)
    original = Segment(manifest, blobs, 0, len(manifest.branches) - 1)
    head = Head(exit, blobs, manifest.crossing(0))
    wanted = _CHECKED_SCORES // (len(spec.labels) - 1)
    rows = max(3, min(wanted, _MOST_CHECKED, _CHECKED_BYTES // manifest.input_bytes))
    tried = []
    for seed in range(max(rows, _TRIED)):
        feed = _made_up(manifest, samples, seed)
        try:
            reference, scores = original.run(feed)[spec.tensor], head.run(feed)
        except InvalidInput:
            continue
        if np.isfinite(error := score_error(spec, scores, reference)):
            tried.append((error, feed | {REFERENCE: reference.reshape(scores.shape)}, scores))
    if not tried:
        raise InvalidInput("the model runs on no made-up input, so nodes could not check it")
    # An input far from the samples has a large error anyway, in which a CPU's own would be lost.
    kept = sorted(tried, key=lambda each: each[0])[:rows]
    arrays = {name: np.concatenate([each[1][name] for each in kept]) for name in kept[0][1]}
    error = score_error(spec, np.concatenate([each[2] for each in kept]), arrays[REFERENCE])
    storable = {n: a.astype(str) if a.dtype == object else a for n, a in arrays.items()}
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **storable)
    return exit.model_copy(update={"check": Check(arrays=blobs.put(file.getvalue()), error=error)})


def _made_up(manifest: Manifest, samples: Tensors, seed: int) -> Tensors:
    if isinstance(image := manifest.input, ImageInput):
        # Overexposed, since sums of products saturate where a picture is brightest.
        pixels = np.clip(2.0 * read_pixels(made_up_photo(image, seed), image) - 86, 0, 255)
        return {manifest.inputs[0].name: normalise(pixels[None], image)}
    random = np.random.default_rng(seed)

    def row_like(values: Array) -> Array:
        shape = (1, *values.shape[1:])
        if values.dtype == object:
            return np.full(shape, f"text {seed}", object)
        if values.dtype.kind == "f":
            return np.asarray(random.normal(values.mean(0), values.std(0), shape), values.dtype)
        # Columns of a table have ranges of their own, and a mask keeps its start.
        low, high = values.min(0), values.max(0)
        return np.asarray(random.integers(low, high, shape, values.dtype, endpoint=True))

    return {name: row_like(values) for name, values in samples.items()}
