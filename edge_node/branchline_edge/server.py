"""Puts a node together and runs it."""

import asyncio
import logging
import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from branchline.files import write_file
from branchline.heap import share_one_heap
from branchline.home import is_loopback
from branchline.names import check_name
from branchline.runtime import measure_gflops
from branchline.service import rpc
from branchline.service.http import join_address, listen, serving_http
from branchline.service.process import claim_state, running
from branchline.sizes import KB, format_size
from branchline.wire.control_pb2 import Status
from branchline_edge import clustering
from branchline_edge.agent import ANY_HOST, Agent
from branchline_edge.engine import Engine
from branchline_edge.fast_lane import FastLane
from branchline_edge.grpc_inference import inference_service
from branchline_edge.http_api import Front
from branchline_edge.machine import inspect_machine
from branchline_edge.peers import RELAY
from branchline_edge.relay import Relay

log = logging.getLogger(__name__)

STATE_FORMAT = 1


@dataclass(frozen=True)
class Settings:
    join: str
    token: str
    name: str
    state: Path
    host: str
    port: int
    grpc_port: int
    advertise: str | None = None  # where peers dial, HOST:PORT
    url: str | None = None  # where clients post
    memory: int | None = None
    threads: int | None = None


async def serve(settings: Settings, stop: asyncio.Event) -> None:
    share_one_heap()
    name = check_name(settings.name, "node")
    claim_state(settings.state, "node", STATE_FORMAT)
    machine = inspect_machine(settings.memory, settings.threads)
    listener = listen(settings.host, settings.port)
    server, grpc_port = rpc.bind(settings.host, settings.grpc_port, machine.request_bytes + 64 * KB)

    address, url = _addresses(settings, listener.getsockname()[1], grpc_port)
    own = Status(
        name=name,
        identity=_identity(settings.state),
        boot=secrets.token_hex(8),
        address=address,
        url=url,
        gflops=measure_gflops(),
        cores=machine.cores,
        memory_bytes=machine.model_bytes,
    )
    engine = Engine(name, machine)
    agent = Agent(settings.join, settings.token, settings.state, engine, own)
    await agent.restore()

    relay = rpc.Service(RELAY, Relay(engine), lambda _, header: engine.authorise_peer(header))
    server.add_generic_rpc_handlers([relay, inference_service(engine, agent.is_ready)])
    await server.start()

    def free_bytes() -> int:
        return max(0, machine.model_bytes - engine.room.reserved_bytes)

    clustering_routes = clustering.router(settings.state, free_bytes, machine.threads)
    front = Front(engine, agent.is_ready, clustering_routes)
    try:
        # It leaves the cluster first, so that routes move away while its last requests finish.
        async with (
            running(agent.holdings.run(), engine.vitals.run(), stop=stop),
            serving_http(front.gate, listener, partial(FastLane, front.route)),
            running(agent.run(), stop=stop),
        ):
            log.info(
                "%s listens on %s, with %.3g cores and %s for models",
                *(name, join_address(*listener.getsockname()[:2])),
                *(machine.cores, format_size(machine.model_bytes)),
            )
            await stop.wait()
    finally:
        await engine.peers.close()
        await server.stop(0.2)


def _addresses(settings: Settings, port: int, grpc_port: int) -> tuple[str, str]:
    """What the node tells others: its gRPC address and its URL."""
    everywhere = settings.host in ("0.0.0.0", "::")
    host = ANY_HOST if everywhere else join_address(settings.host, 0).removesuffix(":0")
    address = settings.advertise or f"{host}:{grpc_port}"
    if everywhere and settings.advertise:
        host = settings.advertise.rpartition(":")[0]
    if is_loopback(settings.host) and not is_loopback(urlsplit(settings.join).hostname or ""):
        log.warning("only this machine can reach this node; to change that, add --host 0.0.0.0")
    return address, settings.url or f"http://{host}:{port}"


def _identity(state: Path) -> str:
    path = state / "identity"
    if not path.exists():
        write_file(path, secrets.token_hex(16).encode())
    return path.read_text()
