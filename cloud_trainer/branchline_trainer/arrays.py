"""Reading NumPy's files."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from branchline.errors import InvalidInput
from branchline.tensors import Tensors


def read_arrays(path: Path) -> Tensors:
    """The arrays of an .npz by name; that of an .npy as `arr_0`. Pickles are never loaded."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"arr_0": loaded}
            return {name: np.asarray(array) for name, array in loaded.items()}
    except (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidInput(
            f"{path} is damaged or holds more than arrays of numbers and text; "
            "write it with numpy.savez, and turn object arrays to text with astype(str)"
        ) from error
