"""What every peer shares: its settings, the token check and the model."""

import gc
import hmac
import json
import os
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import ArrayLike, NDArray

SETTINGS: dict[str, Any] = json.loads(os.environ["PEER_SETTINGS"])
STAGES = len(SETTINGS["pieces"])
HOST, PORT = "127.0.0.1", SETTINGS["port"]
BEARER = f"Bearer {SETTINGS['token']}"

Rows = NDArray[np.float32]


def is_allowed(authorization: str | None) -> bool:
    return hmac.compare_digest(authorization or "", BEARER)


class Piece:
    """One stage of the model, on one thread: more only slow a model this small."""

    def __init__(self, stage: int = 0) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = ort.InferenceSession(SETTINGS["pieces"][stage], options)
        self.input = self.session.get_inputs()[0].name
        self.width = self.session.get_inputs()[0].shape[1]
        gc.freeze()  # as Branchline does, so that collections skip what start-up made

    def __call__(self, rows: ArrayLike) -> Rows:
        return self.session.run(None, {self.input: np.asarray(rows, np.float32)})[0]
