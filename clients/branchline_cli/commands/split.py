"""`branchline split`: cut an ONNX model into a bundle."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from branchline.sizes import format_size
from branchline_cli.commands import Commands, add_command
from branchline_cli.options import names
from branchline_cli.output import print_json, print_table, printable

if TYPE_CHECKING:
    from branchline.bundle.manifest import Manifest
    from branchline_trainer import SplitResult
    from branchline_trainer.tolerance.calibration import Gain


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
    parser.add_argument(
        "--samples",
        type=Path,
        metavar="PATH",
        help="unlabelled inputs like those to come: a folder of pictures, .npy, .npz or a table",
    )
    parser.add_argument(
        "--tolerance",
        type=share,
        metavar="SHARE",
        help="the share of a classifier's answers that may change for speed, such as 0.01 or 1%%",
    )
    parser.add_argument(
        "--exits",
        type=names,
        default=(),
        metavar="A,B",
        help="outputs of the model that are side exits of its own",
    )


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def share(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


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
        samples=args.samples,
        tolerance=args.tolerance,
        exits=args.exits,
        progress=True,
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
        "gain": result.gain,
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
    print_lossy_steps(result.manifest)
    for note in result.notes:
        print(printable(f"Note: {note}."))
    print(
        f"Wrote {printable(str(result.path))}, version {result.version[:12]}: "
        f"{len(branches)} branch{'es' * (len(branches) > 1)}, "
        f"{sum(branch.time_ms for branch in branches):.3f} ms on one thread, "
        "checked against the original."
    )
    if result.gain:
        print_gain(result.gain, result.manifest)


def print_lossy_steps(manifest: "Manifest") -> None:
    exits = [
        [
            exit.name,
            index,
            f"{exit.time_ms:.3f} ms",
            format_size(exit.weight_bytes),
            f"{exit.agreement:.1%}",
            "only when degraded"
            if exit.threshold is None
            else f"{exit.share:.1%}, from a margin of {exit.threshold:.3g}",
        ]
        for index, branch in enumerate(manifest.branches)
        if (exit := branch.exit)
    ]
    cuts = [
        [
            index,
            format_size(branch.zstd.size if branch.zstd else branch.output_bytes),
            format_size(branch.q8.size),
            f"{branch.q8.resent:.1%}, below a margin of {branch.q8.guard:.3g}",
        ]
        for index, branch in enumerate(manifest.branches)
        if branch.q8
    ]
    for headers, rows in (
        (["exit", "after branch", "time", "weights", "agrees", "answers"], exits),
        (["hop after branch", "exact", "in 8 bits", "sent again"], cuts),
    ):
        if rows:
            print()
            print_table(headers, rows)
    if exits or cuts:
        print()


def print_gain(gain: "Gain", manifest: "Manifest") -> None:
    if not (promise := manifest.tolerance):
        print("Gain: none. Nothing lossy would pay, so every answer is the original's.")
        return
    if gain.expected_ms < 0.999 * gain.original_ms:
        print(
            f"Gain: {gain.original_ms / gain.expected_ms:.2f} times as fast, "
            f"{gain.expected_ms:.3f} ms a row on average."
        )
    else:
        print("Gain: smaller hops between nodes. On one node, it runs as the original does.")
    print(
        f"Cost: at most {promise.bound:.3%} of answers change, at 95% confidence; "
        f"{gain.changed} of {gain.tested} tested samples did."
    )
