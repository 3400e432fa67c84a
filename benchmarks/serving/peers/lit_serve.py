"""LitServe: HTTP processes that queue requests for an inference worker. `fast_queue` was slower."""

from typing import Any

import litserve
from fastapi import HTTPException, Request

from benchmarks.serving.peers.common import HOST, PORT, SETTINGS, Piece, Rows, is_allowed


class Mlp(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.piece = Piece()

    async def authorize(self, request: Request) -> None:
        if not is_allowed(request.headers.get("authorization")):
            raise HTTPException(401)

    def decode_request(self, request: Request) -> list[float]:
        return request["instances"][0]  # LitServe has parsed it by now

    def predict(self, rows: list[list[float]]) -> Rows:
        return self.piece(rows)

    def encode_response(self, output: Rows) -> dict[str, Any]:
        return {"predictions": [output.tolist()]}


if __name__ == "__main__":
    server = litserve.LitServer(
        Mlp(max_batch_size=SETTINGS["batch"], batch_timeout=0), accelerator="cpu"
    )
    server.run(
        HOST,
        PORT,
        num_api_servers=SETTINGS["api_servers"],
        log_level="warning",
        generate_client_file=False,
        access_log=False,
    )
