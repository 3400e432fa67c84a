"""Tries an int8 exit on this CPU: without VNNI it may saturate, and on an old one be slow."""

import time
import zipfile

import numpy as np

from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Check, ClassOutput, Exit, Manifest
from branchline.errors import InvalidInput
from branchline.exits import REFERENCE, score_error
from branchline.runtime import Head

ERROR_ALLOWANCE = 1.5  # times the trainer's error; rounding differs a little between CPUs


def try_exit(
    manifest: Manifest, exit: Exit, check: Check, head: Head, blobs: BlobStore, gflops: float
) -> tuple[float, str]:
    """The exit's CPU time for one row in milliseconds, and why it is refused, if it is."""
    assert isinstance(manifest.output, ClassOutput)
    try:
        with np.load(blobs.path(check.arrays.sha256)) as arrays:
            inputs, reference = {name: arrays[name] for name in head.inputs}, arrays[REFERENCE]
        scores, seconds = [], []
        for row in [*range(len(reference))] * 2:  # the first run of a graph is slow
            start = time.thread_time()
            scores.append(head.run({name: array[row : row + 1] for name, array in inputs.items()}))
            seconds.append(time.thread_time() - start)
        error = score_error(manifest.output, np.concatenate(scores[: len(reference)]), reference)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as cause:
        raise InvalidInput(f"the check of exit {exit.name!r} is broken: {cause}") from cause

    time_ms = 1000 * min(seconds)
    whole_ms = sum(branch.time_ms for branch in manifest.branches) * manifest.gflops / gflops
    if not error <= ERROR_ALLOWANCE * check.error + 1e-6:
        return time_ms, f"its error here is {error:.3g}, and was {check.error:.3g} when calibrated"
    if exit.threshold is not None and time_ms >= exit.share * whole_ms:
        return time_ms, f"it takes {time_ms:.3g} ms here, and saves {exit.share * whole_ms:.3g}"
    return time_ms, ""
