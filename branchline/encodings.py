"""How a tensor is packed for a hop: as it is, compressed, or quantised to 8 bits and compressed."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import zstandard

from branchline.errors import InvalidInput
from branchline.tensors import Array, dtype_of, from_raw, to_raw

Encoding: TypeAlias = Literal["raw", "zstd", "q8"]

_MIN_BYTES = 256  # of a row; less is not worth packing
_MIN_GROUP = 32  # values that share a scale, which takes eight bytes


def encode(array: Array, wanted: str) -> tuple[Encoding, bytes]:
    """The encoding used, which is a plainer one where `wanted` does not suit, and the data.

    What `q8` makes of a row never depends on the other rows.
    """
    if wanted not in ("zstd", "q8") or array.dtype == object or array.nbytes < _MIN_BYTES:
        return "raw", to_raw(array)
    if wanted == "q8" and array.dtype == np.float32 and array.nbytes >= _MIN_BYTES * len(array):
        groups = array.reshape(_groups(array.shape))
        with np.errstate(all="ignore"):
            low = groups.min(axis=1, keepdims=True)
            step = (groups.max(axis=1, keepdims=True) - low) / 255
            if np.isfinite(step).all():
                levels = groups - low
                levels /= np.where(step > 0, step, 1)
                packed = np.rint(levels, out=levels).astype(np.uint8)
                return "q8", zstandard.compress(
                    low.tobytes() + step.tobytes() + packed.tobytes(), 1
                )
    return "zstd", zstandard.compress(to_raw(array), 1)


def decode(name: str, datatype: str, shape: Sequence[int], encoding: str, data: bytes) -> Array:
    if encoding in ("", "raw"):
        return from_raw(name, datatype, shape, data)
    if encoding == "zstd":
        size = math.prod(shape) * dtype_of(name, datatype).itemsize
        return from_raw(name, datatype, shape, _expand(name, data, size))
    if encoding != "q8" or datatype != "FP32" or not shape or not all(shape):
        raise InvalidInput(f"tensor {name!r} cannot be in the encoding {encoding!r}")
    count, width = _groups(shape)
    packed = _expand(name, data, count * (8 + width))
    low, step = np.frombuffer(packed, np.float32, 2 * count).reshape(2, count, 1)
    values: Array = np.frombuffer(packed, np.uint8, offset=8 * count).reshape(count, width) * step
    values += low
    return values.reshape(shape)


def _groups(shape: Sequence[int]) -> tuple[int, int]:
    """One scale for each row and channel (or token), or for each row where those are short."""
    axes = 2 if math.prod(shape[2:]) >= _MIN_GROUP else 1
    return math.prod(shape[:axes]), math.prod(shape[axes:])


def _expand(name: str, data: bytes, size: int) -> bytes:
    try:
        if zstandard.frame_content_size(data) == size:
            return zstandard.decompress(data)
    except zstandard.ZstdError:
        pass
    raise InvalidInput(f"the compressed data of tensor {name!r} does not fit its shape")
