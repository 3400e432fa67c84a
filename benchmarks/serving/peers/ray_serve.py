"""Ray Serve in its throughput mode, past its proxy: the first stage's replicas take HTTP.

`batch` makes the first stage gather waiting requests, and send them through the rest as one call.
"""

import signal
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import ray
from ray import serve
from ray.serve.handle import DeploymentHandle
from starlette.requests import Request
from starlette.responses import Response

from benchmarks.serving.peers.common import HOST, SETTINGS, STAGES, Piece, Rows, is_allowed

BATCH = SETTINGS.get("batch", 0)
OPTIONS: dict[str, Any] = {
    "max_ongoing_requests": 256,
    "ray_actor_options": {"num_cpus": 0},
    "logging_config": {"enable_access_log": False, "log_level": "WARNING"},
}


class Stage:
    def __init__(self, stage: int, onward: DeploymentHandle | None) -> None:
        self.piece = Piece(stage)
        self.onward = onward and onward.options(  # once: each `.options` makes a new handle
            method_name="run", request_serialization="pickle", response_serialization="pickle"
        )

    async def run(self, rows: Rows) -> Rows:
        rows = self.piece(rows)
        return await self.onward.remote(rows) if self.onward else rows


class Entry(Stage):
    @serve.batch(max_batch_size=BATCH or 1, batch_wait_timeout_s=0)
    async def run_together(self, requests: list[Rows]) -> list[Rows]:
        return list((await self.run(np.concatenate(requests)))[:, None])  # a row a request

    async def __call__(self, request: Request) -> Response:
        if not is_allowed(request.headers.get("authorization")):
            return Response(status_code=401)
        rows = np.asarray(orjson.loads(await request.body())["instances"], np.float32)
        rows = await (self.run_together if BATCH else self.run)(rows)
        answer = orjson.dumps({"predictions": rows}, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(answer, media_type="application/json")


def main() -> None:
    # Without this file Ray asks the clouds' metadata addresses, even with usage reports off.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    serve.start(http_options={"host": HOST})
    onward = None
    for stage in range(STAGES - 1, 0, -1):
        onward = serve.deployment(Stage, name=f"stage-{stage}", **OPTIONS).bind(stage, onward)
    entry = serve.deployment(Entry, num_replicas=SETTINGS.get("replicas", 1), **OPTIONS)
    serve.run(entry.bind(0, onward))
    signal.pause()


if __name__ == "__main__":
    main()
