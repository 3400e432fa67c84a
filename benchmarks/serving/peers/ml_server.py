"""MLServer, through the Open Inference Protocol. It has no tokens, so the model checks them."""

import json
import os
from pathlib import Path

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.errors import MLServerError
from mlserver.types import InferenceRequest, InferenceResponse

from benchmarks.serving.peers.common import HOST, PORT, SETTINGS, Piece, is_allowed


class Mlp(MLModel):
    async def load(self) -> bool:
        self.piece = Piece()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        if not is_allowed(payload.parameters.headers.get("authorization")):
            raise MLServerError("wrong token", 401)
        logits = self.piece(NumpyCodec.decode_input(payload.inputs[0]))
        return InferenceResponse(
            model_name=self.name, outputs=[NumpyCodec.encode_output("logits", logits)]
        )


if __name__ == "__main__":
    server = {
        "host": HOST,
        "http_port": PORT,
        "parallel_workers": SETTINGS["workers"],
        "debug": False,
        "gzip_enabled": False,
        "metrics_endpoint": None,
    }
    model = {"name": "mlp", "implementation": f"{__spec__.name}.Mlp"}
    Path("settings.json").write_text(json.dumps(server))
    Path("model-settings.json").write_text(json.dumps(model))
    os.execvp("mlserver", ["mlserver", "start", "."])
