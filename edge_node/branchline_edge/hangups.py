"""Drops the work of HTTP callers who have gone.

ASGI tells of a hang-up only to someone waiting for it, and a waiting task for each request would
cost more than most requests do. So only requests that outlast a sweep get one.
"""

import asyncio

from starlette.types import Receive

_SWEEP_S = 0.05


class Hangups:
    def __init__(self) -> None:
        self._unwatched: dict[asyncio.Task[object], Receive] = {}
        self._watchers: dict[asyncio.Task[object], asyncio.Task[None]] = {}
        self._sweeping = False

    def watch(self, task: asyncio.Task[object], receive: Receive) -> None:
        """Cancel the task if its caller hangs up. The body must have been read."""
        self._unwatched[task] = receive
        if not self._sweeping:
            self._sweeping = True
            asyncio.get_running_loop().call_later(_SWEEP_S, self._sweep)

    def forget(self, task: asyncio.Task[object]) -> bool:
        """Stop watching, and return whether the caller hung up."""
        if self._unwatched.pop(task, None):
            return False
        return not self._watchers.pop(task).cancel()

    def _sweep(self) -> None:
        self._sweeping = False
        for task, receive in self._unwatched.items():
            self._watchers[task] = asyncio.create_task(_cancel_on_hangup(task, receive))
        self._unwatched.clear()


async def _cancel_on_hangup(task: asyncio.Task[object], receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    task.cancel()
