"""Lock-free union-find for kernels, over `parent = np.arange(n)` of any integer type.

Any number of threads may share one array. A set's root is always its lowest member, so the
outcome does not depend on the order of the unions.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from branchline.cluster.kernels import Array, inline, kernel


def _slot(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]]
    )


@intrinsic
def _read(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = _slot(context, builder, signature, args)
        value = builder.load_atomic(slot, "monotonic", array.dtype.bitwidth // 8)
        return context.cast(builder, value, array.dtype, types.int64)

    return types.int64(array, types.int64), generate


@intrinsic
def _claim(_: Any, array: Any, root: Any, parent: Any) -> Any:
    """Give `root` a parent, unless another thread has just done so."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, new = (context.cast(builder, value, types.int64, array.dtype) for value in args[1:])
        slot = _slot(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(slot, old, new, "monotonic"), 1)

    return types.boolean(array, types.int64, types.int64), generate


@inline
def find(parent: Array, item: int) -> int:
    """The root of the item's set."""
    above: int = _read(parent, item)
    while True:
        top = _read(parent, above)
        if top == above:
            return above
        parent[item] = top  # a race here only swaps one ancestor for another
        item, above = above, top


@inline
def union(parent: Array, first: int, second: int) -> int:
    """Join two sets and return their root."""
    while True:
        first, second = find(parent, first), find(parent, second)
        low, high = min(first, second), max(first, second)
        if low == high or _claim(parent, high, low):
            return low


@kernel
def flatten(parent: Array) -> None:
    """Point every item straight at its root, once all unions are done."""
    for item in range(len(parent)):
        parent[item] = parent[parent[item]]
