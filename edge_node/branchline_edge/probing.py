"""Keeps the measure of the link to each peer.

A link is probed over the stream that batches use, when its peer appears. From then on the batches
themselves show whether it has changed. Probes cost traffic, so an idle link gets few.
"""

import asyncio
import os
import time
from collections.abc import Callable

import numpy as np

from branchline.errors import Unavailable
from branchline.service.process import wait_for
from branchline.sizes import KB, MB
from branchline.wire.control_pb2 import Link, Peer
from branchline.wire.relay_pb2 import Frame
from branchline_edge.frames import pack
from branchline_edge.lasting import Lasting
from branchline_edge.peers import Peers

_ANSWER_S = 3.0  # for a probe, besides the time of the bytes ahead of it
_SLOWEST = Link(rtt_ms=1000, mbit_per_s=0.05)  # what is assumed of a link not yet measured
_LONG_ENOUGH_S = 0.04  # a transfer of this length gives the bandwidth; no larger one is sent
_MAX_RETRY_S = 8.0
_RECHECK_S = 10.0  # after a link got worse; doubles with each probe, up to the next
_MAX_RECHECK_S = 1800.0
_CHANGE = 1.5  # a link has changed when a frame's time does by this ratio,
_NOTICEABLE_MS = 3.0  # and by this much


def _expected_ms(link: Link, size: int) -> float:
    return link.rtt_ms + 0.008 * size / link.mbit_per_s


class _Watch:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.slowness = Lasting(1, _CHANGE)  # of frames, against what the link's figures give
        self.used_at = 0.0
        self.wake = asyncio.Event()
        self.pause_s = _MAX_RECHECK_S
        self.doubted = False  # a batch failed on it, or its answer is overdue
        self.task: asyncio.Task[None]


class Prober:
    def __init__(self, name: str, peers: Peers, changed: Callable[[], None]) -> None:
        self.links: dict[str, Link] = {}
        self.done = False  # every peer met on joining has been tried
        self._name, self._peers, self._changed = name, peers, changed
        self._watches: dict[str, _Watch] = {}
        self._one_at_a_time = asyncio.Lock()
        peers.on_failure, peers.on_transfer = self._doubt, self._observe

    def refresh(self) -> None:
        """Forget the peers that left, and probe those that are new or have restarted."""
        known = self._peers.known
        for name in [
            name for name, watch in self._watches.items() if known.get(name) != watch.peer
        ]:
            self._watches.pop(name).task.cancel()
            self.links.pop(name, None)
        # A newcomer measures at once. The others take turns, so as not to share its link.
        delay = 0.1 * (1 + sum(name < self._name for name in known)) if self.done else 0
        for name in sorted(known.keys() - self._watches.keys()):
            self._watches[name] = watch = _Watch(known[name])
            watch.task = asyncio.create_task(self._keep(name, watch, delay))
        self._note()

    def stop(self) -> None:
        for watch in self._watches.values():
            watch.task.cancel()

    def _note(self) -> None:
        self.done = self.done or self.links.keys() >= self._watches.keys()
        self._changed()

    def _doubt(self, name: str) -> None:
        if (watch := self._watches.get(name)) and name in self.links and self.links[name].reachable:
            watch.doubted = True
            watch.wake.set()

    def _observe(self, name: str, size: int, link_ms: float, gap_ms: float) -> None:
        watch, link = self._watches.get(name), self.links.get(name)
        if not watch or not link or not link.reachable:
            return
        watch.used_at = time.monotonic()
        took_ms, expected_ms = _own_time(link_ms, gap_ms, link.rtt_ms), _expected_ms(link, size)
        ratio = took_ms / expected_ms if abs(took_ms - expected_ms) > _NOTICEABLE_MS else 1
        if not watch.slowness.add(ratio):
            return
        took_ms = expected_ms * watch.slowness.value
        watch.slowness.reset(1)
        # One size of frame cannot tell delay from rate. The next probe will.
        if size >= 2 * KB and took_ms > 1.2 * link.rtt_ms:
            link.mbit_per_s = 0.008 * size / (took_ms - link.rtt_ms)
        else:
            link.rtt_ms *= took_ms / expected_ms
        watch.pause_s = _RECHECK_S
        watch.wake.set()
        self._changed()

    async def _keep(self, name: str, watch: _Watch, delay: float) -> None:
        await asyncio.sleep(delay)
        while True:
            before = self.links.get(name)
            try:
                if before and watch.doubted:  # it may only be busy, and then its figures stand
                    await self._round_trip(name, 0)
                link = before if before and watch.doubted else await self._measure(name)
            except (Unavailable, TimeoutError):
                self._peers.hang_up(name, "it does not answer")
                link = Link(reachable=False)
            watch.doubted = False
            if not before or _differ(before, link):
                self.links[name] = link
                self._note()
            if not link.reachable:
                await asyncio.sleep(delay := min(max(2 * delay, 0.5), _MAX_RETRY_S))
                continue
            delay = 0
            while not watch.doubted:
                watch.wake.clear()
                await wait_for(watch.wake, watch.pause_s)
                if not watch.wake.is_set() and time.monotonic() - watch.used_at > _RECHECK_S / 2:
                    watch.pause_s = min(2 * watch.pause_s, _MAX_RECHECK_S)
                    break

    async def _measure(self, name: str) -> Link:
        """The best of several tries counts: the others were slowed by someone else's work."""
        await self._round_trip(name, 0)
        async with self._one_at_a_time:
            rtt_ms = min([(await self._round_trip(name, 0))[0] for _ in range(6)])

            async def sending_ms(size: int) -> float:
                return _own_time(*await self._round_trip(name, size), rtt_ms) - rtt_ms

            size = 4 * KB
            while (first := await sending_ms(size)) < 1000 * _LONG_ENOUGH_S and size < MB:
                size *= 4
            best_ms = max(0.01, min(first, await sending_ms(size)))
        return Link(reachable=True, rtt_ms=rtt_ms, mbit_per_s=0.008 * size / best_ms)

    async def _round_trip(self, name: str, size: int) -> tuple[float, float]:
        frame = Frame()
        await pack(
            frame, {"filler": np.frombuffer(os.urandom(size), np.uint8)}
        )  # a VPN may compress
        link = self.links[name] if name in self.links and self.links[name].reachable else _SLOWEST
        expected_s = _expected_ms(link, size + self._peers.waiting_bytes(name)) / 1000
        async with asyncio.timeout(_ANSWER_S + 4 * expected_s):
            reply, link_ms = await self._peers.request(name, frame, size)
        return link_ms, reply.gap_ms


def _own_time(link_ms: float, gap_ms: float, rtt_ms: float) -> float:
    """A frame's time on the link, less any that it queued behind the frame before it."""
    return min(link_ms, gap_ms + rtt_ms)


def _differ(a: Link, b: Link) -> bool:
    if not (a.reachable and b.reachable):
        return a.reachable != b.reachable
    times = (sorted(_expected_ms(link, size) for link in (a, b)) for size in (0, 256 * KB))
    return any(slow > max(_CHANGE * quick, quick + _NOTICEABLE_MS) for quick, slow in times)
