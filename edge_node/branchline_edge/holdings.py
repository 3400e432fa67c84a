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
from branchline.bundle.manifest import Branch, Exit, Manifest
from branchline.errors import BranchlineError, Unavailable
from branchline.files import write_file
from branchline.runtime import Head, Segment
from branchline.service.process import wait_for
from branchline.wire import control_pb2 as wire
from branchline_edge.checking import try_exit
from branchline_edge.engine import Engine
from branchline_edge.machine import return_freed_memory
from branchline_edge.stages import Piece

log = logging.getLogger(__name__)

Fetch: TypeAlias = Callable[[str, BlobStore], Awaitable[None]]
_PARALLEL_MS = 0.25  # a segment quicker than this gains nothing from more threads


class Holdings:
    def __init__(self, state: Path, engine: Engine, fetch: Fetch, gflops: float) -> None:
        self.assignment = wire.Assignment()
        self.failures: dict[str, str] = {}  # by version
        self._saved = state / "assignment"
        self._blobs = BlobStore(state / "bundles")
        self._engine, self._fetch, self._gflops = engine, fetch, gflops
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
            stages.keep_only(self._wanted(), versions)
            self._engine.vitals.keep_only(versions)
            self._engine.update(assignment, self.failures)
        self._wake.set()

    async def run(self) -> None:
        pause = None
        while True:
            await wait_for(self._wake, pause)
            self._wake.clear()
            try:
                while piece := self._missing():
                    await self._load(piece)
                await self._tidy()
                pause = None
            except (Unavailable, OSError) as error:
                if pause is None:
                    log.warning("cannot hold the assigned branches yet: %s", error)
                pause = 1

    def _wanted(self) -> list[Piece]:
        return [Piece(s.version, s.first, s.last, s.exit) for s in self.assignment.segments]

    def _parts(self, piece: Piece) -> list[Branch] | list[Exit]:
        branches = self._engine.stages.manifests[piece.version].branches[
            piece.first : piece.last + 1
        ]
        return [branch.exit for branch in branches if branch.exit] if piece.exit else branches

    def _missing(self) -> Piece | None:
        loaded, vitals = self._engine.stages.loaded(), self._engine.vitals
        for piece in self._wanted():
            if piece not in loaded and piece.version not in self.failures:
                (part, *_), refused = self._parts(piece), vitals.of(piece.version).refused_exits
                if not (isinstance(part, Exit) and part.name in refused):
                    return piece
        return None

    async def _load(self, piece: Piece) -> None:
        manifest, parts = self._engine.stages.manifests[piece.version], self._parts(piece)
        time_ms = sum(part.time_ms for part in parts)
        threads = self._engine.machine.threads if time_ms > _PARALLEL_MS else 1
        graph: Segment | Head | None
        try:
            for blob in (blob for part in parts for blob in part.blobs()):
                await self._get(blob.sha256)
            if isinstance(parts[0], Exit):
                graph = await self._load_exit(piece, manifest, parts[0], threads)
            else:
                graph = await asyncio.to_thread(
                    Segment, manifest, self._blobs, piece.first, piece.last, threads
                )
        except Unavailable:
            raise
        except (BranchlineError, OSError, MemoryError) as error:
            self._fail(piece.version, error)
        else:
            if graph and piece in self._wanted():
                self._engine.stages.add(piece, graph, threads)
        return_freed_memory()
        self._engine.changed.fire()
        self._engine.news.set()

    async def _load_exit(
        self, piece: Piece, manifest: Manifest, exit: Exit, threads: int
    ) -> Head | None:
        given = manifest.crossing(piece.last + 1)
        head = await asyncio.to_thread(Head, exit, self._blobs, given, threads)
        if not exit.check:
            return head
        time_ms, refusal = await asyncio.to_thread(
            try_exit, manifest, exit, exit.check, head, self._blobs, self._gflops
        )
        fitness = self._engine.vitals.of(piece.version)
        fitness.exit_ms[exit.name] = time_ms
        if refusal:
            log.warning(
                "exit %s of %s is not used here: %s", exit.name, piece.version[:12], refusal
            )
            fitness.refused_exits[exit.name] = refusal
        return None if refusal else head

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
            pieces = (piece for piece in self._wanted() if piece.version in manifests)
            needed = {
                b.sha256 for piece in pieces for part in self._parts(piece) for b in part.blobs()
            }
            await asyncio.to_thread(
                write_file, self._saved, self.assignment.SerializeToString(), 0o600
            )
            self._blobs.keep_only(needed | manifests.keys())
            return_freed_memory()
