"""FastAPI on uvicorn: one worker a stage, which passes raw bytes to the next."""

import functools
import multiprocessing

import aiohttp
import numpy as np
import orjson
import uvicorn
from fastapi import FastAPI, Request, Response

from benchmarks.serving.peers.common import BEARER, HOST, PORT, STAGES, Piece, is_allowed


@functools.cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(headers={"Authorization": BEARER})


def serve(stage: int) -> None:
    app = FastAPI(telemetry=dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False))
    piece = Piece(stage)
    onward = f"http://{HOST}:{PORT + stage + 1}/predict" if stage + 1 < STAGES else None

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        if not is_allowed(request.headers.get("authorization")):
            return Response(status_code=401)
        body = await request.body()
        if stage:
            rows = piece(np.frombuffer(body, np.float32).reshape(-1, piece.width))
        else:
            rows = piece(orjson.loads(body)["instances"])
        if onward:
            async with session().post(onward, data=rows.tobytes(), raise_for_status=True) as reply:
                rows = np.frombuffer(await reply.read(), np.float32).reshape(len(rows), -1)
        if stage:
            return Response(rows.tobytes())
        answer = orjson.dumps({"predictions": rows}, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(answer, media_type="application/json")

    uvicorn.run(app, host=HOST, port=PORT + stage, log_level="warning", access_log=False)


if __name__ == "__main__":
    for later in range(1, STAGES):
        multiprocessing.Process(target=serve, args=(later,)).start()
    serve(0)
