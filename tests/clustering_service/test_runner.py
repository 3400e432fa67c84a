"""The worker's memory, life and compiled kernels, without a node around them."""

import asyncio
import io
import os
import sys

import numpy as np
import psutil
import pytest

from branchline.analysis.density import cluster_table
from branchline.analysis.settings import Settings
from branchline.errors import TooLarge, Unavailable
from branchline.sizes import MB
from branchline_edge.clustering import runner, warm
from branchline_edge.clustering.jobs import MOST_CRASHES, MOST_WAITING, Jobs

ORDER = {"settings": {"eps": 1}, "output": "json"}


def own_workers():
    return [
        process
        for process in psutil.process_iter(["ppid", "cmdline"])
        if process.info["ppid"] == os.getpid()
        and f"{runner.__package__}.worker" in (process.info["cmdline"] or ())
    ]


@pytest.fixture
def table(tmp_path):
    warm.main()
    (tmp_path / "table").write_text("x\n1\n2\n")
    return tmp_path / "table"


def test_a_worker_that_outgrows_its_memory_is_stopped(table, monkeypatch):
    monkeypatch.setattr(runner, "WORKER_BYTES", 0)  # so that the estimates let it start
    with pytest.raises(TooLarge, match="more than this node's limit of 30 MB"):
        asyncio.run(runner.Runner(lambda: 30 * MB, 1).run(table, table.with_name("out"), ORDER))
    assert own_workers() == []


def test_an_idle_worker_leaves(table, monkeypatch):
    monkeypatch.setattr(runner, "IDLE_SECONDS", 0.2)

    async def scenario():
        one = runner.Runner(lambda: 500 * MB, 1)
        retiring = asyncio.create_task(one.retire_idle_workers())
        async with one.turn:
            await one.run(table, table.with_name("out"), ORDER)
        assert len(own_workers()) == 1
        async with asyncio.timeout(5):
            while own_workers():
                await asyncio.sleep(0.05)
        retiring.cancel()

    asyncio.run(scenario())


def test_a_small_node_neither_compiles_nor_clusters(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(runner, "_RETRY_SECONDS", 0.01)
    with pytest.raises(TooLarge, match="limit leaves 50 MB"):
        runner.Runner(lambda: 50 * MB, 1).check_memory()
    small = runner.Runner(lambda: 200 * MB, 1)
    with pytest.raises(Unavailable, match="not compiled on this node"):
        small.check_memory()
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(small.compile_once(), 0.2))
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_left_to_compile_after_warming():
    def compiled():
        modules = [module for name, module in sys.modules.items() if name.startswith("branchline.")]
        found = (each for module in modules for each in vars(module).values())
        return {(each, shape) for each in found for shape in getattr(each, "signatures", ())}

    warm.compile_kernels()
    before, random = compiled(), np.random.default_rng(7)
    for rows, width in [(3, 1), (40_000, 1), (70_000, 2), (30, 5), (3000, 7), (900, 300)]:
        saved = io.BytesIO()
        np.save(saved, random.normal(size=(rows, width)).round(2).astype(np.float32))
        table = Settings().read(saved.getvalue())
        for options in ({}, {"min_samples": 9}, {"eps": 0.02}, {"eps": width**0.5}):
            cluster_table(table, Settings(**options))
    assert before
    assert compiled() == before


def test_the_queue_is_bounded_and_a_job_that_kills_its_node_is_given_up(tmp_path):
    def restarted():
        jobs = Jobs(tmp_path / "jobs", runner.Runner(lambda: 0, 1))
        jobs.load()
        return jobs

    def submit(jobs):
        (tmp_path / "table").write_text("1")
        return asyncio.run(jobs.submit(tmp_path / "table", ORDER))

    jobs = restarted()
    first, *_ = [submit(jobs) for _ in range(MOST_WAITING)]
    with pytest.raises(Unavailable, match="16 jobs are waiting"):
        submit(jobs)
    record = tmp_path / "jobs" / first.id / "job.json"
    for _ in range(MOST_CRASHES):
        job = jobs.get(first.id)
        assert job.state == "queued"
        record.write_text(job.model_copy(update={"state": "running"}).model_dump_json())
        jobs = restarted()
    assert "died 3 times" in jobs.get(first.id).error
    assert len(jobs.waiting()) == MOST_WAITING - 1
