"""Exits, pictures, encodings and load, on cases that can be worked out by hand."""

import pytest

from branchline.bundle.manifest import Packing
from branchline.errors import InvalidInput
from branchline.sizes import MB
from branchline_orchestrator.planner import BranchCost, ExitCost, LossyCost, Placement, plan
from tests.orchestrator.test_planner_support import even_model, legs, mesh


def changed(profile, number, **fields):
    branches = list(profile.branches)
    branches[number] = branches[number].model_copy(update=fields)
    return profile.model_copy(update={"branches": branches})


def photo_model():
    """60 ms in full; the int8 pass takes 20 ms and 15 MB, and answers four rows in five."""
    int8 = ExitCost(name="int8", share=0.8, time_ms=20, weight_bytes=15 * MB, checked=True)
    first = BranchCost(time_ms=0, weight_bytes=0, output_bytes=600_000, has_graph=False, exit=int8)
    rest = changed(even_model(), 5, output_bytes=125)
    picture = Packing(size=25_000, time_ms=2)
    return rest.model_copy(update={"branches": [first, *rest.branches], "picture": picture})


def test_later_branches_count_only_for_the_rows_left():
    placement = plan(photo_model(), mesh(a=(50, 100)))
    assert placement.routes[0].predicted_ms == pytest.approx(2 + 20 + 0.2 * 60)
    assert placement.predicted_per_s == pytest.approx(1000 / 34, rel=1e-4)
    assert (placement.exits, placement.segments("a")) == ([0], [(0, 0), (1, 6)])
    assert Placement.model_validate_json(placement.model_dump_json()) == placement


def test_a_device_runs_int8_and_sends_on_the_picture():
    route = plan(photo_model(), mesh(1, device=(50, 20), server=(100, 100))).routes[0]
    assert legs(route) == [("device", (0, 0)), ("server", (1, 6))]
    assert (route.hops[1].encoding, route.hops[1].reach) == ("picture", 0.2)
    assert route.predicted_ms == pytest.approx(2 + 20 + 0.2 * (1 + 200 + 1 + 1 + 30))


@pytest.mark.parametrize(
    ("node", "withdrawn"),
    [
        ((50, 70), set()),
        ((50, 100), {"int8"}),
        ((50, 100, {"refused_exits": {"int8"}}), set()),
        ((50, 100, {"exit_ms": {"int8": 55}}), set()),
    ],
)
def test_int8_is_left_out_when_too_big_withdrawn_refused_or_slow(node, withdrawn):
    before = plan(photo_model(), mesh(a=(50, 100)))
    placement = plan(photo_model(), mesh(a=node), withdrawn=withdrawn)
    assert (placement.exits, placement.segments("a")) == ([], [(0, 6)])
    assert placement.routes[0].predicted_ms == pytest.approx(62)
    assert placement.paths() != before.paths()


def test_a_withdrawn_exit_goes_from_a_placement_in_use():
    before = plan(photo_model(), mesh(a=(50, 100)))
    assert plan(photo_model(), mesh(a=(50, 100)), current=before, withdrawn={"int8"}).exits == []


def test_a_branch_that_does_nothing_is_no_hop_even_when_pinned():
    cluster = mesh(a=(1, 100), b=(500, 100))
    route = plan(photo_model(), cluster, ["a", "b"], withdrawn={"int8"}).routes[0]
    assert legs(route) == [("a", (0, 1)), ("b", (2, 6))]
    short = photo_model().model_copy(update={"branches": photo_model().branches[:2]})
    with pytest.raises(InvalidInput, match="2 nodes are pinned"):
        plan(short, cluster, ["a", "b"], withdrawn={"int8"})


@pytest.mark.parametrize("objective", ["latency", "throughput"])
@pytest.mark.parametrize(("memory", "exits"), [(100, [2]), (70, [])])
def test_a_standby_exit_is_free_and_loaded_if_it_fits(memory, exits, objective):
    spare = ExitCost(name="spare", share=0.5, time_ms=9, weight_bytes=9 * MB, standby=True)
    model = changed(even_model(), 2, exit=spare)
    placement = plan(model, mesh(a=(50, memory)), objective=objective)
    assert (placement.exits, placement.routes[0].predicted_ms) == (exits, 60)


@pytest.mark.parametrize(
    ("mbit_per_s", "withdrawn", "encodings", "hop_ms"),
    [
        (10_000, set(), ("raw", "raw"), 1 + 0.8),
        (100, {"q8"}, ("zstd", "zstd"), 1 + 40 + 8),
        (100, set(), ("q8", "zstd"), 1 + 8 + 4 + 0.1 * 49),
    ],
)
@pytest.mark.parametrize("pin", [(), ("a", "b")])
def test_each_link_gets_its_quickest_encoding(mbit_per_s, withdrawn, encodings, hop_ms, pin):
    model = changed(
        even_model(2, output_bytes=0),
        0,
        output_bytes=1_000_000,
        zstd=Packing(size=500_000, time_ms=8),
        q8=LossyCost(size=100_000, time_ms=4, resent=0.1),
    )
    cluster = mesh(mbit_per_s, a=(50, 15), b=(50, 15))
    routes = plan(model, cluster, pin, withdrawn=withdrawn).routes
    hop = next(route for route in routes if route.source == route.hops[0].node).hops[1]
    assert (hop.encoding, hop.exact_encoding) == encodings
    assert hop.transfer_ms == pytest.approx(hop_ms)
    assert hop.compute_ms == pytest.approx(11 if hop.encoding == "q8" else 10)


def test_a_busy_node_is_passed_over():
    placement = plan(even_model(), mesh(a=(50, 100, {"busy": 0.75}), b=(50, 100)))
    assert legs(placement.routes[0]) == [("b", (0, 5))]
    assert plan(even_model(), mesh(a=(50, 100, {"busy": 0.75}))).routes[0].predicted_ms == 240


def test_one_entry_node_moves_when_its_link_collapses_but_not_for_noise():
    others = {f"n{number}": (5, 0) for number in range(40)}
    cluster = mesh(edge=(20, 100), server=(200, 100), **others)
    before = plan(even_model(), cluster)

    def with_uplink(mbit_per_s):
        uplink = cluster.links[0].model_copy(update={"mbit_per_s": mbit_per_s})
        links = [uplink, *(link for link in cluster.links if link.source == "server")]
        return plan(even_model(), cluster.model_copy(update={"links": links}), current=before)

    assert with_uplink(20).paths() == before.paths()
    assert legs(with_uplink(12).routes[0]) == [("edge", (0, 5))]
