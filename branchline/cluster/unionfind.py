"""Lock-free union-find for kernels, over `parent = np.arange(n)` of any integer type.

Any number of threads may share one array. A set's root is always its lowest member, so the
outcome does not depend on the order of the unions.
"""

from branchline.cluster import atomics
from branchline.cluster.kernels import Array, inline, kernel


@inline
def find(parent: Array, item: int) -> int:
    """The root of the item's set."""
    above: int = atomics.read(parent, item)
    while True:
        top = atomics.read(parent, above)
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
        if low == high or atomics.replace(parent, high, high, low):
            return low


@kernel
def flatten(parent: Array) -> None:
    """Point every item straight at its root, once all unions are done."""
    for item in range(len(parent)):
        parent[item] = parent[parent[item]]
