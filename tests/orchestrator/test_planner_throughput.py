import numpy as np
import pytest
from scipy.optimize import linprog

from branchline.errors import Conflict, InvalidInput
from branchline_orchestrator.planner import BranchCost, Profile, plan
from branchline_orchestrator.planner.costs import variants
from branchline_orchestrator.planner.load import Loads
from tests.orchestrator.test_planner_support import (
    check_sound,
    even_model,
    every_holding,
    every_path,
    legs,
    mesh,
    problem,
)

LIGHT = even_model(output_bytes=1000, input_bytes=1000)
UNEQUAL = {"a": (10, 100), "b": (25, 100), "c": (50, 100), "d": (100, 100)}


def busiest(profile, cluster, pin=(), current=None):
    placement = plan(profile, cluster, pin, current, objective="throughput")
    check_sound(profile, cluster, placement)
    return placement


def test_unequal_replicas_add_up_wherever_requests_enter():
    placement = busiest(LIGHT, mesh(**UNEQUAL))
    rates = [placement.predicted_per_s, *placement.entry_per_s.values()]
    assert rates == pytest.approx([1000 / 60 * 185 / 50] * 5, rel=0.02)
    shares = {r.hops[0].node: r.share for r in placement.routes if r.source == "d"}
    assert shares == pytest.approx({n: g / 185 for n, (g, _) in UNEQUAL.items()}, abs=0.01)
    assert all(len(route.hops) == 1 for route in placement.routes)
    assert "requests a second, against" in placement.routes[0].alternatives[0].lost_because


def test_a_link_limits_what_is_forwarded():
    placement = busiest(even_model(1), mesh(10, a=(5, 100), b=(500, 100)))
    assert placement.entry_per_s["a"] == pytest.approx(10 + 5, rel=0.01)


def test_a_model_that_no_node_holds_is_pipelined_in_balance():
    placement = busiest(LIGHT, mesh(a=(50, 50), b=(100, 50)))
    assert placement.predicted_per_s == pytest.approx(1000 / 20, rel=0.02)
    assert {sum(b - a + 1 for a, b in placement.segments(node)) for node in "ab"} == {2, 4}


def test_rows_that_cost_less_than_a_frame_stay_where_they_enter():
    tiny = BranchCost(time_ms=0.003, weight_bytes=200_000, output_bytes=1000)
    placement = busiest(Profile(branches=[tiny] * 3, input_bytes=256, gflops=50), mesh(**UNEQUAL))
    assert [legs(route) for route in placement.routes] == [[(name, (0, 2))] for name in UNEQUAL]


def test_a_pin_is_one_chain_whose_hops_overlap_its_work():
    placement = busiest(even_model(), mesh(a=(50, 100), b=(50, 100), c=(500, 100)), ["b", "a"])
    assert [legs(route) for route in placement.routes] == [[("b", (0, 2)), ("a", (3, 5))]] * 3
    assert placement.entry_per_s["b"] == pytest.approx(1000 / 30.1, rel=1e-4)


def most_per_s(profile, cluster):
    """The best mean over entry nodes: an LP over every path, for every choice of windows."""
    count, best = len(cluster.nodes), 0
    costs = variants(profile, cluster, set())[0]
    loads, paths = Loads(costs), {}
    for spans, encodings in every_path(profile, count):
        before = [spans[0], *spans]
        paths[spans, encodings] = tuple(
            costs.leg(previous[0], *span, lossy=encoding == "q8")
            for previous, span, (encoding, _) in zip(before, spans, encodings, strict=False)
        )
    for holds in every_holding(costs):
        held, total = {path for (spans, _), path in paths.items() if holds(spans)}, 0
        for source in range(count):
            each = [loads.of_path(source, p) for p in held if costs.latency_ms(source, p) < np.inf]
            if each:
                matrix = [[load.get(r, 0) for load in each] for r in range(count * (count + 1))]
                total -= linprog([-1000] * len(each), matrix, [1] * len(matrix)).fun
        best = max(best, total / count)
    return best


@pytest.mark.parametrize(("share", "worst", "mean"), [(5, 0.97, 0.99), (0.7, 0.8, 0.97)])
def test_is_close_to_brute_force(share, worst, mean):
    ratios = []
    for seed in range(12):
        profile, cluster = problem(seed, 3, 4, share, shortcuts=seed % 3 > 0)
        if best := most_per_s(profile, cluster):
            ratios.append(np.mean(list(busiest(profile, cluster).entry_per_s.values())) / best)
    assert len(ratios) >= 6
    assert min(ratios) >= worst
    assert np.mean(ratios) >= mean


def test_serves_every_entry_node_that_the_latency_search_does():
    for seed in range(12):
        profile, cluster = problem(seed, 4, 5, 0.6, linked=0.4, shortcuts=seed > 5)
        try:
            sources = plan(profile, cluster).paths().keys()
        except Conflict:
            with pytest.raises(Conflict):
                busiest(profile, cluster)
        else:
            assert len(busiest(profile, cluster).paths()) == len(sources)


def test_a_large_cluster_gets_sound_and_repeatable_routes():
    profile, cluster = problem(1, 50, 32, 0.2, shortcuts=True)
    placement = busiest(profile, cluster)
    assert len(placement.paths()) == 50
    assert placement.predicted_per_s > 2 * plan(profile, cluster).predicted_per_s
    assert plan(profile, cluster, objective="throughput") == placement


def test_too_many_nodes_are_refused():
    with pytest.raises(InvalidInput, match="at most 64 nodes"):
        busiest(LIGHT, mesh(**{f"n{number}": (50, 100) for number in range(65)}))


def test_noise_and_a_slow_node_change_nothing_but_real_changes_do():
    before = busiest(LIGHT, mesh(**UNEQUAL))

    def after(**nodes):
        return busiest(LIGHT, mesh(**UNEQUAL | nodes), current=before)

    assert after(c=(46, 100), d=(108, 100)).paths() == before.paths()
    joined = after(e=(1, 100))
    assert before.paths().items() < joined.paths().items()
    assert after(d=(25, 100)).predicted_per_s == pytest.approx(1000 / 60 * 110 / 50, rel=0.03)
    assert after(e=(100, 100)).predicted_per_s == pytest.approx(1000 / 60 * 285 / 50, rel=0.03)
