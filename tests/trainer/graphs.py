"""Small ONNX models for tests, and a bundle opened as a node would open it."""

import itertools

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from branchline.bundle.archive import unpack_bundle
from branchline.bundle.blobs import BlobStore
from branchline.runtime import Segment

FLOAT = onnx.TensorProto.FLOAT


class Builder:
    """`b.Relu(x)` adds a node and returns its output's name. Arrays become weights."""

    def __init__(self, seed=0, prefix="t"):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs = [], [], []
        self._names = (f"{prefix}{i}" for i in itertools.count())

    def input(self, name="x", shape=("n", 32), kind=FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), next(self._names)))
        return self.weights[-1].name

    def matrix(self, *shape, dtype=np.float32):
        return self.weight((self.random.normal(size=shape) / shape[0] ** 0.5).astype(dtype))

    def layer(self, x, narrow=32, wide=32, dtype=np.float32):
        product = self.MatMul(x, self.matrix(narrow, wide, dtype=dtype))
        return self.Relu(self.Add(product, self.matrix(wide, dtype=dtype)))

    def __getattr__(self, op):
        def add(*inputs, outputs=1, domain=None, **attributes):
            names = [next(self._names) for _ in range(outputs)]
            inputs = [name if isinstance(name, str) else self.weight(name) for name in inputs]
            self.nodes.append(helper.make_node(op, inputs, names, domain=domain, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def graph(self, *outputs):
        values = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, values, self.weights)

    def model(self, *outputs, opset=17, domains=(), functions=()):
        opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
        graph = self.graph(*outputs)
        return helper.make_model(graph, ir_version=8, opset_imports=opsets, functions=functions)


def run_onnx(model, feed):
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = ort.InferenceSession(given, providers=["CPUExecutionProvider"])
    return dict(zip((v.name for v in session.get_outputs()), session.run(None, feed), strict=True))


class Opened:
    def __init__(self, result):
        self.blobs = BlobStore(result.path.with_suffix(".blobs"))
        self.version, self.manifest = unpack_bundle(result.path, self.blobs)
        self.count = len(self.manifest.branches)

    def run(self, feed, cuts=()):
        for first, end in itertools.pairwise([0, *cuts, self.count]):
            feed = Segment(self.manifest, self.blobs, first, end - 1).run(feed)
        return feed

    def assert_gives(self, expected, feed, tolerance=1e-5):
        """Joined, branch by branch, and in two halves."""
        for cuts in {(), tuple(range(1, self.count)), (self.count // 2,) * (self.count > 1)}:
            found = self.run(feed, cuts)
            assert set(found) == set(expected)
            for name, values in expected.items():
                if values.dtype.kind == "f":
                    np.testing.assert_allclose(
                        found[name], values, tolerance, tolerance, strict=True
                    )
                else:
                    np.testing.assert_array_equal(found[name], values, strict=True)


def floats(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)
