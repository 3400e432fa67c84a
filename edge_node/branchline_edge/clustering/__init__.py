"""`/v1/cluster`: tables clustered in a worker process, at once or as jobs.

The node's own process only moves bytes and watches the worker. The worker and the compiler import
this package too, which is why FastAPI is loaded late.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import APIRouter


def router(state: Path, free_bytes: Callable[[], int], threads: int) -> "APIRouter":
    """The routes, with their own lifespan. `free_bytes` is what the node can spare now."""
    from branchline_edge.clustering.routes import build_router

    return build_router(state / "clustering", free_bytes, threads)
