"""Results depend on neither threads nor the run, and a fresh process starts quickly."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.points import blobs, radius_for
from branchline.cluster.exact import dbscan

SCRIPT = """
import sys
import numpy as np
from numba.core import event
from branchline.cluster.exact import dbscan

problem = np.load(sys.argv[1])
with event.install_recorder("numba:compile") as compiled:
    labels = {name: dbscan(problem[name], 1, 8)[0] for name in problem}
assert not compiled.buffer, "a kernel was not cached"
assert "sklearn" not in sys.modules
np.savez(sys.argv[2], **labels)
"""


@pytest.fixture(scope="module")
def problems():
    """Points scaled for an eps of 1, and their labels, for each search."""
    found = {}
    for count, width, neighbours in (300_000, 2, 9), (70_000, 3, 9), (70_000, 3, 60), (9000, 40, 9):
        points = blobs(count, width)
        points /= radius_for(points, neighbours)
        found[f"{width}_{neighbours}"] = points, dbscan(points, 1, 8)[0]
    return found


@pytest.mark.parametrize("threads", [1, 7])
def test_a_fresh_process_agrees_without_compiling_or_scikit_learn(problems, threads, tmp_path):
    np.savez(tmp_path / "in.npz", **{name: points for name, (points, _) in problems.items()})
    subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path / "in.npz", tmp_path / "out.npz"],
        env={**os.environ, "NUMBA_NUM_THREADS": str(threads)},
        check=True,
    )
    with np.load(tmp_path / "out.npz") as found:
        for name, (_, labels) in problems.items():
            np.testing.assert_array_equal(found[name], labels)


def test_calls_from_several_threads_at_once(problems):
    calls = 4 * list(problems.values())
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda call: dbscan(call[0], 1, 8)[0], calls)
    for (_, expected), labels in zip(calls, results, strict=True):
        np.testing.assert_array_equal(labels, expected)
