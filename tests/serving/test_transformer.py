import asyncio
from pathlib import Path

import numpy as np

from benchmarks.models import minilm
from branchline_client import AsyncClient
from tests.models import Bundled
from tests.support import need

CACHE = Path(__file__).parents[2] / ".cache" / "models"


def test_minilm_over_two_nodes_with_mixed_lengths(cluster, client, tmp_path):
    try:
        model = minilm(CACHE)
    except OSError as error:
        need(False, f"all-MiniLM-L6-v2 could not be downloaded: {error}")
    bundled = Bundled(model, tmp_path / "minilm.bundle")
    client.deploy(bundled.path, "minilm", pin=["node-1", "node-2"])
    assert [hop["node"] for hop in client.placement("minilm")["routes"][0]["hops"]] == [
        "node-1",
        "node-2",
    ]

    rng, requests = np.random.default_rng(0), []
    for length in rng.choice([1, 5, 12, 12, 12, 40, 128], 40):
        ids = rng.integers(1000, 30000, size=(rng.integers(1, 3), length))
        mask = np.arange(length) < rng.integers(1, length + 1, size=(len(ids), 1))
        requests.append({"input_ids": ids, "attention_mask": mask * 1, "token_type_ids": ids * 0})

    async def run():
        async with AsyncClient(cluster.url, cluster.token) as concurrent:
            return await asyncio.gather(
                *(concurrent.infer("minilm", inputs) for inputs in requests)
            )

    for inputs, outputs in zip(requests, asyncio.run(run()), strict=True):
        for name, expected in bundled.uncut(**inputs).items():
            np.testing.assert_allclose(outputs[name], expected, atol=2e-5)
    client.undeploy("minilm")
