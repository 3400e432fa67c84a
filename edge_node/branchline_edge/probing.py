"""Measures the link to each peer, over the stream that batches will use."""

import asyncio
import os
import time
from collections.abc import Callable

import numpy as np

from branchline.errors import Unavailable
from branchline.sizes import KB, MB
from branchline.wire.control_pb2 import Link, Peer
from branchline.wire.relay_pb2 import Frame
from branchline_edge.peers import Peers

_ANSWER_S = 5.0
_LONG_ENOUGH_S = 0.04  # a transfer of this length gives the bandwidth; no larger one is sent
_MAX_RETRY_S = 8.0


class Prober:
    def __init__(self, name: str, peers: Peers, changed: Callable[[], None]) -> None:
        self.links: dict[str, Link] = {}
        self.done = False  # every peer met on joining has been tried
        self._name, self._peers, self._changed = name, peers, changed
        self._probed: dict[str, Peer] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._one_at_a_time = asyncio.Lock()
        peers.on_failure = self._check

    def refresh(self) -> None:
        """Forget the peers that left, and probe those that are new or have restarted."""
        known = self._peers.known
        for name in [name for name, peer in self._probed.items() if known.get(name) != peer]:
            self._tasks.pop(name).cancel()
            self.links.pop(name, None)
            del self._probed[name]
        # A newcomer measures at once. The others take turns, so as not to share its link.
        delay = 0.1 * (1 + sum(name < self._name for name in known)) if self.done else 0
        for name in sorted(known.keys() - self._probed.keys()):
            self._probed[name] = known[name]
            self._tasks[name] = asyncio.create_task(self._probe(name, delay))
        self._note()

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _check(self, name: str) -> None:
        """After a failed batch, find out whether the link is gone."""
        if name in self._tasks and self._tasks[name].done():
            self._tasks[name] = asyncio.create_task(self._probe(name, 0))

    def _note(self) -> None:
        self.done = self.done or self.links.keys() >= self._probed.keys()
        self._changed()

    async def _probe(self, name: str, delay: float) -> None:
        while True:
            await asyncio.sleep(delay)
            try:
                self.links[name] = await self._measure(name)
            except (Unavailable, TimeoutError):
                self._peers.hang_up(name, "it does not answer")
                self.links[name] = Link(reachable=False)
            self._note()
            if self.links[name].reachable:
                return
            delay = min(max(2 * delay, 0.5), _MAX_RETRY_S)

    async def _measure(self, name: str) -> Link:
        """The best of several tries counts: the others were slowed by someone else's work."""
        await self._round_trip(name, 0)
        async with self._one_at_a_time:
            rtt = min([await self._round_trip(name, 0) for _ in range(6)])
            size = 4 * KB
            while (
                sending := await self._round_trip(name, size) - rtt
            ) < _LONG_ENOUGH_S and size < MB:
                size *= 4
            sending = min(sending, await self._round_trip(name, size) - rtt)
        rate = 8e-6 * size / max(sending, 1e-5)
        return Link(reachable=True, rtt_ms=1000 * rtt, mbit_per_s=rate)

    async def _round_trip(self, name: str, size: int) -> float:
        filler = {"filler": np.frombuffer(os.urandom(size), np.uint8)}  # a VPN may compress
        start = time.perf_counter()
        async with asyncio.timeout(_ANSWER_S):
            await self._peers.request(name, Frame(), filler)
        return time.perf_counter() - start
