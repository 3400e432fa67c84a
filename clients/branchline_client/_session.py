"""Talking to a cluster, without the I/O.

A call is a generator that yields requests and is sent their responses, or is thrown `Unreachable`.
So each is written once, and both clients drive it.
"""

import random
from collections.abc import Generator, Mapping
from typing import Any, BinaryIO, NamedTuple, TypeAlias, TypeVar

import orjson

from branchline import access, home
from branchline.errors import BranchlineError, Unavailable, from_status
from branchline.names import check_name

T = TypeVar("T")
Body: TypeAlias = bytes | BinaryIO | None


class Request(NamedTuple):
    method: str
    url: str
    body: Body
    headers: Mapping[str, str]
    timeout: float | None  # seconds of silence to put up with


class Pause(NamedTuple):
    """Yielded in place of a request, to wait; the call is sent nothing back."""

    seconds: float


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        return orjson.loads(self.body)


class Unreachable(Unavailable):
    """No response came."""


Call: TypeAlias = Generator[Request | Pause, Any, T]


class Session:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float | None = 60
    ) -> None:
        """`url` is the orchestrator's, or one node's; it and `token` default as for the command."""
        self.url = home.find_url(url)
        self.timeout = timeout
        self._headers = {"Authorization": access.bearer(home.find_token(self.url, token))}
        self._is_node: bool | None = None
        self._entries: dict[str | None, list[str]] = {}  # nodes' URLs by model, best first

    def _send(
        self,
        method: str,
        path: str,
        body: Body = None,
        headers: Mapping[str, str] | None = None,
        *,
        base: str | None = None,
        patient: bool = False,
    ) -> Call[Response]:
        """One request, to `base` or else to the client's own URL. An error status is raised."""
        base = base or self.url
        headers = {**self._headers, **headers} if headers else self._headers
        timeout = None if patient else self.timeout
        response: Response = yield Request(method, base + path, body, headers, timeout)
        if response.status < 300:
            return response
        try:
            message = response.json()["error"]
        except (ValueError, KeyError, TypeError):
            message = f"{base} answered {response.status}, and not as Branchline does"
        raise from_status(response.status, message)

    def _get(self, path: str) -> Call[Any]:
        response = yield from self._send("GET", path)
        try:
            return response.json()
        except ValueError:
            raise BranchlineError(f"{self.url} does not answer as Branchline does") from None

    def _to_node(
        self,
        path: str,
        body: Body,
        headers: Mapping[str, str] | None = None,
        model: str | None = None,
    ) -> Call[tuple[str, Response]]:
        """POST to the best entry node, or the next if it is unavailable; return which answered."""
        failure = Unavailable("no node is ready; `branchline status` shows them")
        tried: list[str] = []
        for fresh in (False, True):  # the known nodes first, since the orchestrator may be down
            try:
                urls = (
                    (yield from self._find_entries(model))
                    if fresh
                    else self._entries.get(model, [])
                )
            except Unreachable:
                if not tried:
                    raise
                break
            for url in [url for url in urls if url not in tried]:
                tried.append(url)
                if body is not None and not isinstance(body, bytes):
                    body.seek(0)
                try:
                    response = yield from self._send("POST", path, body, headers, base=url)
                except Unavailable as error:
                    failure = error
                    continue
                if url != urls[0]:
                    self._entries[model] = [url, *(other for other in urls if other != url)]
                return url, response
        raise failure

    def _find_entries(self, model: str | None) -> Call[list[str]]:
        if self._is_node is None:
            self._is_node = (yield from self._get("/health")) == {"service": "node"}
        if self._is_node:
            urls = [self.url]
        elif model is None:
            nodes = (yield from self._get("/v1/nodes"))["nodes"]
            nodes.sort(key=lambda node: node["used_bytes"] - node["memory_bytes"])
            urls = [node["url"] for node in nodes if node["state"] == "ready"]
        else:
            routes = (yield from self._get(f"/v1/placements/{check_name(model, 'model')}"))[
                "routes"
            ]
            # A little chance spreads clients over the nodes that are about equally good.
            routes.sort(key=lambda route: route["predicted_ms"] * random.uniform(1, 1.1))
            urls = [route["url"] for route in routes if route["url"]]
        self._entries[model] = urls
        return urls
