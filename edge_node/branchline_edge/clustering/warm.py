"""Compiles the clustering kernels into numba's cache, once for an installation.

A node does this in the background. `python -m branchline_edge.clustering.warm` does it ahead of
time, as when an image is built.
"""

import contextlib
import fcntl
import hashlib
import io
import os
import platform
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

import branchline
from branchline.files import write_file
from branchline_edge.clustering.child import serve_parent

_LIBRARY = Path(branchline.__file__).parent


def is_ready() -> bool:
    try:
        return _file("ready").read_bytes() == _fingerprint()
    except OSError:
        return False


def is_compiling() -> bool:
    """Whether some process, of this node or another, holds the lock."""
    with _lock_file() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def compile_kernels() -> None:
    """Cluster small tables that between them take every path."""
    import numpy as np

    from branchline.analysis.density import cluster_table
    from branchline.analysis.settings import Settings

    random = np.random.default_rng(0)
    for width in (2, 3, 10, 40):
        centres = random.uniform(0, 20, (4, width))
        dense = centres[random.integers(4, size=2000)] + random.normal(size=(2000, width))
        points = np.vstack([dense, dense[:50], random.uniform(0, 20, (200, width))])
        for outlier in (0, 1e13):  # one that far off rules out the grid and float32
            points[-1] = outlier
            saved = io.BytesIO()
            np.save(saved, points)
            table = Settings().read(saved.getvalue())
            for eps in (0.1, 0.5, 1.0, 1.5, 4.0):
                for least in (3, 60):
                    cluster_table(table, Settings(eps=eps * width**0.5, min_samples=least))
            cluster_table(table, Settings())


def main() -> None:
    with _lock_file() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not is_ready():
            compile_kernels()
            write_file(_file("ready"), _fingerprint())


def _lock_file() -> BinaryIO:
    path = _file("lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab")


def _file(kind: str) -> Path:
    """A file beside numba's cache, so that whatever deletes the one deletes the other."""
    beside = _LIBRARY / "cluster" / "__pycache__"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        folder = Path(chosen)
    elif os.access(beside if beside.exists() else beside.parent, os.W_OK):
        folder = beside
    else:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "numba"
    return folder / f"branchline-{hashlib.sha256(bytes(_LIBRARY)).hexdigest()[:12]}.{kind}"


@cache
def _fingerprint() -> bytes:
    """Covers all that numba's cache depends on: the kernels, numba, Python and the processor."""
    digest = hashlib.sha256(f"{version('numba')} {sys.version} {platform.machine()}".encode())
    sources = [*sorted(_LIBRARY.glob("cluster/**/*.py")), _LIBRARY / "analysis" / "medoids.py"]
    for source in (*sources, Path(__file__)):
        digest.update(source.read_bytes())
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open("rb") as processor:
        digest.update(next((x for x in processor if x.startswith((b"flags", b"Features"))), b""))
    return b"1 " + digest.hexdigest().encode()


if __name__ == "__main__":
    if "--for-node" in sys.argv:
        serve_parent(niceness=19)
    main()
