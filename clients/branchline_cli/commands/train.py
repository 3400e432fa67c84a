"""`branchline train KIND`: train a model and write it as a bundle."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from branchline_cli.commands import Commands, add_command
from branchline_cli.commands.split import describe, print_branches
from branchline_cli.options import names
from branchline_cli.output import print_json


class _Kind(NamedTuple):
    about: str
    add_options: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], None]


def register(commands: Commands) -> None:
    about = "train a model and write it as a bundle"
    parser = commands.add_parser("train", help=about, description=about)
    kinds = parser.add_subparsers(title="kinds", metavar="KIND", required=True)
    for name, kind in _KINDS.items():
        parser = add_command(kinds, name, kind.run, kind.about, extra="trainer", json=True)
        parser.add_argument("data", type=Path, metavar="DATA")
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="M.bundle")
        parser.add_argument(
            "--columns",
            type=names,
            metavar="a,b",
            help="the table's columns to learn from (default: all but ids, dates and free text)",
        )
        kind.add_options(parser)
        parser.add_argument("--seed", type=int, default=0, help="for random choices (default: 0)")


def _branched_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", metavar="COLUMN", help="the column or array that holds classes")
    parser.add_argument("--epochs", type=int, help="passes over the data (default: by its size)")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help="let exits answer early, changing at most this share of answers, such as 0.01",
    )
    parser.add_argument(
        "--image-size",
        type=int,
        metavar="PIXELS",
        help="scale a folder's pictures to this square (default: their own size, up to 64)",
    )


def _run_branched(args: argparse.Namespace) -> None:
    from branchline_trainer.training.branched import train_branched
    from branchline_trainer.training.group import is_leader

    result = train_branched(
        args.data,
        args.output,
        label=args.label,
        columns=args.columns,
        image_size=args.image_size,
        epochs=args.epochs,
        tolerance=args.tolerance,
        seed=args.seed,
        progress=True,
    )
    if not is_leader():
        return
    held_out = len(result.held_out)
    if args.json:
        shown = ("accuracy", "exact_accuracy", "epochs", "device", "processes")
        figures = {name: getattr(result, name) for name in shown}
        print_json(figures | {"held_out": held_out} | describe(result))
    else:
        print_branches(result)
        exact = f" ({result.exact_accuracy:.1%} at full depth)" if args.tolerance else ""
        print(f"Accuracy on {held_out:,} held-out examples: {result.accuracy:.1%}{exact}")


_KINDS = {
    "branched": _Kind(
        "a classifier, from a labelled table, a folder of pictures for each class, or an .npz",
        _branched_options,
        _run_branched,
    ),
}
