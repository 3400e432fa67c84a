"""Puts the orchestrator together and runs it."""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from branchline import access, home
from branchline.files import write_file
from branchline.service import rpc
from branchline.service.http import join_address, listen, serving_http
from branchline.service.process import claim_state, running
from branchline.wire.control_pb2 import DESCRIPTOR
from branchline_orchestrator.api import create_gate
from branchline_orchestrator.control import Control
from branchline_orchestrator.members import Members
from branchline_orchestrator.reconciler import Reconciler
from branchline_orchestrator.shelf import Shelf
from branchline_orchestrator.store import (
    RedisStore,
    SqliteStore,
    Store,
    check_format,
    pair_with_folder,
)
from branchline_orchestrator.tokens import Tokens

log = logging.getLogger(__name__)

STATE_FORMAT = 1


@dataclass(frozen=True)
class Settings:
    state: Path
    host: str
    port: int
    grpc_port: int
    redis_url: str | None = None
    redis_password_file: Path | None = None
    node_token_file: Path | None = None


async def serve(settings: Settings, stop: asyncio.Event) -> None:
    state = settings.state
    claim_state(state, "orchestrator", STATE_FORMAT)
    listener = listen(settings.host, settings.port)
    server, grpc_port = rpc.bind(settings.host, settings.grpc_port)

    store = _open_store(settings)
    check_format(store)
    pair_with_folder(store, state)
    tokens = Tokens(store)
    tokens.adopt_file(state / home.ADMIN_TOKEN_FILE, "admin")
    tokens.adopt_file(settings.node_token_file or state / home.NODE_TOKEN_FILE, "node")
    shelf, members = Shelf(state / "bundles"), Members()
    reconciler = Reconciler(store, shelf, members, tokens)

    def admit(method: str, header: bytes | None) -> None:
        access.authorise(tokens.roles, header, access.NODES)

    control = rpc.Service(DESCRIPTOR.services_by_name["Control"], Control(members, shelf), admit)
    server.add_generic_rpc_handlers([control])
    await server.start()
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    url = f"http://{join_address(host, listener.getsockname()[1])}"
    write_file(state / home.URL_FILE, f"{url}\n".encode())
    try:
        gate = create_gate(reconciler, members, tokens, shelf, grpc_port)
        async with (
            running(reconciler.run(), reconciler.records.catch_up(reconciler.serving), stop=stop),
            serving_http(gate, listener),
        ):
            log.info(
                "the orchestrator is at %s; its token is in %s", url, state / home.ADMIN_TOKEN_FILE
            )
            await stop.wait()
    finally:
        await server.stop(None)


def _open_store(settings: Settings) -> Store:
    if not settings.redis_url:
        return SqliteStore(settings.state / "orchestrator.sqlite")
    file = settings.redis_password_file
    return RedisStore(settings.redis_url, file.read_text().strip() if file else None)
