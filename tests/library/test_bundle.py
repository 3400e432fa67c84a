import contextlib
import zipfile

import numpy as np
import onnx
import orjson
import pytest

from branchline.bundle.archive import unpack_bundle, write_bundle
from branchline.bundle.blobs import BlobStore
from branchline.errors import BranchlineError, InvalidInput, TooLarge
from branchline.runtime import Segment
from tests import models


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    return models.Bundled(models.dense(), tmp_path_factory.mktemp("bundle") / "m.bundle")


def test_any_division_into_segments_gives_the_same_answer(bundled, tmp_path):
    blobs = BlobStore(tmp_path)
    version, manifest = unpack_bundle(bundled.path, blobs)
    assert version == bundled.version
    for spans in ([(0, 3)], [(0, 0), (1, 3)], [(0, 1), (2, 2), (3, 3)]):
        tensors = {"x": models.rows(3)}
        for span in spans:
            tensors = Segment(manifest, blobs, *span).run(tensors)
        models.assert_close(tensors["y"], bundled.uncut(x=models.rows(3))["y"])


def test_damage_anywhere_is_a_clear_error_or_changes_nothing(bundled, tmp_path):
    rng, whole, blobs = (
        np.random.default_rng(0),
        bundled.path.read_bytes(),
        BlobStore(tmp_path / "b"),
    )
    for _ in range(300):
        data = bytearray(whole)
        data[-int(rng.integers(1, rng.choice([1200, len(data)])))] = rng.integers(256)
        (tmp_path / "m").write_bytes(data)
        with contextlib.suppress(BranchlineError):
            assert unpack_bundle(tmp_path / "m", blobs)[0] == bundled.version
    assert all(blobs.holds(path.name) for path in blobs.folder.iterdir())


def with_manifest(bundled, path, change):
    with zipfile.ZipFile(bundled.path) as old, zipfile.ZipFile(path, "w") as new:
        manifest = orjson.loads(old.read("manifest.json"))
        change(manifest)
        new.writestr("manifest.json", orjson.dumps(manifest))
        for name in set(old.namelist()) - {"manifest.json"}:
            new.writestr(name, old.read(name))
    return path


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        (lambda m: m.update(format=99), InvalidInput, "upgrade"),
        (lambda m: m.update(branches=[]), InvalidInput, "branches"),
        (lambda m: m["branches"][0]["graph"].update(sha256="../out"), InvalidInput, "sha256"),
        (lambda m: m["branches"][0]["graph"].update(size=1), InvalidInput, "wrong size"),
        (lambda m: m["branches"][0]["graph"].update(size=2**40), TooLarge, "16 GB"),
    ],
)
def test_wrong_manifests(bundled, tmp_path, change, error, cause):
    with pytest.raises(error, match=cause):
        unpack_bundle(with_manifest(bundled, tmp_path / "m", change), BlobStore(tmp_path / "b"))


def name_an_outside_file(graph):
    graph.initializer[0].external_data[0].value = "../elsewhere"


def hide_one_in_a_constant(graph):
    tensor = onnx.TensorProto(external_data=[{"key": "location", "value": "elsewhere"}])
    graph.node.append(onnx.helper.make_node("Constant", [], ["c"], value=tensor))


def use_a_custom_operator(graph):
    graph.node[0].domain = "example.custom"


@pytest.mark.parametrize(
    "change", [name_an_outside_file, hide_one_in_a_constant, use_a_custom_operator]
)
def test_a_graph_cannot_reach_outside_its_bundle(bundled, tmp_path, change):
    blobs = BlobStore(tmp_path / "b")
    _, manifest = unpack_bundle(bundled.path, blobs)
    branches = list(manifest.branches)
    model = onnx.ModelProto.FromString(blobs.path(branches[1].graph.sha256).read_bytes())
    change(model.graph)
    branches[1] = branches[1].model_copy(update={"graph": blobs.put(model.SerializeToString())})
    write_bundle(tmp_path / "m", manifest.model_copy(update={"branches": branches}), blobs)
    with pytest.raises(InvalidInput, match=r"outside the bundle|custom operator"):
        unpack_bundle(tmp_path / "m", blobs)
