"""Reading NumPy's files."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib.format import open_memmap

from branchline.errors import InvalidInput
from branchline.tensors import Tensors


def read_arrays(path: Path) -> Tensors:
    """The arrays of an .npz by name; that of an .npy as `arr_0`. Pickles are never loaded."""
    with _reading(path), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        return {name: np.asarray(array) for name, array in loaded.items()}


def map_arrays(path: Path, scratch: Path) -> Tensors:
    """The same, but left on disk. An .npz is unpacked into `scratch`."""
    with _reading(path):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return {
                name.removesuffix(".npy"): open_memmap(loaded.zip.extract(name, scratch), "r")
                for name in loaded.zip.namelist()
            }


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidInput(
            f"{path} is damaged or holds more than arrays of numbers and text; "
            "write it with numpy.savez, and turn object arrays to text with astype(str)"
        ) from error
