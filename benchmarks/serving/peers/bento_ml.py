"""BentoML, with an async method, which spares it a hop to a thread. Its batching was slower."""

import os

import bentoml
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.serving.peers.common import HOST, PORT, SETTINGS, Piece, is_allowed


class TokenCheck:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] == "http" and not is_allowed(
            Headers(scope=scope).get("authorization")
        )
        await (Response(status_code=401) if refused else self.app)(scope, receive, send)


@bentoml.service(
    workers=SETTINGS["workers"],
    metrics={"enabled": False},
    monitoring={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Mlp:
    def __init__(self) -> None:
        self.piece = Piece()

    @bentoml.api
    async def predict(self, instances: list[list[float]]) -> list[list[float]]:
        return self.piece(instances).tolist()


Mlp.add_asgi_middleware(TokenCheck)

if __name__ == "__main__":
    service = f"{__spec__.name}:Mlp"
    os.execvp("bentoml", ["bentoml", "serve", service, "--host", HOST, "--port", str(PORT)])
