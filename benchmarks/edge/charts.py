"""The scenarios' results as SVG files."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

GREY, DARK, LIGHT, BLUE = "#b8bcc2", "#6b7280", "#8db8e8", "#1f6fc5"


def latency(axes: Axes, cases: list[dict[str, Any]]) -> None:
    series = {
        "device only": GREY,
        "server only": DARK,
        "placement alone": LIGHT,
        "with tolerance": BLUE,
    }
    places = np.arange(len(cases))
    for number, (name, colour) in enumerate(series.items()):
        bars = axes.bar(
            places + 0.2 * number - 0.3, [c[name] for c in cases], 0.18, color=colour, label=name
        )
        axes.bar_label(bars, fmt="%.0f")
    axes.set_xticks(places, [case["uplink"] for case in cases])
    axes.set(title="ResNet-50 from a slow device, by uplink", ylabel="mean latency, ms")
    axes.legend(frameon=False, ncols=2)


def throughput(axes: Axes, found: dict[str, float]) -> None:
    alone = {label: per_s for label, per_s in found.items() if "alone" in label}
    rows = {**alone, "their sum": sum(alone.values()), **found}
    colours = [GREY if label in alone else BLUE if label in found else DARK for label in rows]
    axes.bar_label(axes.barh(list(rows), list(rows.values()), color=colours), fmt=" %.1f")
    axes.invert_yaxis()
    axes.set(title="ResNet-50 on four unequal nodes", xlabel="photos/s")


def link_drop(axes: Axes, found: dict[str, Any]) -> None:
    axes.plot(*zip(*found["points"], strict=True), ".", color=BLUE, markersize=3)
    for moment, label in ((0, " the uplink drops"), (found["moved_s"], " the route moves")):
        axes.axvline(moment, color=DARK, linewidth=0.8)
        axes.text(moment, 0.03, label, transform=axes.get_xaxis_transform())
    axes.set(title="An uplink drops from 20 to 2 Mbit/s", xlabel="seconds", ylabel="latency, ms")
    axes.set_ylim(bottom=0)


def draw(name: str, result: Any, folder: Path) -> None:
    style = {
        "svg.fonttype": "none",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with mpl.rc_context(style):
        figure = Figure((7, 2.9), layout="constrained")
        globals()[name](figure.subplots(), result)
        figure.savefig(
            folder / f"{name.replace('_', '-')}.svg", metadata={"Date": None, "Creator": None}
        )
