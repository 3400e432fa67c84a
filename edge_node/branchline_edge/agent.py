"""The node's line to the orchestrator: it reports, and takes assignments and files."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
import orjson
import urllib3

from branchline import access
from branchline.bundle.blobs import BlobStore
from branchline.errors import BranchlineError, InvalidInput, Unavailable, from_status
from branchline.service import rpc
from branchline.service.http import join_address
from branchline.service.process import wait_for
from branchline.wire import control_pb2 as wire
from branchline_edge.engine import Engine
from branchline_edge.holdings import Holdings
from branchline_edge.probing import Prober

log = logging.getLogger(__name__)

REPORT_S = 1.0
_MAX_PAUSE_S = 2.0
_CONTROL = wire.DESCRIPTOR.services_by_name["Control"]
ANY_HOST = "{host}"  # in an address or URL: this machine, as the orchestrator's network sees it


class Agent:
    def __init__(self, url: str, token: str, state: Path, engine: Engine, own: wire.Status) -> None:
        """`own` holds what never changes in this node's reports."""
        self._url, self._engine, self._own = url, engine, own
        self._authorization = access.bearer(token)
        self.holdings = Holdings(state, engine, self._fetch, own.gflops)
        self._prober = Prober(own.name, engine.peers, engine.news.set)
        self._channel: grpc.aio.Channel | None = None
        self._revision = 0
        self._restored = False
        self._complaint = ""

    def is_ready(self) -> bool:
        return self._restored or self._prober.done

    async def restore(self) -> None:
        self._restored = await self.holdings.restore()

    async def run(self) -> None:
        """Stay joined. A refusal ends a node that has nothing to serve; any other keeps trying."""
        pause = 0.05
        try:
            while True:
                try:
                    await self._attend()
                except BranchlineError as error:
                    if not isinstance(error, Unavailable) and not self._engine.joined:
                        raise
                    if str(error) != self._complaint:
                        self._complaint = str(error)
                        log.warning("%s; trying again", error)
                pause = 0.05 if self._revision else min(2 * pause, _MAX_PAUSE_S)
                self._revision = 0
                await asyncio.sleep(pause)
        finally:
            self._prober.stop()

    async def _attend(self) -> None:
        address, host = await asyncio.to_thread(self._locate)
        async with rpc.dial(address) as self._channel:
            call = self._call("Attend")
            reporting = asyncio.create_task(self._report(call, host))
            try:
                while (assignment := await call.read()) is not grpc.aio.EOF:
                    await self.holdings.apply(assignment)
                    if not self._revision:
                        log.info("%s joined %s", self._own.name, self._url)
                    self._revision, self._complaint = assignment.revision, ""
                    self._prober.refresh()
            except grpc.RpcError as error:
                raise rpc.translate(error, "the orchestrator") from error
            finally:
                self._channel = None
                reporting.cancel()
                await asyncio.gather(reporting, return_exceptions=True)

    def _locate(self) -> tuple[str, str]:
        """The orchestrator's gRPC address, and this machine's own address on the way there."""
        host = urlsplit(self._url).hostname or ""
        try:
            with urllib3.PoolManager(retries=False, timeout=3) as pool:
                headers = {"Authorization": self._authorization}
                reply = pool.request("GET", f"{self._url}/v1/join", headers=headers)
            answer = orjson.loads(reply.data)
            if reply.status != 200:
                raise from_status(reply.status, f"{self._url} refused this node: {answer['error']}")
            port = int(answer["grpc_port"])
            family, *_, target = min(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM))
            with socket.socket(family, socket.SOCK_DGRAM) as route:
                route.connect(target)  # sends nothing; it only picks the interface
                own = route.getsockname()[0]
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = error.__cause__ or type(error).__name__
            raise Unavailable(
                f"the orchestrator at {self._url} is out of reach: {cause}"
            ) from error
        except (orjson.JSONDecodeError, KeyError, TypeError) as error:
            kind = InvalidInput if reply.status < 500 else Unavailable
            raise kind(f"{self._url} does not answer as a Branchline orchestrator") from error
        return join_address(host, port), f"[{own}]" if ":" in own else own

    def _call(self, method: str, *request: object) -> Any:
        if self._channel is None:
            raise Unavailable("the orchestrator is out of reach")
        metadata = (("authorization", self._authorization),)
        return rpc.stub(self._channel, _CONTROL, method)(*request, metadata=metadata)

    async def _report(self, call: Any, host: str) -> None:
        engine = self._engine
        while True:
            engine.news.clear()
            status = wire.Status(
                links=self._prober.links,
                probed=self._prober.done,
                revision=self._revision,
                failures=self.holdings.failures,
                loaded=[piece._asdict() for piece in engine.stages.loaded()],
                fetched=[piece._asdict() for piece in sorted(self.holdings.fetched)],
                cpu_share=engine.vitals.cpu_share,
                fitness=engine.vitals.fitness,
                traffic={name: model.traffic.review() for name, model in engine.models.items()},
            )
            status.MergeFrom(self._own)
            status.address = status.address.replace(ANY_HOST, host)
            status.url = status.url.replace(ANY_HOST, host)
            timings = {name: model.timing() for name, model in engine.models.items()}
            await call.write(wire.Report(status=status, timings=timings))
            await wait_for(engine.news, REPORT_S)

    async def _fetch(self, sha256: str, blobs: BlobStore) -> None:
        call, loop = (
            self._call("Fetch", wire.FetchRequest(sha256=sha256)),
            asyncio.get_running_loop(),
        )

        async def read() -> Any:
            try:
                return await call.read()
            except grpc.RpcError as error:
                raise rpc.translate(error, "the orchestrator") from error
            except asyncio.CancelledError:  # how a call learns that its channel was closed
                raise Unavailable("the orchestrator is out of reach") from None

        def chunks() -> Iterator[bytes]:
            while (
                chunk := asyncio.run_coroutine_threadsafe(read(), loop).result()
            ) is not grpc.aio.EOF:
                yield chunk.data

        try:
            await asyncio.to_thread(blobs.receive, sha256, chunks())
        finally:
            call.cancel()
