"""`branchline demo`: train, place and query a small model, from nothing."""

import argparse
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from branchline_cli.commands import Commands, add_command
from branchline_cli.commands.up import print_access, supervise
from branchline_cli.views import print_nodes, print_placement

if TYPE_CHECKING:
    from branchline_client import Client

NAME = "digits"


def register(commands: Commands) -> None:
    about = "train a small model, serve it over three local nodes, and query it"
    parser = add_command(commands, "demo", _run, about)
    parser.add_argument(
        "--keep", action="store_true", help="keep it running, and print a curl line"
    )


def _run(args: argparse.Namespace) -> None:
    import tempfile

    from sklearn.datasets import load_digits

    from branchline_cli.local import LocalCluster
    from branchline_trainer import train_branched

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="branchline-demo-") as folder,
        LocalCluster(Path(folder)) as cluster,
    ):
        print("Training a branched classifier on scikit-learn's handwritten digits", flush=True)
        rows, labels = load_digits(return_X_y=True)
        trained = train_branched((rows, labels), Path(folder) / f"{NAME}.bundle")
        rows, labels = rows[trained.held_out], labels[trained.held_out]

        print("\nStarting an orchestrator and three nodes\n", flush=True)
        cluster.start(3)
        with cluster.client() as client:
            # A model this small is quickest whole, so the planner would not split it unasked.
            print(f"Deploying its {len(trained.manifest.branches)} branches over all three\n")
            client.deploy(trained.path, NAME, pin=[node["name"] for node in client.nodes()])
            print_nodes(nodes := client.nodes())
            _query(client, rows, labels)
        if args.keep:
            print_access(cluster)
            row = ",".join(f"{value:g}" for value in rows[0])
            print(
                '  curl -H "Authorization: Bearer $BRANCHLINE_TOKEN" '
                f"{nodes[0]['url']}/v1/models/{NAME}/predict -d '{{\"instances\": [[{row}]]}}'\n"
            )
            supervise(cluster)


def _query(client: "Client", rows: Any, labels: Any) -> None:
    import numpy as np

    right, times_ms = 0, []
    for row, label in zip(rows.tolist(), labels, strict=True):
        start = time.perf_counter()
        answer = client.predict(NAME, [row])
        times_ms.append(1000 * (time.perf_counter() - start))
        right += answer["predictions"][0]["label"] == str(label)
    for _ in range(30):  # nodes report their timings each second
        placement = client.placement(NAME)
        if any(route["rows"] for route in placement["routes"]):
            break
        time.sleep(0.1)
    print()
    print_placement(placement)
    median, slow = np.percentile(times_ms, [50, 99])
    print(f"\nPosted {len(rows)} digits that it was not trained on, one a request")
    print(f"Accuracy {right / len(rows):.1%}; latency {median:.2f} ms median, {slow:.2f} ms p99")
