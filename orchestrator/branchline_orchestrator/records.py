"""Deployments in the store, which may be slow or away while routes must go on moving."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from branchline.errors import Unavailable
from branchline_orchestrator.deployments import Deployment
from branchline_orchestrator.store import Store

log = logging.getLogger(__name__)


class Records:
    def __init__(self, store: Store) -> None:
        self.outdated: set[str] = set()  # models whose stored record may differ from the truth
        self._store = store
        self._writing = asyncio.Lock()

    def load(self) -> dict[str, Deployment]:
        records = self._store.load("deployment")
        return {name: Deployment.model_validate_json(record) for name, record in records.items()}

    async def write(self, name: str, deployment: Callable[[], Deployment | None]) -> None:
        """Store the deployment as it is when its turn comes; None deletes it."""
        async with self._writing:
            self.outdated.discard(name)
            try:
                if (found := deployment()) is None:
                    await asyncio.to_thread(self._store.delete, "deployment", name)
                else:
                    record = found.model_dump_json().encode()
                    await asyncio.to_thread(self._store.put, "deployment", name, record)
            except Unavailable:
                self.outdated.add(name)  # a write that timed out may yet land
                raise

    @property
    def settled(self) -> bool:
        return not self.outdated and not self._writing.locked()

    async def catch_up(self, truth: Callable[[str], Deployment | None]) -> None:
        complained = False
        while True:
            await asyncio.sleep(0.2)
            try:
                for name in sorted(self.outdated):
                    await self.write(name, partial(truth, name))
                complained = False
            except Unavailable as error:
                if not complained:
                    log.warning("the latest placements are not stored yet: %s", error)
                complained = True
