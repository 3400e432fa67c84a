"""`branchline split`: cut an ONNX model into a bundle."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from branchline.sizes import format_size
from branchline_cli.commands import Commands, add_command
from branchline_cli.output import print_json, print_table, printable

if TYPE_CHECKING:
    from branchline_trainer import SplitResult


def register(commands: Commands) -> None:
    about = "cut an ONNX model into branches, check them, and write a bundle"
    parser = add_command(commands, "split", run, about, extra="split", json=True)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="M.bundle")
    parser.add_argument(
        "--labels", type=Path, metavar="FILE", help="class names: one a line, or a JSON list or map"
    )
    parser.add_argument(
        "--example",
        type=Path,
        metavar="FILE.npz",
        help="an input that the model accepts, one array for each input (default: made up)",
    )
    parser.add_argument(
        "--image",
        metavar="PRESET",
        help="let callers send pictures, prepared as imagenet, inception, clip, vit, unit or raw",
    )
    for name in ("mean", "std"):
        parser.add_argument(
            f"--{name}",
            type=numbers,
            metavar="R,G,B",
            help=f"replaces the preset's {name}, for pixels from 0 to 1",
        )
    parser.add_argument(
        "--image-size", type=int, metavar="PIXELS", help="if the model takes any (default: 224)"
    )


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def run(args: argparse.Namespace) -> None:
    from branchline_trainer import split

    result = split(
        args.model,
        args.output,
        example=args.example,
        image=args.image,
        mean=args.mean,
        std=args.std,
        image_size=args.image_size,
        labels=args.labels,
    )
    if args.json:
        print_json(describe(result))
    else:
        print_branches(result)


def describe(result: "SplitResult") -> dict[str, object]:
    return {
        "path": str(result.path),
        "version": result.version,
        "notes": result.notes,
        **result.manifest.model_dump(mode="json"),
    }


def print_branches(result: "SplitResult") -> None:
    branches = result.manifest.branches
    print_table(
        ["branch", "time", "weights", "work memory", "sends on", "tensors"],
        (
            [
                index,
                f"{branch.time_ms:.3f} ms",
                *map(format_size, (branch.weight_bytes, branch.work_bytes, branch.output_bytes)),
                len(branch.outputs),
            ]
            for index, branch in enumerate(branches)
        ),
    )
    for note in result.notes:
        print(printable(f"Note: {note}."))
    print(
        f"Wrote {printable(str(result.path))}, version {result.version[:12]}: "
        f"{len(branches)} branch{'es' * (len(branches) > 1)}, "
        f"{sum(branch.time_ms for branch in branches):.3f} ms on one thread, "
        "checked against the original."
    )
