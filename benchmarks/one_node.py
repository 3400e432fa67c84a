"""One node on one thread against bare ONNX Runtime: its overhead, its idle cost, and its exits.

python -m benchmarks.one_node --data DIR [overhead] [idle] [resnet50] [mobilenet_v3] [distilbert]

The node and the bare model take turns, input by input, so that both meet the same noise.
"""

import argparse
import contextlib
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import psutil

from benchmarks import bundles, models
from branchline.errors import BranchlineError
from branchline.sizes import MB
from branchline_cli.local import LocalCluster
from branchline_client import Client

CASES = ("overhead", "idle", "resnet50", "mobilenet_v3", "distilbert")


@contextlib.contextmanager
def serving(bundle: Path) -> Iterator[tuple[LocalCluster, Client]]:
    with tempfile.TemporaryDirectory() as folder, LocalCluster(Path(folder)) as cluster:
        cluster.start_orchestrator()
        cluster.start_node(1, "--threads", "1")
        cluster.wait_for_nodes()
        with cluster.client() as admin:
            admin.deploy(bundle, "m")
            with Client(admin.nodes()[0]["url"], admin.create_token("client")) as client:
                yield cluster, client


def in_turns(inputs: Sequence[Any], *calls: Callable[[Any], Any]) -> list[tuple[float, list[Any]]]:
    """Each call's mean milliseconds, and its results."""
    times, results = [[] for _ in calls], [[] for _ in calls]
    turns, order = list(zip(calls, times, results, strict=True)), random.Random(0)
    for given in [*inputs[:3], *inputs]:
        order.shuffle(turns)  # whoever follows another finds the caches cold
        for call, spent, found in turns:
            start = time.perf_counter()
            found.append(call(given))
            spent.append(1000 * (time.perf_counter() - start))
    return [(fmean(spent[3:]), found[3:]) for spent, found in zip(times, results, strict=True)]


def overhead(data: Path) -> None:
    bare = bundles.Bare(models.resnet50)
    inputs = [bare.inputs(photo.read_bytes()) for photo in models.photos(data)[1][:100]]
    with serving(bundles.plain(models.resnet50, image="imagenet")) as (_, client):
        (bare_ms, expected), (node_ms, found) = in_turns(
            inputs, bare.scores, lambda given: client.infer("m", given)["logits"]
        )
    np.testing.assert_allclose(found, expected, atol=1e-3)
    print(
        f"ResNet-50, binary tensor in: bare {bare_ms:.1f} ms, node {node_ms:.1f} ms: "
        f"{node_ms / bare_ms:.3f}x (target: at most 1.1)"
    )


def idle(seconds: int = 30) -> None:
    row = np.zeros((1, models.MLP_WIDTHS[0]), np.float32)
    with serving(bundles.plain(models.mlp)) as (cluster, client):
        starts = []
        for keep_state in (True, False):
            cluster.stop("node-1")
            if not keep_state:
                shutil.rmtree(cluster.state / "nodes")
            start = time.perf_counter()
            cluster.start_node(1, "--port", client.url.rpartition(":")[2], "--grpc-port", "0")
            while time.perf_counter() - start < 30:
                with contextlib.suppress(BranchlineError):
                    client.predict("m", row)
                    break
                time.sleep(0.01)
            starts.append(time.perf_counter() - start)
        for number in (2, 3):  # it keeps streams to its peers
            cluster.start_node(number)
        cluster.wait_for_nodes()
        time.sleep(3)
        node = psutil.Process(cluster.processes["node-1"].pid)
        used = sum(node.cpu_times()[:4])
        time.sleep(seconds)
        share = (sum(node.cpu_times()[:4]) - used) / seconds
        resident = sum(p.memory_info().rss for p in (node, *node.children(recursive=True)))
    print(
        f"Idle with the MLP: {resident / MB:.0f} MB resident (target: 130), {share:.2%} of a core "
        f"(1%); first answer {starts[0]:.2f} s after a restart, {starts[1]:.2f} s when new (2 s)"
    )


def exits(name: str, data: Path) -> None:
    make = getattr(models, name)
    bare, bundle = bundles.Bare(make), bundles.fast(make, data)
    if make is models.distilbert:
        arrays = models.texts(data, 400)[1]
        inputs = [{n: a[row : row + 1] for n, a in arrays.items()} for row in range(400)]
    else:
        inputs = [bare.inputs(photo.read_bytes()) for photo in models.photos(data)[1]]

    def body(given: dict[str, np.ndarray]) -> Any:
        return (
            [{n: a[0] for n, a in given.items()}] if len(given) > 1 else next(iter(given.values()))
        )

    with serving(bundle) as (_, client):
        (bare_ms, expected), (node_ms, found), (exact_ms, _) = in_turns(
            inputs,
            bare.scores,
            lambda given: client.predict("m", body(given))["predictions"][0],
            lambda given: client.predict("m", body(given), exact=True),
        )
    same = sum(p["index"] == scores.argmax() for p, scores in zip(found, expected, strict=True))
    early = fmean(prediction["exit"] != "final" for prediction in found)
    print(
        f"{name}: bare {bare_ms:.2f} ms; node {exact_ms:.2f} ms exact, {node_ms:.2f} ms with the "
        f"tolerance, {bare_ms / node_ms:.2f}x as fast as bare; {early:.0%} left early; "
        f"{same} of {len(inputs)} agree"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=CASES)
    args = parser.parse_args()
    for case in args.cases:
        if case == "overhead":
            overhead(args.data)
        elif case == "idle":
            idle()
        else:
            exits(case, args.data)


if __name__ == "__main__":
    main()
