"""A bundled classifier's answers in this process, as one node would give them."""

from collections.abc import Callable
from pathlib import Path

from branchline.bundle.archive import unpack_bundle
from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import ClassOutput
from branchline.cascade import Cascade
from branchline.runtime import Head, Segment
from branchline.tensors import Array


def open_classifier(path: Path, blobs: BlobStore, exact: bool) -> Callable[[Array], Array]:
    """A function from rows of the model's one input to the indices of their labels."""
    manifest = unpack_bundle(path, blobs)[1]
    assert isinstance(manifest.output, ClassOutput)
    takes, gives = manifest.inputs[0].name, manifest.output.tensor
    stages, first = [], 0
    for last, branch in enumerate(manifest.branches):
        if not exact and branch.exit and branch.exit.threshold is not None:
            head = Head(branch.exit, blobs, branch.outputs)
            stages.append((last, Segment(manifest, blobs, first, last), head))
            first = last + 1
    rest = Segment(manifest, blobs, first, len(manifest.branches) - 1)

    def classify(rows: Array) -> Array:
        cascade = Cascade(manifest, {takes: rows})
        for last, segment, head in stages:
            cascade.tensors = segment.run(cascade.tensors)
            cascade.offer(last, head.run(cascade.tensors))
            if cascade.result:
                break
        else:
            cascade.settle(rest.run(cascade.tensors))
        assert cascade.result
        labels: Array = cascade.result[gives].argmax(1)
        return labels

    return classify
