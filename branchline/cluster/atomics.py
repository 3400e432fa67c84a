"""Operations on integer arrays that several threads share, for use in kernels."""

from typing import Any

from numba import types

from branchline.cluster.kernels import intrinsic


def _slot(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]]
    )


@intrinsic
def read(_: Any, array: Any, index: Any) -> Any:
    """Load an item afresh, where the compiler might otherwise keep an old value."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = _slot(context, builder, signature, args)
        value = builder.load_atomic(slot, "monotonic", array.dtype.bitwidth // 8)
        return context.cast(builder, value, array.dtype, types.int64)

    return types.int64(array, types.int64), generate


@intrinsic
def replace(_: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Store `new` if the item is still `old`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = (context.cast(builder, value, types.int64, array.dtype) for value in args[2:])
        slot = _slot(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(slot, *values, "monotonic"), 1)

    return types.boolean(array, types.int64, types.int64, types.int64), generate


@intrinsic
def take_ticket(_: Any, array: Any, index: Any) -> Any:
    """Add 1 to a counter that threads share, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = context.get_constant(array.dtype, 1)
        old = builder.atomic_rmw("add", _slot(context, builder, signature, args), one, "monotonic")
        return context.cast(builder, old, array.dtype, types.int64)

    return types.int64(array, types.int64), generate
