"""The orchestrator's answers as tables."""

from typing import Any

from branchline.sizes import format_size
from branchline_cli.output import print_table, printable


def print_nodes(nodes: list[dict[str, Any]]) -> None:
    def links(node: dict[str, Any]) -> str:
        reached = [link for link in node["links"].values() if link]
        if not reached:
            return "none reached" if node["links"] else "-"
        rtt_ms = max(link["rtt_ms"] for link in reached)
        rate = min(link["mbit_per_s"] for link in reached)
        missed = len(node["links"]) - len(reached)
        return f"{rtt_ms:.2f} ms, {rate:,.0f} Mbit/s" + (
            f"; {missed} not reached" if missed else ""
        )

    print_table(
        ["node", "state", "url", "cores", "GFLOP/s", "memory used", "worst link"],
        [
            [
                *(node["name"], node["state"], node["url"], f"{node['cores']:g}", node["gflops"]),
                f"{format_size(node['used_bytes'])} of {format_size(node['memory_bytes'])}",
                links(node),
            ]
            for node in nodes
        ],
    )


def print_models(models: list[dict[str, Any]]) -> None:
    print_table(
        ["model", "version", "state", "held by"],
        [[m["name"], m["version"][:12], m["state"], ", ".join(m["nodes"])] for m in models],
    )
    for model in models:
        if model["problem"]:
            print(printable(f"{model['name']}: {model['problem']}"))


def print_placement(placement: dict[str, Any], alternatives: bool = False) -> None:
    rows = []
    for route in placement["routes"]:
        measured = "-" if route["measured_ms"] is None else _ms(route["measured_ms"])
        rows.append([route["source"], _path(route), _ms(route["predicted_ms"]), measured, ""])
        for lost in route["alternatives"] if alternatives else ():
            rows.append(["", _path(lost), _ms(lost["predicted_ms"]), "", lost["lost_because"]])
    headers = ["entry", "route: node[branches]", "predicted ms", "measured ms", "lost because"]
    width = 5 if any(row[-1] for row in rows) else 4
    print_table(headers[:width], [row[:width] for row in rows])
    if placement["problem"]:
        print(printable(f"These routes are broken, and no others fit: {placement['problem']}"))


def _path(route: dict[str, Any]) -> str:
    spans = ((hop["node"], *hop["branches"]) for hop in route["hops"])
    return " > ".join(f"{node}[{a}]" if a == b else f"{node}[{a}-{b}]" for node, a, b in spans)


def _ms(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.1f}"
