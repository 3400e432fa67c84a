import asyncio
import base64
import gzip
import io

import numpy as np
import orjson
import pytest
from PIL import Image

from branchline.errors import InvalidInput, NotFound
from branchline.tables import fit_recipe, read_table
from branchline_client import AsyncClient, Client
from tests import models
from tests.models import assert_close, rows
from tests.support import call, eventually

PREDICT = "/v1/models/dense/predict"


def npy(array):
    np.save(file := io.BytesIO(), array, allow_pickle=True)
    return file.getvalue()


def csv(array, header=True, separator=","):
    lines = [[f"c{i}" for i in range(array.shape[1])]] * header + [
        map(repr, r) for r in array.tolist()
    ]
    return "\n".join(separator.join(line) for line in lines).encode()


@pytest.mark.parametrize("node", ["node-1", "node-2", "node-3"])
def test_any_node_answers_as_the_uncut_model(dense, post, node):
    answer = post(PREDICT, json={"instances": rows(3).tolist()}, node=node).json()
    assert_close(answer.pop("predictions"), dense.uncut(x=rows(3))["y"])
    assert answer == {
        "model": "dense",
        "version": dense.version,
        "route": ["node-1", "node-2", "node-3"],
        "degraded": False,
    }


@pytest.mark.parametrize(
    "encode",
    [
        npy,
        lambda x: npy(np.asfortranarray(x.astype(">f8"))),
        csv,
        lambda x: csv(x, header=False),
        lambda x: csv(x, separator=";").replace(b".", b","),
        lambda x: orjson.dumps(x.tolist()),
        lambda x: b"\xef\xbb\xbf" + orjson.dumps({"instances": [{"x": r} for r in x.tolist()]}),
    ],
)
def test_every_form_of_the_same_rows(dense, post, encode):
    answer = post(PREDICT, encode(rows(5)), Content_Type="application/x-www-form-urlencoded")
    assert_close(answer.json()["predictions"], dense.uncut(x=rows(5))["y"])


def test_a_compressed_body_and_a_chunked_one(dense, post):
    body = npy(rows(5))
    for answer in (
        post(PREDICT, gzip.compress(body), Content_Encoding="gzip"),
        post(PREDICT, iter([body[:50], body[50:]])),
    ):
        assert_close(answer.json()["predictions"], dense.uncut(x=rows(5))["y"])


def test_many_rows_keep_their_order(dense, client):
    x = rows(200_000)
    assert_close(client.predict("dense", x)["predictions"], dense.uncut(x=x)["y"])


@pytest.mark.parametrize("body", [b'{"instances": []}', npy(rows(0)), csv(rows(0))])
def test_no_rows_get_no_predictions(dense, post, body):
    assert post(PREDICT, body).json()["predictions"] == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b'{"instances": [[1, 2', "not valid JSON"),
        (b'{"inputs": [[1]]}', '"instances"'),
        (b'{"instances": [[1, 2, 3]]}', "shape [1, 3], but the model takes [any, 8]"),
        (b'{"instances": [1, 2, 3, 4, 5, 6, 7, 8]}', "takes [any, 8]"),
        (b'{"instances": [[1, 2, 3, 4, 5, 6, 7, 8], [1]]}', "instance 1"),
        (b'{"instances": [[1, 2, 3, "4", 5, 6, 7, 8]]}', "'4' at [0, 3]"),
        (b'{"instances": [[1, 2, 3, null, 5, 6, 7, 8]]}', "None at [0, 3]"),
        (b'{"instances": [[1, 2, 3, 1e300, 5, 6, 7, 8]]}', "takes FP32"),
        (b'{"instances": [{"z": [1]}]}', "'x' is missing"),
        (b'{"instances": ' + b"[" * 500 + b"]" * 500 + b"}", "limit of 32"),
        (b"a,b\n1,2\n", "takes [any, 8]"),
        (b"photo.jpg", "@ missing"),
        (csv(rows(2)).rsplit(b",", 1)[0] + b",oops", "c7"),
        (npy(rows(2))[:-3], ".npy"),
        (npy(np.array([{}])), ".npy"),
        (npy(rows(1)).replace(b"(1, 8)", b"(9999999999999, 8)"), ".npy"),
        (npy(np.array([["a"] * 8])), "takes FP32"),
        (b"\xff\xd8\xff\xe0 a photo", "takes no pictures"),
    ],
)
def test_bad_bodies_name_their_cause(dense, post, body, cause):
    answer = post(PREDICT, body)
    assert answer.status == 400
    assert cause in answer.json()["error"]


def test_oversized_bodies_are_refused_however_they_come(dense, post):
    zeros = bytes(65 * 2**20)
    for answer in (
        post(PREDICT, zeros),
        post(PREDICT, iter([zeros])),
        post(PREDICT, gzip.compress(zeros, 1), Content_Encoding="gzip"),
    ):
        assert answer.status == 413
        assert "64 MB" in answer.json()["error"]
    assert post(PREDICT, npy(rows(1))).status == 200


def test_unknown_models_and_paths(dense, post, client, cluster, urls):
    answer = post("/v1/models/nothing/predict", b"[]")
    assert answer.status == 404
    assert "dense" in answer.json()["error"]
    with pytest.raises(NotFound, match="nothing"):
        client.predict("nothing", [[1]])
    assert "error" in post("/v1/nowhere", b"").json()
    schema = call("GET", f"{urls['node-1']}/openapi.json", cluster.token).json()
    assert "/v1/models/{name}/predict" in schema["paths"]


def test_concurrent_callers_get_their_own_rows_and_a_bad_one_fails_alone(serve, cluster):
    lookup = serve(
        "lookup",
        models.parse(
            """g (int64[N, T] ids) => (float[N, T, 16] y) {
                a = Gather(table, ids) b = MatMul(a, w0) c = Tanh(b) y = MatMul(c, w1)
            }""",
            table=models.weight(0, 100, 16),
            w0=models.weight(1, 16, 16),
            w1=models.weight(2, 16, 16),
        ),
    )
    rng = np.random.default_rng(0)
    requests = [
        rng.integers(100, size=(rng.integers(1, 4), rng.integers(2, 5))) for _ in range(300)
    ]
    for bad in requests[::25]:
        bad[0, 0] = 5000

    async def run():
        async with AsyncClient(cluster.url, cluster.token) as client:
            calls = (client.predict("lookup", ids.tolist()) for ids in requests)
            return await asyncio.gather(*calls, return_exceptions=True)

    for number, (ids, answer) in enumerate(zip(requests, asyncio.run(run()), strict=True)):
        if number % 25:
            assert_close(answer["predictions"], lookup.uncut(ids=ids)["y"])
        else:
            assert isinstance(answer, InvalidInput)

    with cluster.client() as client:
        ragged = client.predict("lookup", [[1, 2], [3, 4, 5], [6, 7]])["predictions"]
    assert_close(ragged[1], lookup.uncut(ids=np.array([[3, 4, 5]]))["y"][0])
    assert list(map(len, ragged)) == [2, 3, 2]


def test_what_is_not_row_wise_is_never_batched(serve, cluster):
    text = "g (float[N, 8] x) => (float[N, 8] y) { a = Softmax<axis = 0>(x) y = MatMul(a, w) }"
    mixing = serve("mixing", models.parse(text, w=models.weight(0, 8, 8)))

    async def run():
        async with AsyncClient(cluster.url, cluster.token) as client:
            return await asyncio.gather(
                *(client.predict("mixing", rows(2, seed=s)) for s in range(60))
            )

    for seed, answer in enumerate(asyncio.run(run())):
        assert_close(answer["predictions"], mixing.uncut(x=rows(2, seed=seed))["y"])


def test_a_model_fixed_to_one_row_takes_several(serve, client):
    single = serve("single", models.dense(rows=1))
    expected = [single.uncut(x=row[None])["y"][0] for row in rows(3)]
    assert_close(client.predict("single", rows(3))["predictions"], expected)
    assert_close(client.predict("single", rows(3).tolist())["predictions"], expected)


def test_several_inputs_and_outputs_as_records(serve, client):
    text = "g (float[N, 2] a, float[N] b) => (float[N, 2] c, float[N] d) { c = Neg(a) d = Abs(b) }"
    serve("pair", models.parse(text))
    answer = client.predict("pair", [{"a": [1, 2], "b": -3}, {"a": [4, 5], "b": 6}])
    assert answer["predictions"] == [{"c": [-1, -2], "d": 3}, {"c": [-4, -5], "d": 6}]


def test_named_columns_in_any_order_and_case(serve, post, client):
    table = read_table(b"size,colour\n1.5,red\n2.5,blue\n4,red\n8,green\n9,blue\n3,green\n")
    recipe, _ = fit_recipe(table)
    model = models.dense((recipe.width, 16, 16, 3))
    bundled = serve("table", model, recipe=recipe, labels=["a", "b", "c"])
    scores = bundled.uncut(x=recipe.encode_table(table).astype(np.float32))["y"][:2]
    expected = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    for body in (
        b"Colour;SIZE;note\nred;1,5;x\nblue;2,5;y\n",
        b'{"instances": [{"colour": "red", "Size": 1.5}, {"size": 2.5, "colour": "blue"}]}',
        b'{"colour": "red", "size": 1.5}\n{"colour": "blue", "size": 2.5}\n',
    ):
        found = post("/v1/models/table/predict", body).json()["predictions"]
        assert [p["label"] for p in found] == ["abc"[i] for i in scores.argmax(axis=1)]
        assert_close([p["confidence"] for p in found], expected.max(axis=1))
    with pytest.raises(InvalidInput, match="colour"):
        client.predict("table", [{"size": 1}])


@pytest.fixture(scope="module")
def photo(serve):
    serve("photo", models.pictures(), image="imagenet")
    small = np.random.default_rng(3).integers(256, size=(4, 6, 3), dtype=np.uint8)
    return Image.fromarray(small).resize((96, 64), Image.Resampling.BICUBIC)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_pictures_as_cameras_and_editors_save_them(photo, post):
    def classify(body, node="node-1"):
        (prediction,) = post("/v1/models/photo/predict", body, node=node).json()["predictions"]
        return prediction["index"], pytest.approx(prediction["confidence"], abs=0.01)

    upright, turned = classify(saved(photo)), photo.transpose(Image.Transpose.ROTATE_90)
    exif = Image.Exif()
    exif[0x0112] = 6
    assert classify(saved(turned)) != upright
    assert classify(saved(turned, "JPEG", quality=98, exif=exif)) == upright
    assert classify(saved(photo.convert("RGBA"))) == upright
    assert classify(saved(photo.convert("CMYK"), "JPEG", quality=98)) == upright
    assert classify(saved(photo, "WEBP", lossless=True)) == upright
    assert classify(saved(photo), "node-3") == upright  # forwarded still encoded
    assert classify(saved(photo, "BMP"), "node-3") == upright  # larger than its tensor
    grey = photo.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert classify(saved(grey)) == classify(saved(deep)) == classify(saved(grey.convert("RGB")))

    instances = [{"b64": base64.b64encode(saved(image)).decode()} for image in (turned, photo)]
    both = post("/v1/models/photo/predict", json={"instances": instances}).json()["predictions"]
    assert (both[1]["index"], both[1]["confidence"]) == upright


@pytest.mark.parametrize("node", ["node-1", "node-2"])
def test_broken_and_huge_pictures(photo, post, node):
    for body, status, cause in (
        (saved(photo, "JPEG")[:700], 400, "broken"),
        (b"plain words", 400, "not a picture"),
        (saved(Image.new("1", (9000, 9000))), 413, "pixels"),
        (saved(Image.new("1", (1, 60000))), 413, "times as long"),
    ):
        answer = post("/v1/models/photo/predict", body, node=node)
        assert (answer.status, cause in answer.json()["error"]) == (status, True)


def test_a_client_may_be_pointed_at_one_node(dense, cluster, urls):
    with Client(urls["node-2"], cluster.token) as client:
        assert_close(client.predict("dense", rows(2))["predictions"], dense.uncut(x=rows(2))["y"])


def test_the_placement_shows_measured_times(dense, client, post):
    post(PREDICT, npy(rows(1)))
    route = eventually(lambda: (r := client.placement("dense")["routes"][0])["rows"] and r)
    assert route["source"] == "node-1"
    assert route["measured_ms"] > sum(hop["measured_compute_ms"] for hop in route["hops"]) > 0
    assert route["alternatives"][0]["lost_because"] == "the nodes are pinned"
