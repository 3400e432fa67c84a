"""The node's HTTP API. The calls that run a model go around FastAPI's routing, for speed."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, FastAPI
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from branchline.errors import Unavailable
from branchline.service.http import Gate, Headers, create_api, read_body
from branchline_edge import http_inference, open_inference
from branchline_edge.engine import Engine
from branchline_edge.hangups import Hangups

_OPEN = {"/health", "/v2/health/live", "/v2/health/ready"}
_INFERENCE = re.compile(
    r"/v(?:1/models/([^/]+)/predict|2/models/([^/]+)(?:/versions/([^/]+))?/infer)"
)


def create_gate(engine: Engine, is_ready: Callable[[], bool], *routers: APIRouter) -> Gate:
    api = create_api("Branchline node")
    _add_routes(api, engine, is_ready)
    for router in routers:
        api.include_router(router)
    hangups, limit = Hangups(), engine.machine.request_bytes

    async def handle(scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        if (path := scope["path"]) not in _OPEN:
            engine.authorise(headers.get(b"authorization"))
        if scope["method"] != "POST" or not (match := _INFERENCE.fullmatch(path)):
            await api(scope, receive, send)
            return
        call = http_inference.predict if match[1] else http_inference.infer
        declared = min(int(headers.get(b"content-length", 0)), limit)
        admitted = engine.admit(declared)
        try:
            body = await read_body(headers, receive, limit)
            if len(body) > declared:
                admitted += engine.admit(len(body) - declared)
            task: Any = asyncio.current_task()
            hangups.watch(task, receive)
            try:
                name, version = match[1] or match[2], match[3] or ""
                reply = await call(engine, name, version, scope["query_string"], headers, body)
            finally:
                if hangups.forget(task):
                    raise ClientDisconnect
        finally:
            engine.release(admitted)
        await reply.send(send)

    return Gate(api, handle)


def _add_routes(api: FastAPI, engine: Engine, is_ready: Callable[[], bool]) -> None:
    @api.get("/health")
    async def health() -> dict[str, str]:
        return {"service": "node"}

    @api.get("/v2/health/live")
    async def live() -> dict[str, bool]:
        return {"live": True}

    @api.get("/v2/health/ready")
    async def ready() -> dict[str, bool]:
        if not is_ready():
            raise Unavailable(f"{engine.name} has not joined its cluster yet")
        return {"ready": True}

    @api.get("/v2")
    async def server_metadata() -> dict[str, Any]:
        return open_inference.server_metadata()

    @api.get("/v1/models")
    async def models() -> dict[str, Any]:
        found = sorted(engine.models.items())
        return {"models": [{"name": name, "version": model.version} for name, model in found]}

    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):

        @api.get(model)
        async def metadata(name: str, version: str = "") -> dict[str, Any]:
            return open_inference.model_metadata(engine.model(name, version))

        @api.get(f"{model}/config")
        async def config(name: str, version: str = "") -> dict[str, Any]:
            return open_inference.model_config(engine.model(name, version))

        @api.get(f"{model}/ready")
        async def model_ready(name: str, version: str = "") -> dict[str, Any]:
            if not open_inference.is_ready(served := engine.model(name, version)):
                raise Unavailable(served.problem or f"{name!r} has no route from this node yet")
            return {"name": name, "ready": True}

    generate = api.openapi

    def openapi() -> dict[str, Any]:
        schema = generate()
        schema["paths"] |= _INFERENCE_PATHS
        return schema

    api.openapi = openapi  # type: ignore[method-assign]


def _described(summary: str, *media_types: str) -> dict[str, Any]:
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    return {
        "post": {
            "summary": summary,
            "parameters": [name],
            "requestBody": {"required": True, "content": {kind: {} for kind in media_types}},
            "responses": {
                "200": {"description": "The answer"},
                "default": {"description": "An error"},
            },
        }
    }


_INFERENCE_PATHS = {
    "/v1/models/{name}/predict": _described(
        "Predictions for rows, tensors or a picture",
        *("application/json", "text/csv", "image/*", "application/x-npy"),
    ),
    "/v2/models/{name}/infer": _described(
        "The model's own tensors, by the Open Inference Protocol",
        *("application/json", "application/octet-stream"),
    ),
}
