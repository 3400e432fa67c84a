"""Makes the node hold what it was assigned: files on disk, branches in memory.

The last assignment that loaded is kept on disk, so a node that restarts serves without the
orchestrator. One that did not load is not kept, or a node that ran out of memory would do so again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError

from branchline.bundle.blobs import BlobStore
from branchline.errors import BranchlineError, Unavailable
from branchline.files import write_file
from branchline.runtime import Segment, return_freed_memory
from branchline.service.process import wait_for
from branchline.wire import control_pb2 as wire
from branchline_edge.engine import Engine

log = logging.getLogger(__name__)

Fetch: TypeAlias = Callable[[str, BlobStore], Awaitable[None]]
_PARALLEL_MS = 0.25  # a segment quicker than this gains nothing from more threads


class Holdings:
    def __init__(
        self, state: Path, engine: Engine, fetch: Fetch, changed: Callable[[], None]
    ) -> None:
        self.assignment = wire.Assignment()
        self.failures: dict[str, str] = {}  # by version
        self._saved = state / "assignment"
        self._blobs = BlobStore(state / "bundles")
        self._engine, self._fetch, self._changed = engine, fetch, changed
        self._applying = asyncio.Lock()
        self._wake = asyncio.Event()

    async def restore(self) -> bool:
        try:
            await self.apply(wire.Assignment.FromString(self._saved.read_bytes()))
        except FileNotFoundError:
            return False
        except (DecodeError, Unavailable) as error:
            log.warning("the saved assignment is damaged, and will be fetched again: %s", error)
            return False
        return True

    async def apply(self, assignment: wire.Assignment) -> None:
        """Put routes and tokens in force now; branches follow, in `run`."""
        versions = {model.version for model in assignment.models.values()}
        versions |= {segment.version for segment in assignment.segments}
        stages = self._engine.stages
        async with self._applying:
            for version in versions - stages.manifests.keys() - self.failures.keys():
                try:
                    await self._get(version)
                    stages.manifests[version] = self._blobs.manifest(version)
                except Unavailable:
                    raise
                except (BranchlineError, OSError) as error:
                    self._fail(version, error)
            self.assignment = assignment
            self.failures = {v: why for v, why in self.failures.items() if v in versions}
            stages.keep_only({(s.version, s.first, s.last) for s in assignment.segments}, versions)
            self._engine.update(assignment, self.failures)
        self._wake.set()

    async def run(self) -> None:
        pause = None
        while True:
            await wait_for(self._wake, pause)
            self._wake.clear()
            try:
                while segment := self._missing():
                    await self._load(*segment)
                await self._tidy()
                pause = None
            except (Unavailable, OSError) as error:
                if pause is None:
                    log.warning("cannot hold the assigned branches yet: %s", error)
                pause = 1

    def _missing(self) -> tuple[str, int, int] | None:
        loaded = self._engine.stages.loaded()
        wanted = ((s.version, s.first, s.last) for s in self.assignment.segments)
        return next((s for s in wanted if s not in loaded and s[0] not in self.failures), None)

    async def _load(self, version: str, first: int, last: int) -> None:
        manifest = self._engine.stages.manifests[version]
        time_ms = sum(branch.time_ms for branch in manifest.branches[first : last + 1])
        threads = self._engine.machine.threads if time_ms > _PARALLEL_MS else 1
        try:
            for blob in (b for part in manifest.branches[first : last + 1] for b in part.blobs()):
                await self._get(blob.sha256)
            segment = await asyncio.to_thread(Segment, manifest, self._blobs, first, last, threads)
        except Unavailable:
            raise
        except (BranchlineError, OSError, MemoryError) as error:
            self._fail(version, error)
        else:
            if wire.Segment(version=version, first=first, last=last) in self.assignment.segments:
                self._engine.stages.add(version, first, last, segment)
                log.info("loaded branches %d to %d of %s", first, last, version[:12])
        return_freed_memory()
        self._engine.changed.fire()
        self._changed()

    async def _get(self, sha256: str) -> None:
        if not await asyncio.to_thread(self._blobs.holds, sha256):
            await self._fetch(sha256, self._blobs)

    def _fail(self, version: str, error: Exception) -> None:
        log.error("version %s will not load: %s", version[:12], error)
        self.failures[version] = str(error) or type(error).__name__

    async def _tidy(self) -> None:
        async with self._applying:
            if self._missing():
                return
            manifests = self._engine.stages.manifests
            needed = {
                blob.sha256
                for s in self.assignment.segments
                if s.version in manifests
                for part in manifests[s.version].branches[s.first : s.last + 1]
                for blob in part.blobs()
            }
            await asyncio.to_thread(
                write_file, self._saved, self.assignment.SerializeToString(), 0o600
            )
            self._blobs.keep_only(needed | manifests.keys())
            return_freed_memory()
