import math
import re

import pytest

from branchline.errors import Conflict, InvalidInput
from branchline.sizes import MB, parse_size
from branchline_orchestrator.planner import Cluster, plan
from branchline_orchestrator.planner.costs import variants
from tests.orchestrator.test_planner_support import (
    check_sound,
    even_model,
    every_holding,
    every_path,
    legs,
    mesh,
    problem,
    walk,
)


def exhaustive(profile, cluster):
    """(unserved entries, total latency): every path, under every choice of what nodes hold."""
    count = len(cluster.nodes)
    best = (count, 0)
    for costs in variants(profile, cluster, set()):
        quickest = {}  # by the legs alone, whatever their encodings
        for spans, encodings in every_path(profile, count):
            times = [walk(profile, cluster, costs.exits, s, spans, encodings) for s in range(count)]
            quickest[spans] = list(map(min, times, quickest.get(spans, times)))
        for holds in every_holding(costs):
            usable = [times for spans, times in quickest.items() if holds(spans)]
            served = [t for t in map(min, zip(*usable, strict=True)) if math.isfinite(t)]
            best = min(best, (count - len(served), sum(served)))
    return best


@pytest.mark.parametrize("shortcuts", [False, True])
@pytest.mark.parametrize("share", [0.35, 0.5, 0.8, 3])
def test_equals_exhaustive_search(share, shortcuts):
    placed = 0
    for seed in range(24 if shortcuts else 40):
        linked = 1 if seed % 3 else 0.7
        nodes = 2 + seed % 3
        branches = min(2 + seed // 2 % 4, 7 - nodes if shortcuts else 5)
        profile, cluster = problem(seed, nodes, branches, share, linked, shortcuts)
        unserved, total_ms = exhaustive(profile, cluster)
        if unserved == len(cluster.nodes):
            with pytest.raises(Conflict):
                plan(profile, cluster)
            continue
        placement = plan(profile, cluster)
        placed += 1
        check_sound(profile, cluster, placement)
        assert placement.optimal
        assert len(placement.routes) == len(cluster.nodes) - unserved
        assert sum(r.predicted_ms for r in placement.routes) == pytest.approx(total_ms, abs=1e-3)
    assert placed >= 3


@pytest.mark.parametrize("share", [0.1, 2])
def test_a_large_cluster_gets_sound_and_repeatable_routes(share):
    profile, cluster = problem(2, 50, 32, share, shortcuts=True)
    placement = plan(profile, cluster)
    check_sound(profile, cluster, placement)
    assert len(placement.routes) == 50
    assert plan(profile, cluster) == placement


def test_predicts_transfer_there_and_back_plus_compute():
    slow, fast = plan(even_model(), mesh(slow=(5, 100), fast=(100, 100))).routes
    assert [(hop.node, hop.branches) for hop in slow.hops] == [("fast", (0, 5))]
    assert slow.predicted_ms == pytest.approx(1 + 20 + 10 + 30)
    assert fast.predicted_ms == pytest.approx(30)
    local = slow.alternatives[0]
    assert (local.kind, local.lost_because) == ("whole, on the entry node", "539 ms slower")


def test_an_alternative_that_does_not_fit_says_by_how_much():
    route = plan(even_model(), mesh(a=(50, 40), b=(50, 40))).routes[0]
    assert len(route.hops) == 2
    assert route.alternatives[0].lost_because == "a is 27 MB short of memory"


@pytest.mark.parametrize("pin", [(), ("a", "b")])
def test_the_stated_shortage_is_what_it_takes(pin):
    with pytest.raises(Conflict, match="more on a") as caught:
        plan(even_model(), mesh(a=(50, 30), b=(50, 25)), pin)
    short = round(parse_size(re.search(r"It is (.+) short", str(caught.value))[1]) / MB)
    assert short == 15
    assert plan(even_model(), mesh(a=(50, 31 + short), b=(50, 25)), pin).routes
    with pytest.raises(Conflict):
        plan(even_model(), mesh(a=(50, 29 + short), b=(50, 25)), pin)


def test_missing_links_are_named_as_the_cause():
    apart = mesh(a=(50, 40), b=(50, 40)).model_copy(update={"links": []})
    with pytest.raises(Conflict, match="reach each other"):
        plan(even_model(), apart)


def test_pin_spreads_by_speed_in_the_given_order():
    placement = plan(even_model(), mesh(a=(5, 100), b=(10, 100), c=(500, 100)), ["b", "a"])
    assert {tuple(legs(r)) for r in placement.routes} == {(("b", (0, 3)), ("a", (4, 5)))}
    assert len(placement.routes) == 3


@pytest.mark.parametrize(
    ("pin", "error", "cause"),
    [("aa", InvalidInput, "differ"), ("abc", InvalidInput, "2 branches"), ("az", Conflict, "'z'")],
)
def test_impossible_pins(pin, error, cause):
    with pytest.raises(error, match=cause):
        plan(even_model(2), mesh(a=(5, 100), b=(5, 100), c=(5, 100)), list(pin))


def test_a_slow_node_that_joins_makes_no_route_slower():
    for seed in range(30):
        profile, grown = problem(seed, 5, 8, 0.6, shortcuts=seed > 14)
        *old, new = grown.nodes
        links = [link for link in grown.links if new.name not in (link.source, link.target)]
        before = plan(profile, Cluster(nodes=old, links=links))
        slow = new.model_copy(update={"gflops": 0.1})
        cluster = Cluster(nodes=[*old, slow], links=grown.links)
        after = plan(profile, cluster, current=before)
        check_sound(profile, cluster, after)
        assert len(after.routes) == 5
        assert before.paths().items() <= after.paths().items()


def test_routes_move_for_a_clear_gain_and_not_for_a_small_one():
    before = plan(even_model(), mesh(a=(5, 100)))
    slight = plan(even_model(), mesh(a=(5, 100), b=(5.5, 100)), current=before)
    assert legs(slight.routes[0]) == [("a", (0, 5))]
    assert "not enough quicker" in slight.routes[0].alternatives[0].lost_because
    clear = plan(even_model(), mesh(a=(5, 100), b=(50, 100)), current=before)
    assert legs(clear.routes[0]) == [("b", (0, 5))]
