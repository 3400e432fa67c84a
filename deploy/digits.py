"""What the trainer's container does by default: train a classifier of digits, and deploy it."""

from pathlib import Path

from sklearn.datasets import load_digits

from branchline_cli.views import print_placement
from branchline_client import Client
from branchline_trainer import train_branched

NAME = "digits"


def main() -> None:
    print("Training a branched classifier on scikit-learn's handwritten digits", flush=True)
    rows, labels = load_digits(return_X_y=True)
    trained = train_branched((rows, labels), Path(f"{NAME}.bundle"))
    print(f"Accuracy on {len(trained.held_out)} held-out digits: {trained.accuracy:.1%}\n")
    with Client() as client:
        # A model this small is quickest whole, so the planner would not split it unasked.
        nodes = [node for node in client.nodes() if node["state"] == "ready"]
        nodes = nodes[: len(trained.manifest.branches)]
        client.deploy(trained.path, NAME, pin=[node["name"] for node in nodes])
        print_placement(client.placement(NAME))
    example = trained.held_out[0]
    row = ",".join(f"{value:g}" for value in rows[example])
    print(
        f"\nThis posts a {labels[example]}:\n"
        "  export BRANCHLINE_TOKEN=$(docker compose exec -T orchestrator cat admin.token)\n"
        '  curl -H "Authorization: Bearer $BRANCHLINE_TOKEN" '
        f"{nodes[0]['url']}/v1/models/{NAME}/predict -d '{{\"instances\": [[{row}]]}}'"
    )


if __name__ == "__main__":
    main()
