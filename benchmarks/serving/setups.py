"""The peers, and the settings that served each best on two cores."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.serving.measure import INSTANCES, OPEN_INFERENCE, Dialect

COMMON_PACKAGES = (
    "httptools==0.9.0",
    "numpy==2.4.6",
    "onnxruntime==1.32.0",
    "orjson==3.13.0",
    "uvicorn==0.58.0",
)
UVLOOP = "uvloop==0.24.0"
MANY, ONE = 32, 1  # connections


@dataclass(frozen=True)
class Peer:
    name: str
    title: str
    module: str  # in peers/
    packages: tuple[str, ...]
    environment: dict[str, str] = field(default_factory=dict)
    path: str = "/predict"
    dialect: Dialect = INSTANCES


@dataclass(frozen=True)
class Setup:
    peer: Peer
    stages: int
    about: str
    settings: dict[str, Any] = field(default_factory=dict)
    connections: tuple[int, ...] = (MANY, ONE)


FASTAPI = Peer("fastapi", "FastAPI", "fast_api", ("fastapi==0.170.9", "aiohttp==3.14.5", UVLOOP))
RAY = Peer(
    "ray",
    "Ray Serve",
    "ray_serve",
    ("ray[serve]==2.61.0", UVLOOP),
    {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it probes for its own address
        "RAY_SERVE_ENABLE_HA_PROXY": "0",  # HAProxy queries DNS
        "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
        "RAY_worker_niceness": "0",  # or its workers give way to everything else
        "RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT": "{port}",  # replicas listen from here upwards
    },
)
BENTOML = Peer(
    "bentoml",
    "BentoML",
    "bento_ml",
    ("bentoml==1.4.40", UVLOOP),
    {"BENTOML_DO_NOT_TRACK": "True"},
    dialect=INSTANCES._replace(scores=lambda answer: answer[0]),
)
MLSERVER = Peer(
    "mlserver",
    "MLServer",
    "ml_server",
    ("mlserver==1.7.1", "uvloop==0.21.0"),  # its workers fail on a newer uvloop
    path="/v2/models/mlp/infer",
    dialect=OPEN_INFERENCE,
)
LITSERVE = Peer("litserve", "LitServe", "lit_serve", ("litserve==0.2.19", UVLOOP))
PEERS = (FASTAPI, RAY, BENTOML, MLSERVER, LITSERVE)

SETUPS = (
    Setup(FASTAPI, 1, "one worker"),
    Setup(RAY, 1, "one replica"),
    Setup(RAY, 1, "one replica, batched", {"batch": 32}, (MANY,)),
    Setup(RAY, 1, "two replicas, batched", {"replicas": 2, "batch": 32}, (MANY,)),
    Setup(BENTOML, 1, "two workers", {"workers": 2}),
    Setup(MLSERVER, 1, "in process", {"workers": 0}),
    Setup(LITSERVE, 1, "two HTTP processes, batched", {"api_servers": 2, "batch": 32}),
    Setup(FASTAPI, 3, "chained with raw bytes"),
    Setup(RAY, 3, "a call a request"),
    Setup(RAY, 3, "a call a batch", {"batch": 32}, (MANY,)),
)
