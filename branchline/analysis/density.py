"""Density clustering of a table: exact DBSCAN under a given eps, else the multi-density method."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import polars as pl

from branchline.analysis.points import Points, to_points
from branchline.analysis.result import Analysis, analyse
from branchline.analysis.settings import Settings
from branchline.heap import return_freed_memory
from branchline.tables import Table

MIN_SAMPLES = 5  # scikit-learn's default
_LARGE_ROWS = 500_000

Progress = Callable[[str, float], None]


def cluster_table(
    table: Table,
    settings: Settings,
    progress: Progress = lambda stage, share: None,
    *,
    keep_spellings: bool = True,
) -> Analysis:
    """`progress` is told each stage as it starts, with a rough share of the work done.

    A caller who will not write the rows out again saves memory with `keep_spellings=False`.
    """
    progress("choosing columns", 0.2)
    points = to_points(table, settings)
    if not keep_spellings:
        table.forget_spellings(points.numeric)
        _blank_unread(table, points, settings)
    progress("clustering", 0.3)
    if settings.eps is None:
        from branchline.cluster.regions import region_dbscan

        method = "multi-density DBSCAN"
        labels = np.full(len(points.matrix), -1)
        if len(labels) > 1:
            # This method needs several times the memory of exact DBSCAN, so the text makes way.
            make_way = keep_spellings and len(labels) >= _LARGE_ROWS
            with _cells_on_disk(table) if make_way else nullcontext():
                labels = region_dbscan(points.in_space(), min_samples=settings.min_samples).labels
    else:
        from branchline.cluster.exact import dbscan

        least = settings.min_samples or MIN_SAMPLES
        unit = " m" if points.on_globe else ""
        method = f"exact DBSCAN (eps {settings.eps:g}{unit}, min_samples {least})"
        metric = "haversine" if points.on_globe else "euclidean"
        labels, _ = dbscan(points.matrix, settings.eps, least, metric=metric)
    progress("profiling", 0.8)
    analysis = analyse(table, points, labels, method, settings)
    if len(table) == 1 and not len(analysis.profiles.sizes):
        analysis.notes.append("One row is too few to form a cluster.")
    elif not len(analysis.profiles.sizes):
        advice = "try a larger eps, or none" if settings.eps else "try fewer columns"
        analysis.notes.append(f"No rows lie densely enough to form a cluster; {advice}.")
    return analysis


def _blank_unread(table: Table, points: Points, settings: Settings) -> None:
    """Free the columns, such as ids and free text, that no profile or score will read."""
    named = [settings.label, settings.causes, *(each.column for each in settings.indicators)]
    read = {table.find(name) for name in named if name}
    for note in points.columns:
        if note.use == "left out" and not note.categorical and note.name not in read:
            blank = pl.repeat(None, len(table), eager=True).alias(note.name)
            table.frame.replace_column(table.names.index(note.name), blank)


@contextmanager
def _cells_on_disk(table: Table) -> Iterator[None]:
    """The table has no rows within the block. It moves by columns, since reading copies each."""
    with tempfile.TemporaryFile(buffering=0) as file:
        ends = [0]
        for at in range(table.frame.width):
            table.frame.to_series(at).to_frame().write_ipc(file)
            ends.append(file.tell())
        table.frame = table.frame.clear()
        yield
        return_freed_memory()
        file.seek(0)
        sizes = np.diff(ends).tolist()
        table.frame = pl.DataFrame([pl.read_ipc(file.read(size)).to_series() for size in sizes])
