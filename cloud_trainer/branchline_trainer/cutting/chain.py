"""Running the branches as nodes will, to check their answers and to time them."""

import time
from collections.abc import Collection, Sequence

from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Manifest
from branchline.errors import InvalidInput
from branchline.runtime import Segment
from branchline.tensors import Tensors
from branchline_trainer.cutting.compare import first_difference
from branchline_trainer.cutting.samples import Trial


def check_and_time(
    manifest: Manifest, blobs: BlobStore, trials: Sequence[Trial], random: Collection[str]
) -> Manifest:
    """The manifest with each branch's time on the first trial.

    Apart, branches also pay for a call and for changes of layout, so their times are scaled to
    add up to the joined graph's.
    """
    last = len(manifest.branches) - 1

    def run_chain(spans: list[tuple[int, int]], runs: int) -> list[float]:
        tensors, times = [trial.feed for trial in trials], []
        for span in spans:
            segment = Segment(manifest, blobs, *span)
            profiled, tensors = tensors[0], [segment.run(each) for each in tensors]
            times.append(_best_ms(segment, profiled, runs))
        for trial, answer in zip(trials, tensors, strict=True):
            if name := first_difference(trial.answer, answer, random):
                raise InvalidInput(f"the branches change the model's output {name!r}")
        return times

    (joined_ms,) = run_chain([(0, last)], runs=12)
    times = run_chain([(i, i) for i in range(last + 1)], runs=7) if last else [joined_ms]
    branches = [
        branch.model_copy(update={"time_ms": ms * joined_ms / sum(times)})
        for branch, ms in zip(manifest.branches, times, strict=True)
    ]
    return manifest.model_copy(update={"branches": branches})


def _best_ms(segment: Segment, tensors: Tensors, runs: int) -> float:
    """The best of `runs` runs: more if they are very short, and fewer if they are very long."""
    times: list[float] = []
    spent = 0.0
    while spent < 0.005 or (len(times) < runs and spent < 2):
        wall, cpu = time.perf_counter(), time.thread_time()
        segment.run(tensors)
        cpu, wall = time.thread_time() - cpu, time.perf_counter() - wall
        # The thread's clock leaves out other programs' turns, but may be too coarse to move.
        times.append(min(cpu or wall, wall))
        spent += wall
    return 1000 * min(times)
