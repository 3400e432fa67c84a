"""Labelled examples from a table, a folder of pictures, or arrays."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from branchline.bundle.manifest import ImageInput
from branchline.errors import BranchlineError, InvalidInput
from branchline.images import FORMATS, read_pixels
from branchline.tables import Recipe, Table, fit_recipe, read_table
from branchline.tables.cells import listed
from branchline.tensors import Array
from branchline_trainer.arrays import read_arrays

_LABEL_NAMES = ("label", "labels", "class", "target", "targets", "y")
_INPUT_NAMES = ("x", "data", "features", "images", "inputs")
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
_USUAL_SIDE, _MAX_SIDE = 64, 1024


@dataclass(frozen=True)
class Dataset:
    inputs: Array  # in the units and layout that the bundle's model takes
    targets: Array  # indices into `labels`
    labels: list[str]
    image: ImageInput | None = None
    recipe: Recipe | None = None
    notes: list[str] = field(default_factory=list)  # what was chosen or left out

    def __post_init__(self) -> None:
        rows, classes = len(self.targets), len(self.labels)
        if classes < 2:
            raise InvalidInput(f"training needs at least two classes; the data has {classes}")
        if 2 * classes > rows:
            raise InvalidInput(
                f"{rows} examples have {classes} different labels; a classifier needs several "
                "examples of each class, so check that the labels are classes"
            )
        if lone := [repr(self.labels[i]) for i in np.flatnonzero(np.bincount(self.targets) == 1)]:
            self.notes.append(f"classes with one example, perhaps misspelt: {listed(lone)}")


def read_dataset(
    path: Path,
    label: str | None = None,
    columns: Sequence[str] | None = None,
    image_size: int | None = None,
) -> Dataset:
    is_table = not path.is_dir() and path.suffix.lower() != ".npz"
    if columns and not is_table:
        raise InvalidInput(f"--columns is for tables, and {path} is none")
    if path.is_dir():
        if label:
            raise InvalidInput("in a folder, the subfolders' names are the labels; drop --label")
        return _from_folder(path, image_size)
    if image_size is not None:
        raise InvalidInput(f"--image-size is for a folder of pictures, and {path} is none")
    return _from_table(read_table(path), label, columns) if is_table else _from_npz(path, label)


def from_arrays(inputs: ArrayLike, answers: ArrayLike) -> Dataset:
    """`inputs` are rows or pictures; `answers` are their classes, by value or one-hot."""
    values, classes = np.asarray(inputs), np.asarray(answers)
    if values.dtype.kind not in "biuf" or not 1 <= values.ndim <= 4 or not values.size:
        raise InvalidInput(
            f"the examples must be rows or pictures of numbers, not {values.dtype} of shape "
            f"{list(values.shape)}"
        )
    usable = (np.abs(values) <= 1e30) if values.dtype.kind == "f" and values.itemsize > 2 else None
    usable = np.isfinite(values) if usable is None else usable
    if not usable.all():
        row = usable.reshape(len(values), -1).all(1).argmin()
        raise InvalidInput(f"example {row + 1} holds NaN, infinity or a number beyond 1e30")
    if classes.ndim == 2 and classes.shape[1] == 1:
        classes = classes[:, 0]
    elif classes.ndim == 2 and np.isin(classes, (0, 1)).all() and (classes.sum(1) == 1).all():
        classes = classes.argmax(1)
    if classes.shape != values.shape[:1]:
        raise InvalidInput(
            f"{len(values)} examples need one label each, but the labels have the shape "
            f"{list(classes.shape)}"
        )
    if classes.dtype.kind == "f":
        if not (np.isfinite(classes) & (classes == np.rint(classes))).all():
            raise InvalidInput(
                "the labels hold fractions or NaN; classes are whole numbers or text"
            )
        classes = classes.astype(np.int64)
    names, targets = np.unique(
        classes.astype(str) if classes.dtype.kind in "OS" else classes, return_inverse=True
    )
    labels = [str(name) for name in names]
    if values.ndim <= 2:
        return Dataset(values.reshape(len(values), -1), targets, labels)
    values = values[:, None] if values.ndim == 3 else values
    return Dataset(values, targets, labels, image=_as_pictures(values))


def _as_pictures(values: Array) -> ImageInput:
    """The model takes the arrays' own units, so pictures are scaled from 0..255 into those."""
    channels_last = values.shape[1] not in (1, 3)
    *sides, channels = values.shape[1:] if channels_last else (*values.shape[2:], values.shape[1])
    if channels not in (1, 3):
        raise InvalidInput(f"pictures need 1 or 3 channels; the shape is {list(values.shape)}")
    black, white = min(float(values.min()), 0), max(float(values.max()), 1)
    if black == 0 and white <= 255 and (white > 127 or (values.dtype == np.uint8 and white > 16)):
        white = 255
    return ImageInput(
        height=sides[0],
        width=sides[1],
        channels_last=channels_last,
        mean=[-black / (white - black)] * channels,
        std=[1 / (white - black)] * channels,
    )


def _from_npz(path: Path, label: str | None) -> Dataset:
    arrays = read_arrays(path)
    by_name = {name.lower(): name for name in arrays}

    def find(names: Sequence[str]) -> str | None:
        spellings = (form.format(n) for form in ("{}", "{}_train", "train_{}") for n in names)
        return next((by_name[name] for name in spellings if name in by_name), None)

    answers = find([label.lower()] if label else _LABEL_NAMES)
    if answers is None and label is None and len(arrays) == 2:
        answers = min(reversed(arrays), key=lambda name: arrays[name].size)
    others = [name for name in arrays if name != answers]
    inputs = others[0] if len(others) == 1 else find(_INPUT_NAMES)
    if answers is None or inputs is None:
        raise InvalidInput(
            f"{path} needs the examples as `x` and their labels as `{label or 'y'}`; "
            f"it has {listed(arrays) or 'no arrays'}"
        )
    dataset = from_arrays(arrays[inputs], arrays[answers])
    if unused := [name for name in others if name != inputs]:
        dataset.notes.append(f"learning {answers} from {inputs}; left out: {listed(unused)}")
    return dataset


def _from_table(table: Table, label: str | None, columns: Sequence[str] | None) -> Dataset:
    if not len(table):
        raise InvalidInput("the table has no rows")
    column = table.resolve(label) if label else _label_column(table)
    if column in map(table.resolve, columns or ()):
        raise InvalidInput(f"{column!r} is the label, so it cannot be among --columns")
    codes, _, labels = table.categories(column)
    if table.kind(column) == "number" and len(labels) > 20:
        values = table.values(column).values
        if (values % 1 > 0).any():
            raise InvalidInput(f"column {column!r} holds measurements, not classes; check --label")
    recipe, on_columns = fit_recipe(table, columns, exclude=[column])
    notes = [*table.notes] if label else [*table.notes, f"the labels are column {column!r}"]
    if not columns:
        notes += [str(n) for n in on_columns if n.use == "left out" and n.name != column]
    labelled = codes >= 0
    if not labelled.all():
        notes.append(f"rows left out for want of a label: {len(table) - labelled.sum()}")
    inputs = recipe.encode_table(table)[labelled]
    return Dataset(inputs, codes[labelled].astype(np.int64), labels, recipe=recipe, notes=notes)


def _label_column(table: Table) -> str:
    """A column called so, else the last if nothing else could be meant."""
    named = [found for name in _LABEL_NAMES if (found := table.find(name))]
    if named and (named[0].lower() != "y" or not table.find("x")):
        return named[0]
    texts = [name for name in table.names if table.kind(name) == "text"]
    if texts == table.names[-1:] or not (texts or table.has_header):
        return table.names[-1]
    raise InvalidInput(f"name the column to predict with --label; there are {listed(table.names)}")


def _from_folder(folder: Path, side: int | None) -> Dataset:
    if side is not None and not 1 <= side <= _MAX_SIDE:
        raise InvalidInput(f"--image-size must be from 1 to {_MAX_SIDE}")
    endings = {end for end, kind in Image.registered_extensions().items() if kind in FORMATS}
    classes: dict[str, list[Path]] = {}
    skipped = []
    for subfolder in sorted(folder.iterdir()):
        for path in sorted(subfolder.rglob("*")) if subfolder.is_dir() else [subfolder]:
            parts = path.relative_to(folder).parts
            if path.is_dir() or any(part.startswith((".", "__MACOSX")) for part in parts):
                continue
            if len(parts) > 1 and path.suffix.lower() in endings:
                classes.setdefault(parts[0], []).append(path)
            else:
                skipped.append("/".join(parts))
    if len(classes) < 2 or {name.lower() for name in classes} <= _SPLIT_NAMES:
        raise InvalidInput(
            f"{folder} needs a subfolder of pictures for each class, and at least two; "
            f"it has {listed(classes) or 'none'}"
        )
    paths = [path for members in classes.values() for path in members]
    spec = _folder_spec(paths, side)

    def read(path: Path) -> Array:
        try:
            return read_pixels(path.read_bytes(), spec).transpose(2, 0, 1)
        except BranchlineError as error:
            raise InvalidInput(f"{path}: {error}") from error

    inputs = np.empty((len(paths), len(spec.mean), spec.height, spec.width), np.uint8)
    with ThreadPoolExecutor() as pool:
        for row, pixels in enumerate(pool.map(read, paths)):
            inputs[row] = pixels
    targets = np.repeat(np.arange(len(classes)), [len(members) for members in classes.values()])
    notes = [f"left out, as no class's pictures: {listed(skipped, 4)}"] if skipped else []
    return Dataset(inputs, targets, list(classes), image=spec, notes=notes)


def _folder_spec(paths: list[Path], side: int | None) -> ImageInput:
    """Small pictures keep their size, and grey ones stay grey."""
    sizes, channels = [], 1
    for path in paths:
        try:
            with Image.open(path, formats=FORMATS) as image:
                sizes.append(image.size)
                channels = channels if image.mode in ("1", "L", "LA", "I;16") else 3
        except (OSError, ValueError, Image.DecompressionBombError):
            sizes.append((_USUAL_SIDE, _USUAL_SIDE))  # reading it in full will say what is wrong
    usual = np.median(sizes, axis=0)
    usual *= min(1, _USUAL_SIDE / usual.max())
    width, height = (side or max(1, round(size)) for size in usual)
    return ImageInput(height=height, width=width, mean=[0] * channels, std=[1 / 255] * channels)
