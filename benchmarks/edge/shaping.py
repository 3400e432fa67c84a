"""A delay-and-rate proxy on loopback, for kernels that have no netem."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

_BUFFER_S = 0.02  # what a link takes in beyond what it has sent


@dataclass
class Shape:
    """One link, shared by all its connections. It may be changed while in use."""

    mbit_per_s: float
    rtt_ms: float
    free_at: list[float] = field(default_factory=lambda: [0.0, 0.0])  # for each direction


class Proxies:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def open(self, target_port: int, shape_for: Callable[[int], tuple[Shape, int]]) -> int:
        """A port that leads to the target. A caller's own port picks its link and direction."""

        async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.suppress(OSError, LookupError), contextlib.closing(writer):
                shape, direction = shape_for(writer.get_extra_info("peername")[1])
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target_port)
                await asyncio.gather(
                    _carry(reader, far_writer, shape, direction),
                    _carry(far_reader, writer, shape, 1 - direction),
                )

        starting = asyncio.start_server(connect, "127.0.0.1", 0)
        server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        return server.sockets[0].getsockname()[1]


async def _carry(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, shape: Shape, direction: int
) -> None:
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        with contextlib.closing(writer):
            while True:
                due, data = await on_the_way.get()
                # Timers round up to a millisecond, so aim half of one early.
                await asyncio.sleep(due - time.monotonic() - 0.0005)
                if not data or writer.is_closing():
                    return
                writer.write(data)

    delivering, data = asyncio.create_task(deliver()), b"..."
    while data:
        try:
            data = await reader.read(2**14)
        except OSError:
            data = b""
        now = time.monotonic()
        sent = max(now, shape.free_at[direction]) + 8e-6 * len(data) / shape.mbit_per_s
        shape.free_at[direction] = sent
        on_the_way.put_nowait((sent + shape.rtt_ms / 2000, data))
        await asyncio.sleep(sent - now - _BUFFER_S)
    await delivering
