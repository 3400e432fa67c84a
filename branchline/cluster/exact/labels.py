"""From linked cores to cluster numbers, and back to the input's order."""

import numpy as np

from branchline.cluster.kernels import Array, kernel, run_spans, spans

NO_LABEL = 2**31 - 1  # above every label, so that taking a minimum ignores it

# The kinds of point: a core, no core but with a neighbour, one with none, and not yet known.
CORE, NEAR, ALONE, OPEN = 0, 1, 2, 3


def number_clusters(parent: Array, first_row: Array) -> Array:
    """Label each item by the rank of its set's lowest `first_row`; both arrays are used up.

    An item with no core row has `NO_LABEL` there, and keeps it.
    """
    roots = np.empty_like(parent)
    roots = roots[: _gather_roots(parent, first_row, roots)]
    first_row[roots[np.argsort(first_row[roots])]] = np.arange(len(roots), dtype=np.int32)
    _copy_from_roots(parent, first_row)
    return first_row


@kernel
def _gather_roots(parent: Array, first_row: Array, roots: Array) -> int:
    count = 0
    for item in range(len(parent)):
        root = parent[np.uint32(parent[item])]  # parents come first, so are already flat
        parent[item] = root
        if root != item:
            if first_row[item] < first_row[np.uint32(root)]:
                first_row[root] = first_row[item]
        elif first_row[item] != NO_LABEL:
            roots[count] = item
            count += 1
    return count


@kernel
def _copy_from_roots(parent: Array, values: Array) -> None:
    for item in range(len(parent)):
        values[item] = values[np.uint32(parent[item])]


def in_input_order(order: Array, labels: Array, is_core: Array) -> tuple[Array, Array]:
    """Undo a sort, and turn `NO_LABEL` into -1."""
    out = np.empty(len(order), np.int64), np.empty(len(order), np.bool_)

    def scatter(start: int, stop: int) -> None:
        _scatter(order[start:stop], labels[start:stop], is_core[start:stop], *out)

    run_spans(scatter, spans(len(order), 100_000, most=4))
    return out


@kernel
def _scatter(order: Array, labels: Array, is_core: Array, to_labels: Array, to_core: Array) -> None:
    for i in range(len(order)):
        to_labels[np.uint32(order[i])] = -1 if labels[i] == NO_LABEL else labels[i]
        to_core[np.uint32(order[i])] = is_core[i]
