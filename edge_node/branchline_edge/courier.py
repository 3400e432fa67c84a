"""Takes a batch along its route: this node's branches, then the hop to the next node."""

import asyncio
from collections.abc import Sequence
from typing import Any

from branchline.bundle.manifest import Manifest
from branchline.cascade import Cascade
from branchline.errors import Unavailable
from branchline.tensors import Array, Tensors
from branchline.wire.relay_pb2 import Hop
from branchline_edge.peers import Peers
from branchline_edge.stages import PICTURE, Stages
from branchline_edge.terms import Terms

_MOST_LATE = 2


class Courier:
    def __init__(self, node: str, stages: Stages, peers: Peers) -> None:
        self._node, self._stages, self._peers = node, stages, peers
        self._late: dict[str, set[asyncio.Task[Any]]] = {}  # by peer

    async def follow(
        self, route: Sequence[Hop], tensors: Tensors, terms: Terms
    ) -> tuple[Tensors, list[float]]:
        """The batch's result, and the milliseconds of compute at each hop that it reached."""
        if (manifest := self._stages.manifests.get(terms.version)) is None:
            raise Unavailable(f"{self._node} does not have this version")
        cascade, times, hop = Cascade(manifest, tensors), list[float](), route[0]
        try:
            if hop.node == self._node:
                times.append(0.0)
                await self._stages.run(hop.first, hop.last, cascade, terms, times)
                route = route[1:]
            if cascade.result is None and route:
                await self._forward(manifest, route, cascade, tensors.get(PICTURE), terms, times)
            elif cascade.result is None:
                cascade.settle(cascade.tensors)
        except (Unavailable, TimeoutError):
            if not (terms.degrade and cascade.can_degrade):
                raise
            cascade.close()
        assert cascade.result is not None
        return cascade.result, times

    async def _forward(
        self,
        manifest: Manifest,
        route: Sequence[Hop],
        cascade: Cascade,
        picture: Array | None,
        terms: Terms,
        times: list[float],
    ) -> None:
        hop = route[0]
        if picture is not None and (hop.encoding == "picture" or PICTURE in cascade.tensors):
            if picture.nbytes <= manifest.input_bytes:  # whichever form is smaller
                cascade.tensors = {PICTURE: picture}
            elif PICTURE in cascade.tensors:
                await self._stages.decode(cascade, terms.version)
        lossy = (
            manifest.branches[hop.first - 1].q8 if terms.lossy and hop.encoding == "q8" else None
        )
        if lossy:
            result, later = await self._send(route, cascade, terms._replace(lossy=False), "q8")
            times += later
            cascade.settle(result, lossy.guard)
            if cascade.result is not None:
                return
            terms = terms._replace(lossy=False)
        encoding = hop.exact_encoding if hop.encoding == "q8" else hop.encoding
        result, later = await self._send(
            route, cascade, terms, "zstd" if encoding == "zstd" else "raw"
        )
        if not lossy:
            times += later
        cascade.settle(result)

    async def _send(
        self, route: Sequence[Hop], cascade: Cascade, terms: Terms, encoding: str
    ) -> tuple[Tensors, list[float]]:
        if not cascade.can_degrade:
            return await self._peers.forward(route, cascade.tensors, terms, encoding)
        terms = terms._replace(rows=cascade.open_rows)
        sending = self._peers.forward(route, cascade.tensors, terms, encoding)
        if (left := terms.seconds_left()) is None:
            return await sending
        # A frame that is given up still crosses the link. Its timing counts, and few may pile up.
        late = self._late.setdefault(route[0].node, set())
        if left <= 0 or len(late) >= _MOST_LATE:
            sending.close()
            raise TimeoutError
        task = asyncio.create_task(sending)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([task], timeout=left)
        if task.done():
            return task.result()
        late.add(task)
        task.add_done_callback(late.discard)
        raise TimeoutError
