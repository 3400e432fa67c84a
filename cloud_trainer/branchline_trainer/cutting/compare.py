"""When two answers are the same answer."""

from collections.abc import Collection

import numpy as np

from branchline.tensors import Array, Tensors

# As a share of a tensor's largest value. Kernels add in an order that depends on sizes and
# fusions, and ONNX Runtime keeps half floats at full width between the operators of one graph.
_ROUNDING = {2: 1e-2, 4: 1e-4, 8: 1e-4}


def first_difference(
    expected: Tensors, found: Tensors, random: Collection[str] = (), slack: float = 1
) -> str | None:
    """The name of a tensor that differs by more than rounding. `random` ones may hold anything."""
    for name, values in expected.items():
        other = found[name]
        if values.dtype != other.dtype or (name not in random and not _close(values, other, slack)):
            return name
    return None


def _close(expected: Array, found: Array, slack: float) -> bool:
    if expected.shape != found.shape:
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(expected, found))
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    allowed = _ROUNDING[expected.dtype.itemsize] * largest * slack
    return bool(np.allclose(found, expected, rtol=0, atol=allowed, equal_nan=True))
