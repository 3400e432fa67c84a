"""Exits that a model brings along as extra outputs, lifted out of its graph."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from branchline.bundle.manifest import ClassOutput, TensorSpec
from branchline.errors import InvalidInput
from branchline_trainer.cutting.branches import extract
from branchline_trainer.cutting.compare import first_difference
from branchline_trainer.cutting.dataflow import Dataflow, reads, writes
from branchline_trainer.cutting.samples import Trial
from branchline_trainer.cutting.source import Source


@dataclass(frozen=True)
class Side:
    name: str
    flow: Dataflow  # of the model with this as its only output
    steps: list[onnx.NodeProto]  # those that nothing else needs
    fork: list[str]  # the tensors that they read from the rest


def take_sides(source: Source, names: Sequence[str]) -> list[Side]:
    """Make the source a model without these outputs."""
    if unknown := [name for name in names if name not in source.flow.outputs]:
        known = ", ".join(source.flow.outputs)
        raise InvalidInput(f"the exit {unknown[0]!r} is no output of the model, which has {known}")
    if reserved := {"final", "int8", "q8"}.intersection(names):
        raise InvalidInput(f"an exit cannot be called {min(reserved)!r}; rename that output")
    graph = source.model.graph
    outputs = list(graph.output)

    def keep(wanted: Collection[str]) -> Dataflow:
        graph.ClearField("output")
        graph.output.extend(value for value in outputs if value.name in wanted)
        return Dataflow(graph)

    flows = {name: keep([name]) for name in names}
    source.flow = keep({*source.flow.outputs} - {*names})
    if not source.flow.outputs:
        raise InvalidInput("every output is named as an exit; leave the final scores out")
    shared = {*source.flow.inputs, *(name for node in source.flow.steps for name in writes(node))}
    sides = []
    for name, flow in flows.items():
        steps = [node for node in flow.steps if shared.isdisjoint(writes(node))]
        fork = sorted(shared.intersection(name for node in steps for name in reads(node)))
        sides.append(Side(name, flow, steps, fork))
    return sides


def check_sides(
    source: Source, sides: Sequence[Side], spec: ClassOutput, trials: Sequence[Trial]
) -> None:
    for side in sides:
        feed = max((trial.feed for trial in trials), key=lambda f: len(f[source.flow.inputs[0]]))
        rows = len(feed[source.flow.inputs[0]])
        (scores,) = source.original.run([side.name], feed)
        if scores.dtype.kind != "f" or scores.shape != (rows, len(spec.labels)) or not side.steps:
            raise InvalidInput(
                f"the exit {side.name!r} must compute [rows, {len(spec.labels)}] scores of its own"
            )
        alone = [{name: values[[row]] for name, values in feed.items()} for row in range(rows)]
        apart = np.concatenate([source.original.run([side.name], one)[0] for one in alone])
        if first_difference({side.name: scores}, {side.name: apart}):
            raise InvalidInput(f"the exit {side.name!r} must score each row on its own")


def place_sides(
    flow: Dataflow,
    sides: Sequence[Side],
    cuts: Collection[int],
    by_row: Collection[str],
    sizes: Mapping[str, int],
) -> dict[int, Side]:
    """Each exit's cut: one of `cuts` if it can be. `by_row` are the tensors with rows on axis 0."""
    crossings, placed = flow.crossings(), dict[int, Side]()
    for side in sides:
        options = [
            (cut not in cuts, sum(sizes[name] for name in names), cut)
            for cut, names in enumerate(crossings)
            if 0 < cut < len(flow.steps)
            and cut not in placed
            and {*side.fork} <= {*names} <= {*by_row}
        ]
        if not options:
            raise InvalidInput(
                f"the exit {side.name!r} reads {', '.join(side.fork)}, and has no cut of its own "
                "that those cross and where every tensor has the rows on axis 0"
            )
        placed[min(options)[-1]] = side
    return placed


def side_graph(source: Source, side: Side, specs: Mapping[str, TensorSpec]) -> onnx.ModelProto:
    """Its weights are in the source's pool."""
    return extract(source.model, side.flow, side.steps, side.fork, [side.name], specs)
