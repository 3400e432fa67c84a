"""`branchline cluster`: groups in a table, with no running cluster needed."""

import argparse
import gc
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from branchline.errors import InvalidInput
from branchline.files import replacing
from branchline_cli.commands import Commands, add_command
from branchline_cli.output import print_json, print_table, printable

if TYPE_CHECKING:
    from branchline.analysis.result import Analysis

_SHOWN_CLUSTERS = 20


def register(commands: Commands) -> None:
    about = "find the groups in a table, by exact DBSCAN (--eps) or with no parameters"
    parser = add_command(commands, "cluster", run, about, extra="cluster", json=True)
    add = parser.add_argument
    add("file", type=Path, help="CSV, TSV, xlsx, Parquet, JSON, JSON Lines or .npy; - for stdin")
    add("--eps", metavar="E", help="the radius, in the columns' units (metres for lat and lon)")
    add("--min-samples", metavar="M", help="rows within the radius that make a core (5 with --eps)")
    add("--columns", metavar="A,B", action="append", help="the columns to use (default: numbers)")
    add("--exclude", metavar="A,B", action="append", help="columns to leave out")
    add("--metric", choices=["euclidean", "haversine"], help="default: from the columns' names")
    add("--label", metavar="COLUMN", help="a column of true classes, to score the result by")
    add("--indicators", metavar="FILE", type=Path, help="a table of column, worse, cause")
    add("--causes", metavar="COLUMN", help="recorded causes, to compare with the indicators'")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the largest)")
    add("--decimal", metavar="MARK", help="the decimal mark, . or , where 1,234 is ambiguous")
    add("--encoding", metavar="NAME", help="the text's encoding, such as gbk (default: detected)")
    add("-o", "--output", metavar="OUT.csv", type=Path, help="write the rows and their clusters")
    add("--report", metavar="OUT.html", type=Path, help="write a page with plots and profiles")


def run(args: argparse.Namespace) -> None:
    gc.disable()  # imports and parsed JSON make millions of objects, none of them garbage
    try:
        _cluster(args)
    finally:
        gc.enable()


def _cluster(args: argparse.Namespace) -> None:
    from branchline.analysis.indicators import read_indicators
    from branchline.analysis.settings import Settings

    _check_paths(args)
    given = {name: getattr(args, name) for name in Settings.model_fields}
    given["indicators"] = args.indicators and read_indicators(args.indicators)
    settings = Settings.checked(given)
    source = sys.stdin.buffer.read() if str(args.file) == "-" else args.file
    table = settings.read(source)

    # These load numba, which an unreadable file need not wait for.
    from branchline.analysis.density import cluster_table
    from branchline.analysis.output import write_csv

    analysis = cluster_table(table, settings, keep_spellings=bool(args.output))
    if args.output:
        with _writing(args.output) as file:
            write_csv(analysis, file)
    if args.report:
        from branchline.analysis.report import render_report

        page = render_report(analysis, f"Clusters in {printable(args.file.name)}")
        with _writing(args.report) as file:
            file.write(page.encode())
    if args.json:
        print_json(analysis.to_json())
    else:
        _print_summary(analysis)


def _check_paths(args: argparse.Namespace) -> None:
    """Before the work, so that none is wasted and no input is overwritten."""
    taken = [path.resolve() for path in (args.file, args.indicators) if path]
    for path in filter(None, (args.output, args.report)):
        if path.resolve() in taken:
            raise InvalidInput(f"{path} is already an input or an output; choose another name")
        if path.is_dir() or not path.parent.is_dir():
            raise InvalidInput(f"{path} cannot be written; name a file in a folder that exists")
        taken.append(path.resolve())
    if args.output and args.output.suffix.lower() in (".xlsx", ".parquet", ".json", ".npy"):
        raise InvalidInput(f"the output is CSV; name it {args.output.with_suffix('.csv')}")


def _writing(path: Path) -> AbstractContextManager[BinaryIO]:
    is_stream = path.exists() and not path.is_file()  # such as /dev/stdout
    return path.open("wb") if is_stream else replacing(path.resolve())


def _print_summary(analysis: "Analysis") -> None:
    from branchline.tables.cells import listed

    groups: dict[str, list[str]] = {}
    for note in analysis.points.columns:
        heading = (
            "Used, scaled" if note.use == "scaled" else f"{note.use.capitalize()} ({note.reason})"
        )
        groups.setdefault(heading, []).append(note.name)
    lines = [analysis.headline()]
    lines += [f"{heading}: {listed(groups[heading])}" for heading in sorted(groups, reverse=True)]
    lines += analysis.notes
    if analysis.scores:
        lines.append(", ".join(f"{k} {v:.3f}" for k, v in analysis.scores.named().items()))
    if agreement := analysis.agreement_in_words():
        lines.append(agreement)
    print("\n".join(map(printable, lines)))

    profiles = analysis.profiles
    if shown := analysis.largest(_SHOWN_CLUSTERS):
        print()
        print_table(
            ["cluster", "rows", "central row", "above 0.7", "marked out by"],
            [
                [
                    cluster,
                    profiles.sizes[cluster],
                    profiles.central_rows[cluster] + 1,
                    listed((each.column for each in profiles.characteristics(cluster)), 4),
                    "; ".join(map(str, profiles.marks[cluster][:2])),
                ]
                for cluster in shown
            ],
        )
    if len(shown) < len(profiles.sizes):
        print(f"These are the {len(shown)} largest clusters; --json gives all.")
