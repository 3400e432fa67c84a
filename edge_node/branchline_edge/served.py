"""One deployed model, as seen from the node where its requests enter."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np

from branchline.bundle.manifest import Manifest
from branchline.errors import InvalidInput, TooLarge, Unavailable
from branchline.sizes import MB, format_size
from branchline.tensors import Tensors
from branchline.wire import control_pb2 as wire
from branchline.wire.relay_pb2 import Hop
from branchline_edge.batching import Batcher
from branchline_edge.signature import Signature

Follow: TypeAlias = Callable[[str, Sequence[Hop], Tensors], Awaitable[tuple[Tensors, list[float]]]]

# A batch grows until its tensors or its time, as profiled, reach one of these.
BATCH_WORK_BYTES = 4 * MB
BATCH_MS = 50


@dataclass(slots=True)
class Answer:
    """What one batch gave."""

    outputs: Tensors
    route: list[str]
    rows: int  # of the input; -1 if its tensors have no common first axis
    predictions: list[Any] | None = None  # made once for the batch, by whoever first needs them


Share: TypeAlias = tuple[Answer, slice | None]  # a request's rows in a batch; None is all of it


class Served:
    def __init__(
        self, name: str, version: str, manifest: Manifest, follow: Follow, memory_bytes: int
    ) -> None:
        self.name, self.version, self.manifest = name, version, manifest
        self.signature = Signature(manifest)
        self.problem = ""
        self.route: list[Hop] = []
        self._nodes: list[str] = []
        self._follow = follow
        self._requests = 0
        self._times: deque[list[float]] = deque(maxlen=64)

        work = max(1, *(branch.work_bytes for branch in manifest.branches))
        time_ms = sum(branch.time_ms for branch in manifest.branches) or 1e-6
        row_bytes = max(1, manifest.input_bytes)
        self._batch_bytes = row_bytes * max(
            1, int(min(BATCH_WORK_BYTES / work, BATCH_MS / time_ms))
        )
        # An input with free axes can need far more memory than the profiled one did.
        self._max_bytes = max(self._batch_bytes, row_bytes * memory_bytes // work)
        self._batcher = Batcher(self._run, self._batch_bytes)

    def update(self, entry: wire.Model) -> None:
        if entry.route[:] != self.route:
            self.route, self._nodes = entry.route[:], [hop.node for hop in entry.route]
            self._requests, self._times = 0, deque(maxlen=64)
        self.problem = entry.problem
        self._batcher.in_flight = max(1, entry.in_flight)

    def timing(self) -> wire.Timing | None:
        if not self._times:
            return None
        total_ms, *compute_ms = map(median, zip(*self._times, strict=True))
        return wire.Timing(
            requests=self._requests, total_ms=total_ms, compute_ms=compute_ms, route=self.route
        )

    async def infer(self, parts: Sequence[Tensors]) -> list[Share]:
        """Run the parts of one request. Large ones go in pieces, and so hold up no others."""
        self._requests += 1
        if len(parts) == 1:
            rows, size, kind = self.signature.check(parts[0])
            if rows > 0 and size <= self._batch_bytes:
                return [await self._batcher.submit(parts[0], rows, size, kind)]
        checked = [(part, *self.signature.check(part)) for part in parts]
        shares: list[Share] = []
        window: deque[tuple[asyncio.Future[Share], int]] = deque()
        waiting_bytes = 0
        try:
            for piece in (piece for part in checked for piece in self._pieces(*part)):
                while window and waiting_bytes > self._batch_bytes * self._batcher.in_flight:
                    shares.append(await window[0][0])
                    waiting_bytes -= window.popleft()[1]
                window.append((self._submit(*piece), piece[2]))
                waiting_bytes += piece[2]
            shares += [await future for future, _ in window]
        finally:
            for future, _ in window:
                if not future.cancel() and not future.cancelled():
                    future.exception()  # the first one is on its way up already
        return shares

    def _pieces(
        self, tensors: Tensors, rows: int, size: int, kind: Hashable
    ) -> Iterator[tuple[Tensors, int, int, Hashable]]:
        if kind is None or rows <= 1 or size <= self._batch_bytes:
            yield tensors, rows, size, kind
            return
        step = max(1, self._batch_bytes * rows // size)
        for start in range(0, rows, step):
            count = min(step, rows - start)
            piece = {name: array[start : start + step] for name, array in tensors.items()}
            yield piece, count, size * count // rows, kind

    def _submit(
        self, tensors: Tensors, rows: int, size: int, kind: Hashable
    ) -> asyncio.Future[Share]:
        if size > self._max_bytes:
            raise TooLarge(
                f"this model can take {format_size(self._max_bytes)} in one piece within this "
                f"node's memory, and the input is {format_size(size)}"
            )
        if rows or kind is None:
            return self._batcher.submit(tensors, rows, size, kind)
        empty: asyncio.Future[Share] = asyncio.get_running_loop().create_future()
        empty.set_result((Answer(self.signature.no_rows(tensors), self._nodes, 0), None))
        return empty

    async def _run(self, tensors: Tensors) -> Answer:
        route, nodes, times = self.route, self._nodes, self._times
        if not route:
            raise Unavailable("it has no route from this node yet")
        rows, _, kind = self.signature.check(tensors)
        start = perf_counter()
        outputs, compute_ms = await self._follow(self.version, route, tensors)
        times.append([1000 * (perf_counter() - start), *compute_ms])
        if kind is not None and any(array.shape[:1] != (rows,) for array in outputs.values()):
            raise InvalidInput("the model did not give one row for each row of this input")
        return Answer(outputs, nodes, rows)


def gather_outputs(shares: Sequence[Share]) -> Tensors:
    """One request's own output tensors."""
    pieces = [
        answer.outputs if rows is None else {name: a[rows] for name, a in answer.outputs.items()}
        for answer, rows in shares
    ]
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
