"""Streams to the other nodes: one to each, opened when first needed and again after a failure."""

import asyncio
import itertools
import time
from collections.abc import Callable, Mapping, Sequence

import grpc

from branchline import access
from branchline.errors import BranchlineError, Unavailable, from_status
from branchline.service import rpc
from branchline.tensors import Tensors
from branchline.wire.control_pb2 import Peer
from branchline.wire.relay_pb2 import DESCRIPTOR, Frame, Hop
from branchline_edge.frames import Outbox, incoming, pack, unpack
from branchline_edge.terms import Terms

RELAY = DESCRIPTOR.services_by_name["Relay"]
CALLEE_HEADER = "branchline-node"  # whom the caller means: addresses get reused
_SILENCE_S = 1.0


class _Stream:
    def __init__(self, name: str, address: str, key: str, silent: Callable[[str], None]) -> None:
        self._name, self._silent = name, silent
        self.waiting_bytes = 0  # sent, and not yet answered
        self._watching = self._heard = False
        self._outbox = Outbox()
        self._pending: dict[int, asyncio.Future[Frame]] = {}
        self._ids = itertools.count()
        self._loop = asyncio.get_running_loop()
        self.closed = False
        self.task = asyncio.create_task(self._run(address, key))

    async def request(self, frame: Frame, size: int) -> Frame:
        frame.id = number = next(self._ids)
        self._outbox.send(frame, size)
        self._pending[number] = self._loop.create_future()
        self.waiting_bytes += size
        if not self._watching:
            self._watching = self._heard = True
            self._loop.call_later(_SILENCE_S, self._watch)
        try:
            return await self._pending[number]
        finally:
            del self._pending[number]
            self.waiting_bytes -= size

    def _watch(self) -> None:
        """A link that drops its packets gives no error, so silence is the only sign."""
        self._watching = bool(self._pending)
        if self._watching:
            if not self._heard:
                self._silent(self._name)
            self._heard = False
            self._loop.call_later(_SILENCE_S, self._watch)

    def close(self, why: str) -> None:
        self.closed = True
        self.task.cancel()
        for future in self._pending.values():
            if not future.done():
                future.set_exception(Unavailable(f"{self._name} is out of reach: {why}"))

    async def _run(self, address: str, key: str) -> None:
        async with rpc.dial(address) as channel:
            metadata = (("authorization", access.bearer(key)), (CALLEE_HEADER, self._name))
            call = rpc.stub(channel, RELAY, "Exchange")(metadata=metadata)
            pump, why = asyncio.create_task(self._outbox.pump(call.write)), "it closed the stream"
            try:
                async for frame in incoming(call.read):
                    self._heard = True
                    if (future := self._pending.get(frame.id)) and not future.done():
                        future.set_result(frame)
            except grpc.RpcError as error:
                why = error.details() or why
            finally:
                pump.cancel()
                self._loop.call_soon(self.close, why)


class Peers:
    def __init__(self) -> None:
        self.known: Mapping[str, Peer] = {}
        self.on_failure: Callable[[str], None] = lambda name: None
        # The peer, the bytes both ways, and the frame's `link_ms` and `gap_ms`.
        self.on_transfer: Callable[[str, int, float, float], None] = lambda *figures: None
        self._link_ms: dict[str, float] = {}  # of the latest batch
        self._key = ""
        self._streams: dict[str, _Stream] = {}

    def update(self, peers: Mapping[str, Peer], key: str) -> None:
        for name in list(self._streams):
            if peers.get(name) != self.known.get(name) or key != self._key:
                self.hang_up(name, "it left the cluster")
        self.known, self._key = dict(peers), key

    def waiting_bytes(self, name: str) -> int:
        return self._streams[name].waiting_bytes if name in self._streams else 0

    def hang_up(self, name: str, why: str) -> None:
        if stream := self._streams.pop(name, None):
            stream.close(why)

    async def close(self) -> None:
        tasks = [stream.task for stream in self._streams.values()]
        self.update({}, "")
        await asyncio.gather(*tasks, return_exceptions=True)

    async def forward(
        self, route: Sequence[Hop], tensors: Tensors, terms: Terms, encoding: str
    ) -> tuple[Tensors, list[float]]:
        """Send a batch along the rest of its route; return its result and each hop's time."""
        name = route[0].node
        version, rows, exits, lossy, degrade, _ = terms
        frame = Frame(
            version=version, route=route, rows=rows, exits=exits, lossy=lossy, degrade=degrade
        )
        size = await pack(frame, tensors, encoding)
        if (left := terms.seconds_left()) is not None:
            frame.budget_ms = 1000 * left - 1.2 * self._link_ms.get(name, 0) - 1
        try:
            reply, link_ms = await self.request(name, frame, size)
        except BranchlineError:
            self.on_failure(name)
            raise
        if reply.status:
            raise from_status(reply.status, reply.error)
        result, self._link_ms[name] = await unpack(reply), link_ms
        size += sum([array.nbytes for array in result.values()])
        self.on_transfer(name, size, link_ms, reply.gap_ms)
        return result, reply.compute_ms[:]

    async def request(self, name: str, frame: Frame, size: int) -> tuple[Frame, float]:
        """The reply, and the milliseconds that it and the request spent on the link."""
        stream = self._streams.get(name)
        if stream is None or stream.closed:
            if name not in self.known:
                raise Unavailable(f"{name} is not in the cluster")
            stream = self._streams[name] = _Stream(
                name, self.known[name].address, self._key, self.on_failure
            )
        start = time.perf_counter()
        reply = await stream.request(frame, size)
        return reply, max(1000 * (time.perf_counter() - start) - reply.held_ms, 0.001)
