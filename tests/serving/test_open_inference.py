"""The Open Inference Protocol, through an unmodified tritonclient."""

import queue

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests import models
from tests.models import assert_close, rows

SAMPLES = {
    "float16": np.array([[0.1, -65504, 6e-8]], np.float16),
    "float": np.array([[0.1, 3.4e38, 1e-45]], np.float32),
    "double": np.array([[0.1, 1e308, -0.0]]),
    "bool": np.array([[True, False, True]]),
    "int8": np.array([[-128, 0, 127]], np.int8),
    "int64": np.array([[-(2**63), 2**53 + 1, 2**63 - 1]]),
    "uint64": np.array([[0, 2**63, 2**64 - 1]], np.uint64),
    "string": np.array([["", "naïve 文字", 'a"\n\0b']], object),
}


class Triton:
    def __init__(self, module, address, token, binary=True):
        self.module, self.binary = module, binary
        self.client = module.InferenceServerClient(address)
        self.headers = {"authorization": f"Bearer {token}"}

    def inputs(self, arrays):
        form = {} if self.binary else {"binary_data": False}
        return [
            self.module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            .set_data_from_numpy(array, **form)
            for name, array in arrays.items()
        ]  # fmt: skip

    def infer(self, model, outputs, arrays, **options):
        form = {} if self.binary else {"binary_data": False}
        wanted = [self.module.InferRequestedOutput(name, **form) for name in outputs]
        result = self.client.infer(
            model, self.inputs(arrays), outputs=wanted, headers={**self.headers}, **options
        )
        return [result.as_numpy(name) for name in outputs]


@pytest.fixture(scope="module")
def tritons(cluster, client):
    node = client.nodes()[1]
    address = node["url"].removeprefix("http://")
    found = {
        "binary": Triton(tritonclient.http, address, cluster.token),
        "json": Triton(tritonclient.http, address, cluster.token, binary=False),
        "grpc": Triton(tritonclient.grpc, node["grpc"], cluster.token),
    }
    yield found
    for triton in found.values():
        triton.client.close()


@pytest.fixture(params=["binary", "json", "grpc"])
def triton(request, tritons):
    return tritons[request.param]


@pytest.fixture(scope="module")
def echo(serve):
    inputs = ", ".join(f"{kind}[N, 3] {kind}_in" for kind in SAMPLES)
    body = " ".join(f"{kind}_out = Identity({kind}_in)" for kind in SAMPLES)
    serve("echo", models.parse(f"g ({inputs}) => ({inputs.replace('_in', '_out')}) {{ {body} }}"))


@pytest.fixture(scope="module")
def divide(serve):
    text = "g (float[N, M] x, float by) => (float[N, M] y) { y = Div(x, by) }"
    serve("divide", models.parse(text))


def test_health_and_metadata(dense, triton):
    client, headers = triton.client, triton.headers
    as_json = {"as_json": True} if triton.module is tritonclient.grpc else {}
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("dense", headers=headers)
    assert not client.is_model_ready("nothing", headers=headers)
    assert client.get_server_metadata(headers=headers, **as_json)["name"] == "branchline"
    metadata = client.get_model_metadata("dense", dense.version, headers=headers, **as_json)
    assert metadata["versions"] == [dense.version]
    assert list(map(int, metadata["inputs"][0]["shape"])) == [-1, 8]
    config = client.get_model_config("dense", headers=headers, **as_json)
    assert config.get("config", config)["output"][0]["data_type"] == "TYPE_FP32"


@pytest.mark.parametrize("count", [0, 1, 7])
def test_rows(dense, triton, count):
    (found,) = triton.infer("dense", ["y"], {"x": rows(count)}, model_version="1")
    assert found.shape == (count, 4)
    assert_close(found, dense.uncut(x=rows(7))["y"][:count])


def test_every_datatype_comes_back_exactly(echo, triton, post):
    arrays = {f"{kind}_in": array for kind, array in SAMPLES.items()}
    found = triton.infer("echo", [f"{kind}_out" for kind in SAMPLES], arrays)
    for array, expected in zip(found, SAMPLES.values(), strict=True):
        assert array.dtype == expected.dtype
        values = [v.decode() if isinstance(v, bytes) else v for v in array[0].tolist()]
        assert values == expected[0].tolist()


def test_the_python_client_keeps_datatypes_too(echo, client):
    found = client.infer("echo", {f"{kind}_in": array for kind, array in SAMPLES.items()})
    for kind, expected in SAMPLES.items():
        np.testing.assert_array_equal(found[f"{kind}_out"], expected, strict=True)


def test_a_scalar_and_values_that_json_lacks(divide, tritons, post):
    arrays = {"x": np.array([[0, 1, -1]], np.float32), "by": np.array(0, np.float32)}
    for kind in ("binary", "grpc"):
        (found,) = tritons[kind].infer("divide", ["y"], arrays)
        np.testing.assert_array_equal(found, [[np.nan, np.inf, -np.inf]])
    inputs = [
        {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [[0, 1]]},
        {"name": "by", "datatype": "FP32", "shape": [], "data": [0]},
    ]
    answer = post("/v2/models/divide/infer", json={"id": "mine", "inputs": inputs}).json()
    assert (answer["id"], answer["outputs"][0]["data"]) == ("mine", [None, None])


@pytest.mark.parametrize("kind", ["binary", "grpc"])
def test_a_large_tensor_passes_every_hop_even_where_it_grows(serve, tritons, kind):
    text = """g (float[N, 8] x) => (float[N, 8] y) {
        a = Softmax<axis = 0>(x) b = MatMul(a, w0) c = Tanh(b) d = MatMul(c, w1) e = Tanh(d)
        y = MatMul(e, w2)
    }"""
    weights = {"w0": (8, 24), "w1": (24, 24), "w2": (24, 8)}
    wide = serve(
        "wide", models.parse(text, **{n: models.weight(0, *s) for n, s in weights.items()})
    )
    assert len(wide.manifest.branches) >= 3
    x = rows(170_000)
    (found,) = tritons[kind].infer("wide", ["y"], {"x": x})
    np.testing.assert_allclose(found, wide.uncut(x=x)["y"], rtol=1e-3, atol=1e-9)


def test_compressed_requests(dense, tritons):
    for kind, option in (
        ("binary", "request_compression_algorithm"),
        ("grpc", "compression_algorithm"),
    ):
        (found,) = tritons[kind].infer("dense", ["y"], {"x": rows(9)}, **{option: "gzip"})
        assert_close(found, dense.uncut(x=rows(9))["y"])


@pytest.mark.parametrize(
    ("model", "output", "arrays", "cause"),
    [
        ("nothing", "y", {"x": rows(1)}, "no model is named"),
        ("dense", "z", {"x": rows(1)}, "no output 'z'"),
        ("dense", "y", {"z": rows(1)}, "'x' is missing"),
        ("dense", "y", {"x": rows(1), "z": rows(1)}, "no input 'z'"),
        ("dense", "y", {"x": rows(1, 3)}, r"takes \[any, 8\]"),
        ("dense", "y", {"x": rows(1).astype(np.float64)}, "takes FP32, not FP64"),
    ],
)
def test_errors_reach_the_caller(dense, triton, model, output, arrays, cause):
    with pytest.raises(InferenceServerException, match=cause):
        triton.infer(model, [output], arrays)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *(
            ({"shape": s}, "shape")
            for s in ("1x8", [1.0, 8], [-1, 8], [True, 8], None, [2, 8], [10**18] * 3)
        ),
        ({"datatype": "FLOAT"}, "datatype"),
        ({"datatype": ["FP32"]}, "datatype"),
        ({"data": ["1"] * 8}, "takes FP32"),
        ({"name": 5}, "name"),
        ({"name": ""}, "name"),
        ({"parameters": {"binary_data_size": 32}}, "binary_data_size"),
        ({"parameters": {"shared_memory_region": "r"}}, "does not offer"),
    ],
)
def test_malformed_inputs_name_the_field(dense, post, change, cause):
    entry = {"name": "x", "datatype": "FP32", "shape": [1, 8], "data": [0] * 8, **change}
    answer = post("/v2/models/dense/infer", json={"inputs": [entry]})
    assert answer.status == 400
    assert cause in answer.json()["error"]


def test_a_stream_answers_in_order_and_outlives_a_bad_request(dense, tritons):
    triton, results = tritons["grpc"], queue.Queue()
    triton.client.start_stream(
        lambda result, error: results.put(error or result), headers=triton.headers
    )
    for seed in range(20):
        triton.client.async_stream_infer(
            "dense", triton.inputs({"x": rows(1, 3 if seed == 5 else 8, seed)})
        )
    found = [results.get(timeout=20) for _ in range(20)]
    triton.client.stop_stream()
    assert "takes [any, 8]" in str(found.pop(5))
    for seed, result in zip((s for s in range(20) if s != 5), found, strict=True):
        assert_close(result.as_numpy("y"), dense.uncut(x=rows(1, seed=seed))["y"])


def test_grpc_with_typed_contents(dense, tritons):
    triton = tritons["grpc"]
    request = service_pb2.ModelInferRequest(model_name="dense")
    request.inputs.add(
        name="x", datatype="FP32", shape=[2, 8], contents={"fp32_contents": rows(2).ravel()}
    )
    stub = service_pb2_grpc.GRPCInferenceServiceStub(triton.client._channel)
    reply = stub.ModelInfer(request, metadata=list(triton.headers.items()))
    assert_close(
        np.frombuffer(reply.raw_output_contents[0], np.float32), dense.uncut(x=rows(2))["y"].ravel()
    )
