"""The nodes that have joined: what each last reported, and what each was last told."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from branchline.errors import Conflict
from branchline.names import check_name
from branchline.service.process import Signal
from branchline.wire import control_pb2 as wire

log = logging.getLogger(__name__)

SILENCE_S = 8.0  # a node that has not reported for this long is lost
PROBING_S = 10.0  # a node is planned for by then, whatever links it has yet to try


@dataclass
class Member:
    report: wire.Report
    joined_at: float
    seen_at: float
    state: Literal["joining", "ready", "lost"] = "joining"
    assignment: wire.Assignment = field(default_factory=wire.Assignment)
    news: asyncio.Event = field(default_factory=asyncio.Event)  # a new assignment, or being lost

    @property
    def status(self) -> wire.Status:
        return self.report.status

    @property
    def is_up_to_date(self) -> bool:
        return self.status.revision == self.assignment.revision

    def assign(self, assignment: wire.Assignment) -> None:
        assignment.revision = self.assignment.revision
        if assignment != self.assignment:
            assignment.revision += 1
            self.assignment = assignment
            self.news.set()


class Members:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.all: dict[str, Member] = {}
        self.clock = clock
        self.dirty = asyncio.Event()  # for the reconciler
        self.changed = Signal()  # for calls that wait on the nodes

    def connected(self) -> dict[str, Member]:
        return {name: m for name, m in sorted(self.all.items()) if m.state != "lost"}

    def join(self, report: wire.Report) -> Member:
        name = check_name(report.status.name, "node")
        if (earlier := self.all.get(name)) and earlier.state != "lost":
            if earlier.status.identity != report.status.identity:
                raise Conflict(f"another node is already named {name!r}; give this one a --name")
            self.lose(earlier, "it joined again")
        self.all[name] = member = Member(report, self.clock(), self.clock())
        log.info("%s joined from %s", name, report.status.address)
        self._touch()
        return member

    def update(self, member: Member, report: wire.Report) -> None:
        changed = report.status != member.status
        member.report, member.seen_at = report, self.clock()
        if changed:
            self._touch()

    def lose(self, member: Member, why: str) -> None:
        if member.state != "lost":
            log.info("%s is lost: %s", member.status.name, why)
            member.state = "lost"
            member.news.set()
            self._touch()

    def advance(self) -> None:
        """Bring every node's state up to date with its reports and the clock."""
        now = self.clock()
        for member in self.connected().values():
            if now - member.seen_at > SILENCE_S:
                self.lose(member, f"silent for {SILENCE_S:.0f} s")
            elif member.state == "joining" and member.status.revision:  # noqa: SIM102
                if member.status.probed or now - member.joined_at > PROBING_S:
                    member.state = "ready"
                    self._touch()

    async def settled(self, seconds: float = 10) -> None:
        """Wait until every node has put its present assignment in force."""
        sent = [(member, member.assignment.revision) for member in self.connected().values()]
        await self.changed.until(
            lambda: all(m.state == "lost" or m.status.revision >= n for m, n in sent), seconds
        )

    def ready(self) -> dict[str, wire.Status]:
        return {name: m.status for name, m in self.connected().items() if m.state == "ready"}

    def _touch(self) -> None:
        self.dirty.set()
        self.changed.fire()
