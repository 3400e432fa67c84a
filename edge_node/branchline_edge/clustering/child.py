"""The processes that a node starts for clustering: how they start, and how they die with it."""

import asyncio
import contextlib
import os
import queue
import sys
import threading
from pathlib import Path

# glibc would otherwise keep the arrays that one table freed, and hold them beside the next one's.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**22)}


async def spawn(module: str, threads: int, *arguments: str) -> asyncio.subprocess.Process:
    limits = ("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS")
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=_ALLOCATOR | os.environ | dict.fromkeys(limits, str(max(threads, 1))),
        start_new_session=True,  # Ctrl-C is for the node, which then ends its children
        limit=2**20,
    )


async def end(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()


def serve_parent(niceness: int) -> "queue.SimpleQueue[bytes]":
    """In the child: yield cores and memory to the node, and exit when its pipe closes.

    Returns the lines that the node sends.
    """
    os.nice(niceness)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        with os.fdopen(os.dup(0), "rb") as pipe:
            for line in pipe:
                lines.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    return lines
