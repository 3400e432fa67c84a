"""The parts that the clustering methods share: threads, union-find and the k-d tree."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from branchline.cluster import kdtree
from branchline.cluster.kernels import kernel, run_spans, spans
from branchline.cluster.unionfind import flatten, union


@pytest.mark.parametrize("count", [0, 1, 99, 100, 1234, 100_000])
def test_spans_visit_every_item_once(count):
    visits = np.zeros(count, int)

    def visit(start, stop):
        visits[start:stop] += 1

    run_spans(visit, spans(count, 50))
    assert (visits == 1).all()


@pytest.mark.parametrize("failing", [0, 1, 63])
def test_an_error_in_any_span_reaches_the_caller(failing):
    def work(start, _):
        np.sort(np.random.default_rng(0).random(5000))  # lets another thread in
        if start == failing:
            raise MemoryError

    with pytest.raises(MemoryError):
        run_spans(work, spans(64, 1))


def test_unions_from_several_threads_give_the_connected_components():
    count = 200_000
    edges = np.random.default_rng(0).integers(count, size=(count * 3 // 4, 2))
    parent = np.arange(count, dtype=np.int32)

    @kernel
    def unite(parent, edges):
        for i in range(len(edges)):
            union(parent, edges[i, 0], edges[i, 1])

    run_spans(lambda start, stop: unite(parent, edges[start:stop]), spans(len(edges), 1000))
    flatten(parent)
    graph = coo_array((np.ones(len(edges)), edges.T), shape=(count, count))
    component = connected_components(graph, directed=False)[1]
    lowest = np.unique(component, return_index=True)[1]
    np.testing.assert_array_equal(parent, lowest[component])


SHAPES = {
    "one point": lambda rng: np.zeros((1, 3)),
    "one column": lambda rng: rng.random((500, 1)),
    "several spans": lambda rng: rng.normal(size=(40_000, 2)),
    "wide": lambda rng: rng.random((1000, 40)),
    "copies": lambda rng: np.vstack([np.ones((3000, 2)), [[0, 0]]]),
    "every magnitude": lambda rng: 2.0 ** rng.integers(-1074, 1024, (3000, 2)) * [1, -1],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_tree_holds_every_point_in_tight_boxes(shape):
    points = SHAPES[shape](np.random.default_rng(0))
    tree = kdtree.build(points, leaf_size=16)
    np.testing.assert_array_equal(np.sort(tree.order), np.arange(len(points)))
    np.testing.assert_array_equal(tree.points, points[tree.order])
    waiting = [(len(tree.left) - 1, 0, len(points), 1)]
    while waiting:
        node, start, stop, depth = waiting.pop()
        assert (tree.start[node], tree.stop[node]) == (start, stop)
        assert depth <= tree.depth
        assert (tree.lower[node] == tree.points[start:stop].min(axis=0)).all()
        assert (tree.upper[node] == tree.points[start:stop].max(axis=0)).all()
        if (left := tree.left[node]) < 0:
            assert stop - start <= 16
        else:
            middle = tree.stop[left]
            waiting += [(left, start, middle, depth + 1), (node - 1, middle, stop, depth + 1)]
