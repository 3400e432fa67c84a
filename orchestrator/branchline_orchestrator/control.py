"""The gRPC service that nodes dial."""

import asyncio
import re
from collections.abc import AsyncIterator

from pydantic import ValidationError

from branchline.errors import InvalidInput, NotFound
from branchline.service.rpc import Context
from branchline.sizes import MB
from branchline.wire import control_pb2 as wire
from branchline_orchestrator.members import Member, Members
from branchline_orchestrator.planner import Link, Node
from branchline_orchestrator.shelf import Shelf


class Control:
    def __init__(self, members: Members, shelf: Shelf) -> None:
        self._members, self._shelf = members, shelf

    async def Attend(self, reports: AsyncIterator[wire.Report], context: Context) -> None:
        first = await anext(reports, None)
        if first is None:
            return
        member = self._members.join(_checked(first))
        listening = asyncio.create_task(self._listen(member, reports))
        try:
            while await member.news.wait() and member.state != "lost":
                member.news.clear()
                await context.write(member.assignment)
        finally:
            listening.cancel()
            self._members.lose(member, "its connection ended")

    async def _listen(self, member: Member, reports: AsyncIterator[wire.Report]) -> None:
        why = "it left"
        try:
            async for report in reports:
                self._members.update(member, _checked(report))
        except InvalidInput as error:
            why = str(error)
        finally:
            self._members.lose(member, why)

    async def Fetch(self, request: wire.FetchRequest, context: Context) -> None:
        path = self._shelf.blobs.path(request.sha256)
        if not re.fullmatch("[0-9a-f]{64}", request.sha256) or not path.exists():
            raise NotFound("the orchestrator lacks a file of this bundle; deploy it again")
        with path.open("rb") as file:
            while data := await asyncio.to_thread(file.read, MB // 4):
                await context.write(wire.Chunk(data=data))


def _checked(report: wire.Report) -> wire.Report:
    """One node's impossible figures must not stop the planning for all."""
    status = report.status
    try:
        for cores in (status.cores, status.cores * status.cpu_share):
            Node(name="", gflops=status.gflops, cores=cores, memory_bytes=status.memory_bytes)
        for link in status.links.values():
            if link.reachable:
                Link(source="", target="", rtt_ms=link.rtt_ms, mbit_per_s=link.mbit_per_s)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"the node's {first['loc'][0]} is wrong: {first['msg']}") from error
    return report
