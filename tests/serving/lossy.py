"""A classifier with two exits and a quantised cut, all put in by hand so their truth is known."""

import io

import numpy as np

from branchline.bundle.archive import unpack_bundle, write_bundle
from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Check, Exit, LossyPacking, Tolerance
from branchline.exits import REFERENCE
from tests import models

WIDTHS = (8, 128, 128, 128, 4)
WEIGHTS = [models.weight(i, *WIDTHS[i : i + 2]) for i in range(4)]
THRESHOLDS = {"first": 1.0, "second": 0.4}
GUARD = 0.05


def layers(x, start=0, stop=4):
    for weight in WEIGHTS[start:stop]:
        x = np.tanh(x @ weight)
    return x


def margins(scores):
    top = np.sort(scores, axis=1)
    return top[:, -1] - top[:, -2]


def bundle(folder, *, swapped=False, check_error=None, slow_ms=10, q8=False):
    """Each exit computes the rest of the model itself, and is right unless `swapped` spoils one.

    The profile claims `slow_ms` for each branch, so that the planner finds the exits worth having.
    """
    plain = models.Bundled(models.dense(WIDTHS), folder / "plain.bundle", labels=list("abcd"))
    blobs = BlobStore(folder / "blobs")
    _, manifest = unpack_bundle(plain.path, blobs)
    branches = [branch.model_copy(update={"time_ms": slow_ms}) for branch in manifest.branches]
    for number, (name, threshold) in enumerate(THRESHOLDS.items()):
        (given,), rest = branches[number].outputs, range(number + 1, 4)
        names = [given, *(f"e{i}" for i in rest)]
        body = " ".join(
            f"p{i} = MatMul({a}, v{i}) e{i} = Tanh(p{i})" for i, a in zip(rest, names, strict=False)
        )
        weights = {f"v{i}": WEIGHTS[i] for i in rest}
        if swapped and not number:
            weights["v3"] = np.ascontiguousarray(WEIGHTS[3][:, ::-1])
        graph = models.parse(
            f"g (float[N, 128] {given}) => (float[N, 4] e3) {{ {body} }}", **weights
        )
        check = None
        if check_error is not None and not number:
            x, file = models.rows(4), io.BytesIO()
            np.savez(file, **{given: layers(x, 0, 1), REFERENCE: layers(x)})
            check = Check(arrays=blobs.put(file.getvalue()), error=check_error)
        figures = {"share": 0.3, "time_ms": 0.01, "weight_bytes": 10**5, "work_bytes": 10**3}
        exit = Exit(
            name=name,
            graph=blobs.put(graph.SerializeToString()),
            weights=[],
            threshold=threshold,
            agreement=0.8 + number / 10,
            check=check,
            **figures,
        )
        branches[number] = branches[number].model_copy(update={"exit": exit})
    if q8:  # claimed to be far smaller, so that it is chosen even on loopback
        packing = LossyPacking(size=1, time_ms=0, guard=GUARD, resent=0)
        changes = {"q8": packing, "output_bytes": 10**6}
        branches = [*(b.model_copy(update=changes) for b in branches[:-1]), branches[-1]]
    tolerance = Tolerance(allowed=0.01, bound=0.01, samples=300)
    manifest = manifest.model_copy(update={"branches": branches, "tolerance": tolerance})
    write_bundle(folder / "lossy.bundle", manifest, blobs)
    return folder / "lossy.bundle"
