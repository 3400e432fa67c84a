"""Clustering jobs. Each is a folder, so that it outlives its connection and the node."""

import asyncio
import logging
import os
import secrets
import shutil
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from branchline.errors import BranchlineError, Conflict, NotFound, Unavailable, from_status
from branchline.files import write_file
from branchline.service.process import Signal
from branchline_edge.clustering.runner import Runner

log = logging.getLogger(__name__)

MOST_WAITING = 16
MOST_FINISHED = 100
KEEP_SECONDS = 7 * 24 * 3600
MOST_CRASHES = 3


class Job(BaseModel):
    format: Literal[1] = 1
    id: str
    order: dict[str, Any]
    submitted: float
    state: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    stage: str | None = None
    progress: float = 0.0
    finished: float | None = None
    crashes: int = 0  # of the node, while this job ran
    status: int = 200
    error: str | None = None

    def public(self) -> dict[str, Any]:
        shown = self.model_dump(exclude={"format", "order", "crashes", "status"})
        return shown | {"url": f"/v1/cluster/jobs/{self.id}"}


class Jobs:
    def __init__(self, folder: Path, runner: Runner) -> None:
        self.changed = Signal()
        self._folder = folder
        self._runner = runner
        self._jobs: dict[str, Job] = {}
        self._running: dict[str, asyncio.Task[None]] = {}

    def load(self) -> None:
        """Take up what the last process left. A job that was running starts again."""
        for folder in self._folder.glob("*/"):
            try:
                job = Job.model_validate_json((folder / "job.json").read_bytes())
            except FileNotFoundError:  # never acknowledged, or half deleted
                shutil.rmtree(folder, ignore_errors=True)
                continue
            except (ValidationError, OSError):
                log.warning("%s is damaged or of another format, and is left as it is", folder)
                continue
            self._jobs[job.id] = job
            if job.state == "running":
                job.state, job.crashes = "queued", job.crashes + 1
                if job.crashes >= MOST_CRASHES:
                    reason = f"the node died {job.crashes} times during this job; send less"
                    self._finish(job, "failed", BranchlineError(reason))

    def waiting(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.finished is None]

    def check_room(self) -> None:
        if len(self.waiting()) >= MOST_WAITING:
            raise Unavailable(f"{MOST_WAITING} jobs are waiting, which is the limit; try later")

    async def submit(self, table: Path, order: dict[str, Any]) -> Job:
        """Take over the file `table`. The job is on disk when this returns."""
        self.check_room()
        job = Job(id=secrets.token_hex(16), order=order, submitted=time.time())
        await asyncio.to_thread(self._store, job, table)
        self._jobs[job.id] = job
        self.changed.fire()
        return job

    def get(self, name: str) -> Job:
        if name not in self._jobs:
            raise NotFound(
                f"this node has no job {name[:64]!r}; a job stays on the node that took it, "
                f"for {KEEP_SECONDS // 86400} days after its end"
            )
        return self._jobs[name]

    def result(self, job: Job) -> Path:
        if job.error:
            raise from_status(job.status, job.error)
        if job.state != "done":
            raise Conflict(
                f"the job is {job.state}, so it has no result; see {job.public()['url']}"
            )
        return self._folder / job.id / "result"

    async def remove(self, job: Job) -> None:
        """Cancel a job that has not ended; delete one that has, with its result."""
        if job.finished is not None:
            self._delete(job)
            return
        self._finish(job, "cancelled")
        if task := self._running.get(job.id):
            task.cancel()
            await asyncio.wait([task])

    async def work(self) -> None:
        """Run the jobs in the order of their arrival, for ever."""
        while True:
            self._expire()
            if not self.waiting():
                await self.changed.wait(3600)
                continue
            job = min(self.waiting(), key=lambda job: job.submitted)
            task = self._running[job.id] = asyncio.create_task(self._run(job))
            try:
                await asyncio.wait([task])
            finally:
                del self._running[job.id]
                task.cancel()
                await asyncio.wait([task])

    async def _run(self, job: Job) -> None:
        def progress(stage: str, share: float) -> None:
            job.stage, job.progress = stage, share

        folder = self._folder / job.id
        try:
            async with self._runner.turn:
                job.state = "running"
                self._save(job)
                await self._runner.run(folder / "table", folder / "result", job.order, progress)
        except asyncio.CancelledError:
            if job.finished is None:  # the node is stopping in good order
                job.state, job.stage, job.progress = "queued", None, 0.0
                self._save(job)
            raise
        except BranchlineError as error:
            self._finish(job, "failed", error)
        except Exception as error:  # such as a full disk; the jobs behind this one must still run
            log.exception("job %s failed", job.id)
            self._finish(job, "failed", BranchlineError(f"the node could not run it: {error}"))
        else:
            job.progress = 1.0
            self._finish(job, "done")

    def _store(self, job: Job, table: Path) -> None:
        (self._folder / job.id).mkdir(parents=True)
        _sync(table.rename(self._folder / job.id / "table"))
        self._save(job)
        _sync(self._folder)

    def _save(self, job: Job) -> None:
        write_file(self._folder / job.id / "job.json", job.model_dump_json().encode())

    def _finish(
        self,
        job: Job,
        state: Literal["done", "failed", "cancelled"],
        error: BranchlineError | None = None,
    ) -> None:
        job.state, job.stage, job.finished = state, None, time.time()
        if error:
            job.status, job.error = error.status, str(error)
        self.changed.fire()
        try:
            self._save(job)
            (self._folder / job.id / "table").unlink(missing_ok=True)
        except OSError as failure:  # the table stays, so a restart runs the job again
            log.warning("the end of job %s could not be recorded: %s", job.id, failure)

    def _delete(self, job: Job) -> None:
        del self._jobs[job.id]
        (self._folder / job.id / "job.json").unlink(missing_ok=True)
        shutil.rmtree(self._folder / job.id, ignore_errors=True)

    def _expire(self) -> None:
        ended = sorted((job.finished, job.id) for job in self._jobs.values() if job.finished)
        for age, (finished, name) in enumerate(reversed(ended)):
            if age >= MOST_FINISHED or finished < time.time() - KEEP_SECONDS:
                self._delete(self._jobs[name])


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
