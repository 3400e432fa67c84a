"""The benchmarks' bundles, made once and kept beside their models."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import models
from branchline.bundle.manifest import ImageInput
from branchline.images import read_image
from branchline.runtime import ort
from branchline.tensors import Tensors
from branchline_trainer import split

CACHE = Path(__file__).parent.parent / ".cache" / "models"
TOLERANCE = 0.01
IMAGENET = ImageInput(
    height=224, width=224, shorter_side=256, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]
)


def plain(make: Callable[[Path], Path], **options: object) -> Path:
    model = make(CACHE)
    if not (path := model.with_suffix(".bundle")).exists():
        split(model, path, **options)
    return path


def fast(make: Callable[[Path], Path], data: Path) -> Path:
    """With the tolerance, from 400 samples."""
    model = make(CACHE)
    if (path := model.with_name(f"{model.stem}-fast.bundle")).exists():
        return path
    if make is models.distilbert:
        split(model, path, samples=models.texts(data)[0], tolerance=TOLERANCE, progress=True)
        return path
    with tempfile.TemporaryDirectory() as folder:
        for photo in models.photos(data)[0]:
            shutil.copy(photo, folder)
        split(model, path, image="imagenet", samples=folder, tolerance=TOLERANCE, progress=True)
    return path


class Bare:
    """The uncut model in ONNX Runtime with its default options, on one thread."""

    def __init__(self, make: Callable[[Path], Path]) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = ort.InferenceSession(make(CACHE), options)

    def scores(self, inputs: Tensors) -> np.ndarray:
        return self.session.run(None, inputs)[0]

    def inputs(self, photo: bytes) -> Tensors:
        return {self.session.get_inputs()[0].name: read_image(photo, IMAGENET)[None]}

    def classify(self, photo: bytes) -> int:
        return int(self.scores(self.inputs(photo)).argmax())
