"""The gRPC service that other nodes send their batches to."""

import asyncio
import logging
import math
import time

from branchline.errors import BranchlineError, Unavailable
from branchline.service.rpc import Context
from branchline.wire.relay_pb2 import Frame
from branchline_edge.engine import Engine
from branchline_edge.frames import Outbox, incoming, pack, unpack
from branchline_edge.peers import CALLEE_HEADER
from branchline_edge.terms import Terms

log = logging.getLogger(__name__)


class Relay:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def Exchange(self, frames: object, context: Context) -> None:
        callee = dict(context.invocation_metadata() or ()).get(CALLEE_HEADER)
        if callee != self._engine.name:
            raise Unavailable(f"its address belongs to {self._engine.name}")
        outbox = Outbox()
        tasks = {asyncio.create_task(outbox.pump(context.write))}
        arrived = -math.inf
        try:
            async for frame in incoming(context.read):
                previous, arrived = arrived, time.monotonic()
                reply = Frame(id=frame.id, gap_ms=1000 * (arrived - previous))
                task = asyncio.create_task(self._answer(frame, arrived, reply, outbox))
                tasks.add(task)
                task.add_done_callback(tasks.discard)
        finally:
            for task in tasks:
                task.cancel()

    async def _answer(self, frame: Frame, arrived: float, reply: Frame, outbox: Outbox) -> None:
        size = 0
        try:
            if route := frame.route[:]:
                deadline = arrived + frame.budget_ms / 1000 if frame.HasField("budget_ms") else None
                terms = Terms(
                    frame.version, frame.rows, frame.exits, frame.lossy, frame.degrade, deadline
                )
                result, times = await self._engine.courier.follow(route, await unpack(frame), terms)
                reply.compute_ms.extend(times)
                size = await pack(reply, result)
        except BranchlineError as error:
            reply.status, reply.error = error.status, str(error)
        except Exception:
            log.exception("a frame failed")
            reply.status, reply.error = 500, f"an internal error; see {self._engine.name}'s log"
        reply.held_ms = 1000 * (time.monotonic() - arrived)
        outbox.send(reply, size)
