import pytest

from tests import models
from tests.support import call, node_urls

NODES = ["node-1", "node-2", "node-3"]


@pytest.fixture(scope="session")
def serve(client, tmp_path_factory):
    """Deploys a model over as many of the three nodes as it has branches."""

    def deploy(name, model, **options):
        bundled = models.Bundled(model, tmp_path_factory.mktemp(name) / "m.bundle", **options)
        client.deploy(bundled.path, name, pin=NODES[-len(bundled.manifest.branches) :])
        return bundled

    return deploy


@pytest.fixture(scope="session")
def dense(serve):
    return serve("dense", models.dense())


@pytest.fixture(scope="session")
def urls(cluster):
    return node_urls(cluster)


@pytest.fixture(scope="session")
def post(cluster, urls):
    def send(path, body=None, json=None, node="node-1", **headers):
        return call("POST", urls[node] + path, cluster.token, body, json, **headers)

    return send
