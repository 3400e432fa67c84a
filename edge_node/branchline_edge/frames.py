"""Frames on a stream between two nodes: the same packing and pacing in both directions."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc

from branchline.sizes import MB
from branchline.tensors import DATATYPES, Tensors, from_raw, to_raw
from branchline.wire.relay_pb2 import Frame

PIECE_BYTES = 4 * MB  # under every node's message limit, so whatever entered passes every hop


def pack(frame: Frame, tensors: Tensors) -> int:
    """Add the tensors to the frame, and return their size."""
    size = 0
    for name, array in tensors.items():
        data = to_raw(array)
        frame.tensors.add(name=name, datatype=DATATYPES[array.dtype], shape=array.shape, data=data)
        size += len(data)
    return size


def unpack(frame: Frame) -> Tensors:
    return {t.name: from_raw(t.name, t.datatype, t.shape[:], t.data) for t in frame.tensors}


class Outbox:
    """One task writes: gRPC allows one write at a time, and a cancelled write ends the call."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Frame] = asyncio.Queue()

    def send(self, frame: Frame, tensors: Tensors) -> None:
        if pack(frame, tensors) <= PIECE_BYTES:
            self._queue.put_nowait(frame)
            return
        whole = frame.SerializeToString()
        for start in range(0, len(whole), PIECE_BYTES):
            end = start + PIECE_BYTES
            self._queue.put_nowait(Frame(piece=whole[start:end], last_piece=end >= len(whole)))

    async def pump(self, write: Callable[[Frame], Awaitable[None]]) -> None:
        try:
            while True:
                await write(await self._queue.get())
        except (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
            pass  # the stream is over, and its reader learns why


async def incoming(read: Callable[[], Awaitable[Any]]) -> AsyncIterator[Frame]:
    pieces: list[bytes] = []
    while (frame := await read()) is not grpc.aio.EOF:
        if not (piece := frame.piece):
            yield frame
            continue
        pieces.append(piece)
        if frame.last_piece:
            frame, pieces = Frame.FromString(b"".join(pieces)), []
            yield frame
