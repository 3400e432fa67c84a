"""The table of figures, and the targets."""

from typing import NamedTuple

from tabulate import tabulate

from benchmarks.serving.load import Figures
from benchmarks.serving.setups import BENTOML, FASTAPI, LITSERVE, MANY, MLSERVER, ONE, RAY, Peer

BRANCHLINE = "Branchline"


class Result(NamedTuple):
    stages: int
    connections: int
    server: str
    about: str
    figures: Figures | None  # None if void


class Target(NamedTuple):
    """A least ratio of requests/s at many connections; at one, a greatest ratio of medians."""

    stages: int
    connections: int
    peers: tuple[Peer, ...]
    ratio: float


TARGETS = (
    Target(1, MANY, (RAY, BENTOML, MLSERVER, LITSERVE), 2.5),
    Target(1, MANY, (FASTAPI,), 2),
    Target(3, MANY, (RAY,), 10),
    Target(3, MANY, (FASTAPI,), 4),
    Target(3, ONE, (RAY,), 0.4),
)


def print_report(results: list[Result]) -> None:
    ordered = sorted(results, key=lambda result: (result.stages, -result.connections))
    rows = [(*result[:4], *(result.figures or [None] * 3)) for result in ordered]
    columns = ["stages", "connections", "server", "settings", "requests/s", "median, ms", "p99, ms"]
    formats = [""] * 4 + [",.0f", ".3f", ".2f"]
    print(tabulate(rows, columns, floatfmt=formats, missingval="void"), end="\n\n")
    rows = [(target.stages, target.connections, *_judge(target, results)) for target in TARGETS]
    print(
        tabulate(rows, ["stages", "connections", "target", "against", "ratio", ""], floatfmt=".3f")
    )


def _judge(target: Target, results: list[Result]) -> tuple[str, str, float | None, str]:
    many, titles = target.connections == MANY, [peer.title for peer in target.peers]
    wanted = f"requests/s at least {target.ratio}x" if many else f"median at most {target.ratio}x"
    case = [r for r in results if r[:2] == target[:2] and r.server in (BRANCHLINE, *titles)]
    if len({result.server for result in case}) <= len(titles):
        return wanted, ", ".join(titles), None, "not run"
    if not all(result.figures for result in case):
        return wanted, ", ".join(titles), None, "void"
    figures = {r: r.figures.per_s if many else r.figures.median_ms for r in case if r.figures}
    ours = figures.pop(next(result for result in case if result.server == BRANCHLINE))
    best = (max if many else min)(figures, key=figures.__getitem__)
    ratio = ours / figures[best]
    met = ratio >= target.ratio if many else ratio <= target.ratio
    return wanted, f"{best.server}, {best.about}", ratio, "met" if met else "missed"
