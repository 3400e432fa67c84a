"""What the planner's tests share: small problems, and the cost model written out the slow way."""

import math
from itertools import combinations, pairwise, product

import pytest

from benchmarks.clusters import random_problem, with_shortcuts
from branchline.sizes import MB
from branchline_orchestrator.planner import BranchCost, Cluster, Link, Node, Profile


def problem(seed, nodes, branches, share, linked=1.0, shortcuts=False):
    plain = random_problem(seed, nodes, branches, share, linked)
    return with_shortcuts(seed, *plain) if shortcuts else plain


def even_model(branches=6, output_bytes=125_000, input_bytes=250_000):
    branch = BranchCost(time_ms=10, weight_bytes=10 * MB, output_bytes=output_bytes)
    return Profile(branches=[branch] * branches, input_bytes=input_bytes, gflops=50)


def mesh(mbit_per_s=100, **nodes):
    """Each node as (gflops, memory in MB) and perhaps more fields, on 1 ms links."""
    return Cluster(
        nodes=[
            Node(name=name, gflops=gflops, memory_bytes=memory * MB, **dict(*more))
            for name, (gflops, memory, *more) in nodes.items()
        ],
        links=[
            Link(source=a, target=b, rtt_ms=1, mbit_per_s=mbit_per_s)
            for a, b in combinations(nodes, 2)
        ],
    )


def legs(route):
    return [(hop.node, hop.branches) for hop in route.hops]


def every_path(profile, nodes):
    """Legs as (node, start, end), and for each the encodings of its first and second sending."""
    branches = len(profile.branches)
    for count in range(branches):
        for inner in combinations(range(1, branches), count):
            options = [[("raw", "raw")]]
            for before in (profile.branches[cut - 1] for cut in inner):
                exact = ["raw", "zstd"] if before.zstd else ["raw"]
                options.append([(e, e) for e in exact] + [("q8", e) for e in exact if before.q8])
            choices = [c for c in product(*options) if sum(e == "q8" for e, _ in c) <= 1]
            for holders in product(range(nodes), repeat=count + 1):
                if all(a != b for a, b in pairwise(holders)):
                    cuts = pairwise((0, *inner, branches))
                    spans = tuple((n, *span) for n, span in zip(holders, cuts, strict=True))
                    yield from ((spans, encodings) for encodings in choices)


def every_holding(costs):
    """For each choice of what nodes hold, a test of whether it allows some legs."""
    holdings = []
    for memory in costs.memory_bytes:
        cuts = combinations(range(costs.branches + 1), 2)
        runs = [run for run in cuts if costs.need_bytes[run] <= memory]
        widest = [
            a for a in runs if not any(a != b and b[0] <= a[0] and a[1] <= b[1] for b in runs)
        ]
        holdings.append(widest or [(0, 0)])
    for held in product(*holdings):
        yield lambda spans, held=held: all(held[n][0] <= a and b <= held[n][1] for n, a, b in spans)


def walk(profile, cluster, exits, source, spans, encodings):
    """A route's mean time, by following a row along it. Shares no code with the planner."""
    if not spans:
        return 0
    (number, start, end), (encoding, exact) = spans[0], encodings[0]
    sender, node = cluster.nodes[source], cluster.nodes[number]
    picture = profile.picture and not any(b.has_graph for b in profile.branches[:start])

    def on_thread(time_ms, who):
        return time_ms * profile.gflops / (who.gflops * min(who.cores, 1) * (1 - who.busy))

    def hop_ms(encoding):
        if number == source:
            return 0
        links = {(link.source, link.target): link for link in cluster.links}
        there, back = links.get((sender.name, node.name)), links.get((node.name, sender.name))
        if not there and not (back and back.two_way):
            return math.inf
        there, back, before = there or back, back or there, profile.branches[start - 1]
        size, codec_ms = before.output_bytes if start else profile.input_bytes, 0
        if picture:
            size = profile.picture.size
        elif encoding != "raw":
            size, codec_ms = getattr(before, encoding).size, getattr(before, encoding).time_ms
        bits_ms = size / there.mbit_per_s + profile.branches[-1].output_bytes / back.mbit_per_s
        codecs_ms = on_thread(codec_ms / 2, sender) + on_thread(codec_ms / 2, node)
        return there.rtt_ms + bits_ms * 0.008 + codecs_ms

    rest_ms, rows = on_thread(profile.picture.time_ms, node) if picture else 0, 1
    threads = 1 + 0.75 * max(node.cores - 1, 0)
    for index in range(start, end):
        branch = profile.branches[index]
        rest_ms += rows * on_thread(branch.time_ms, node) / threads
        head = branch.exit
        active = index in exits and not head.standby and head.name not in node.refused_exits
        if active:
            scaled_ms = on_thread(head.time_ms, node) / threads * (1 - node.busy)
            rest_ms += rows * node.exit_ms.get(head.name, scaled_ms) / (1 - node.busy)
            rows *= 1 - head.share
    if not (branch.has_graph or active):
        return math.inf
    rest_ms += rows * walk(profile, cluster, exits, number, spans[1:], encodings[1:])
    if encoding != "q8":
        return hop_ms(encoding) + rest_ms
    resent = profile.branches[start - 1].q8.resent
    return hop_ms("q8") + rest_ms + (resent and resent * (hop_ms(exact) + rest_ms))


def check_sound(profile, cluster, placement):
    """Routes are whole, their predictions right, their shares sum to 1, and memory suffices."""
    index = {node.name: number for number, node in enumerate(cluster.nodes)}
    shares = {}
    for route in placement.routes:
        shares[route.source] = shares.get(route.source, 0) + route.share
        assert route.share > 0
        covered = [b for hop in route.hops for b in range(hop.branches[0], hop.branches[1] + 1)]
        assert covered == list(range(len(profile.branches)))
        assert sum(hop.encoding == "q8" for hop in route.hops) <= 1
    assert list(shares.values()) == pytest.approx([1] * len(shares))
    for route in placement.routes[:: 1 + len(placement.routes) // 40]:
        spans = [(index[h.node], h.branches[0], h.branches[1] + 1) for h in route.hops]
        encodings = [(hop.encoding, hop.exact_encoding) for hop in route.hops]
        walked_ms = walk(profile, cluster, placement.exits, index[route.source], spans, encodings)
        by_hops_ms = sum(hop.reach * (hop.transfer_ms + hop.compute_ms) for hop in route.hops)
        assert [route.predicted_ms, by_hops_ms] == pytest.approx([walked_ms] * 2, rel=1e-3)
    for name, need in placement.memory_bytes.items():
        segments = placement.segments(name)
        held = [b for first, last in segments for b in range(first, last + 1)]
        assert len(held) == len(set(held))
        assert set(held) & set(placement.exits) <= {last for _, last in segments}
        parts = [profile.branches[b] for b in held]
        parts += [profile.branches[b].exit for b in held if b in placement.exits]
        assert sum(p.weight_bytes for p in parts) < need <= cluster.nodes[index[name]].memory_bytes
