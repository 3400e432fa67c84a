"""The gRPC service that other nodes send their batches to."""

import asyncio
import logging

from branchline.errors import BranchlineError, Unavailable
from branchline.service.rpc import Context
from branchline.tensors import Tensors
from branchline.wire.relay_pb2 import Frame
from branchline_edge.engine import Engine
from branchline_edge.frames import Outbox, incoming, unpack
from branchline_edge.peers import CALLEE_HEADER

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
        try:
            async for frame in incoming(context.read):
                task = asyncio.create_task(self._answer(frame, outbox))
                tasks.add(task)
                task.add_done_callback(tasks.discard)
        finally:
            for task in tasks:
                task.cancel()

    async def _answer(self, frame: Frame, outbox: Outbox) -> None:
        reply = Frame(id=frame.id)
        outputs: Tensors = {}
        try:
            if route := frame.route[:]:
                outputs, times = await self._engine.follow(frame.version, route, unpack(frame))
                reply.compute_ms.extend(times)
        except BranchlineError as error:
            reply.status, reply.error = error.status, str(error)
        except Exception:
            log.exception("a frame failed")
            reply.status, reply.error = 500, f"an internal error; see {self._engine.name}'s log"
        outbox.send(reply, outputs)
