"""Whatever the graph's form, the branches give the original's answers."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from benchmarks import models
from branchline.bundle.graphs import read_graph
from branchline_trainer import split
from tests.trainer.graphs import FLOAT, Builder, Opened, floats, run_onnx

X = {"x": floats(7, 32)}


def graphs_of(bundle):
    return [read_graph(b.graph, b.weights, bundle.blobs).graph for b in bundle.manifest.branches]


def test_the_mlp_is_cut_after_each_activation_into_valid_profiled_branches(cut, tmp_path):
    bundle = cut(models.mlp(tmp_path), {"x": floats(9, 64)}, {"x": floats(0, 64)})
    manifest = bundle.manifest
    assert [b.outputs for b in manifest.branches] == [
        ["hidden1"], ["hidden2"], ["hidden3"], ["logits"]
    ]  # fmt: skip
    assert manifest.row_wise
    assert manifest.input_bytes == 256
    assert [b.output_bytes for b in manifest.branches] == [1024, 1024, 1024, 40]
    assert manifest.branches[1].weight_bytes == pytest.approx(4 * 257 * 256, rel=0.01)
    assert manifest.branches[1].work_bytes == 2048
    for branch, graph in zip(manifest.branches, graphs_of(bundle), strict=True):
        assert branch.time_ms > 0
        assert branch.graph.size < 2048
        onnx.checker.check_model(bundle.blobs.path(branch.graph.sha256))
        offsets = [e.value for t in graph.initializer for e in t.external_data if e.key == "offset"]
        assert offsets
        assert all(int(offset) % 64 == 0 for offset in offsets)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.blobs", "m.bundle", "mlp.onnx"]


def test_residual_blocks_are_cut_at_their_ends(cut):
    b = Builder()
    ends = [b.layer(b.input())]
    for _ in range(10):
        ends.append(b.Relu(b.Add(b.layer(b.layer(ends[-1])), ends[-1])))
    bundle = cut(b.model(ends[-1]), X, tolerance=1e-3)
    assert [branch.outputs for branch in bundle.manifest.branches] == [[end] for end in ends]


def test_a_skip_over_the_whole_model_crosses_every_cut(cut):
    b = Builder()
    x = skip = b.layer(b.input())
    for _ in range(8):
        x = b.layer(x)
    bundle = cut(b.model(b.Add(x, skip)), X)
    assert bundle.count >= 4
    assert all(skip in branch.outputs for branch in bundle.manifest.branches[:-1])
    assert [v.name for v in graphs_of(bundle)[2].input] != bundle.manifest.crossing(2)


def test_a_deep_model_gets_32_even_branches(cut):
    b = Builder()
    x = b.input()
    for _ in range(128):
        x = b.layer(x)
    sizes = [branch.weight_bytes for branch in cut(b.model(x), X).manifest.branches]
    assert len(sizes) == 32
    assert max(sizes) < 2 * np.mean(sizes)


def test_odd_inputs_and_outputs(cut):
    b = Builder()
    x, late = b.input(), b.input("late")
    b.input("unused", [3], TensorProto.INT64)
    early = b.layer(x)
    b.layer(early)  # leads nowhere
    last = b.layer(b.Add(b.layer(early), late))
    model = b.model(last, early, "x", b.Neg(b.matrix(4)), b.matrix(400))
    model.graph.output[2].CopyFrom(model.graph.input[0])
    first = b.weights[0]
    model.graph.input.append(helper.make_tensor_value_info(first.name, FLOAT, first.dims))
    bundle = cut(model, X | {"late": floats(7, 32, seed=2), "unused": np.arange(3)})
    assert bundle.count == 3
    assert [spec.name for spec in bundle.manifest.inputs] == ["x", "late", "unused"]


@pytest.mark.parametrize("body", [lambda b, x: x, lambda b, x: b.Relu(x), Builder.layer])
def test_a_model_with_no_good_cut_is_one_branch(cut, body):
    b = Builder()
    assert cut(b.model(body(b, b.input())), X).count == 1


def test_tied_and_derived_weights_stand_in_each_branch_and_are_stored_once(cut):
    b = Builder()
    tied = b.Transpose(b.matrix(32, 32))
    x = b.Relu(b.MatMul(b.input(), tied))
    bundle = cut(b.model(b.MatMul(b.layer(x), tied)), X)
    first, _, last = bundle.manifest.branches
    assert first.weights == last.weights != []
    assert not any(tied in branch.outputs for branch in bundle.manifest.branches)


def test_weights_in_constant_nodes_and_in_lists_of_numbers_go_to_side_files(cut):
    b = Builder()
    listed = helper.make_tensor("listed", FLOAT, [32, 32], floats(1024).tolist())
    b.weights.append(listed)
    x = b.MatMul(b.Tanh(b.MatMul(b.input(), b.Constant(value=listed))), "listed")
    branches = cut(b.model(x), X).manifest.branches
    assert [blob.size for branch in branches for blob in branch.weights] == [4096, 4096]


@pytest.mark.parametrize(
    ("declared", "sent"),
    [([1, 32], (1, 32)), ([4, 32], (4, 32)), ([32], (32,)), (["n", "length", 32], (3, 11, 32)),
     ([None, None, 32], (2, 5, 32)), ([-1, 32], (6, 32)), (["n", "width"], (3, 32)),
     (None, (2, 3, 32))],
)  # fmt: skip
def test_shapes(cut, declared, sent):
    b = Builder()
    model = b.model(b.layer(b.layer(b.input(shape=declared))))
    assert cut(model, {"x": floats(*sent)}).count == 2


def test_outdated_shapes_in_the_file_do_not_bind_the_branches(cut):
    b = Builder()
    middle = b.layer(b.input())
    model = b.model(b.layer(middle))
    model.graph.value_info.append(helper.make_tensor_value_info(middle, FLOAT, [1, 32]))
    name = model.graph.output[0].name
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(name, FLOAT, [1, 32]))
    bundle = cut(model, X)
    assert bundle.count == 2
    assert bundle.manifest.outputs[0].shape == ["n", 32]


def test_scalars_and_every_kind_of_value_cross_a_cut(cut):
    b = Builder()
    x = b.layer(b.input(kind=TensorProto.FLOAT16), dtype=np.float16)
    x = b.layer(x, dtype=np.float16)
    gain, keep = (
        b.input("gain", [], TensorProto.FLOAT16),
        b.input("keep", ["n", 1], TensorProto.BOOL),
    )
    ids, text = b.input("ids", ["n"], TensorProto.INT64), b.input("text", ["n"], TensorProto.STRING)
    model = b.model(b.Where(keep, x, b.Mul(x, gain)), b.Neg(ids), b.Identity(text), b.Neg(gain))
    feed = {
        "x": floats(2, 32).astype(np.float16),
        "gain": np.array(2, np.float16),
        "keep": np.array([[True], [False]]),
        "ids": np.array([2**60, -1]),
        "text": np.array(["水", ""], object),
    }
    bundle = cut(model, feed, tolerance=1e-2)
    assert bundle.count == 2
    assert [s.datatype for s in bundle.manifest.outputs] == ["FP16", "INT64", "BYTES", "FP16"]
    assert bundle.manifest.outputs[-1].shape == []


def test_a_sequence_never_crosses(cut):
    b = Builder()
    x = b.layer(b.input())
    kept = b.SequenceConstruct(x, x)
    x = b.Add(b.layer(b.layer(x)), b.SequenceAt(kept, np.int64(0)))
    bundle = cut(b.model(b.layer(x)), X)
    assert bundle.count > 1
    assert not any(kept in branch.outputs for branch in bundle.manifest.branches)


def test_bodies_read_outer_tensors_and_weights_across_cuts(cut):
    b = Builder()
    early = b.layer(b.input())
    outer_weight = b.matrix(32, 32)
    x = b.layer(b.layer(early))
    yes, no, loop, scan = (Builder(prefix=prefix) for prefix in ("y", "n", "l", "s"))
    x = b.If(
        b.Greater(b.ReduceSum("x", keepdims=0), np.float32(0)),
        then_branch=yes.graph(yes.layer(yes.Add(x, early))),
        else_branch=no.graph(no.MatMul(x, outer_weight)),
    )
    loop.input("turn", [], TensorProto.INT64)
    going = loop.Identity(loop.input("going", [], TensorProto.BOOL))
    state = loop.Add(loop.layer(loop.input("state", ["n", 32])), early)
    x = b.Loop(np.int64(3), np.bool_(True), x, body=loop.graph(going, state))
    row = scan.MatMul(scan.input("row", [32]), outer_weight)
    x = b.Scan(x, body=scan.graph(row), num_scan_inputs=1)
    bundle = cut(b.model(b.layer(x)), {"x": abs(X["x"])}, {"x": -abs(X["x"])})
    assert bundle.count >= 4
    assert not bundle.manifest.row_wise


def test_local_functions_are_inlined_and_cut(cut):
    inner = Builder(prefix="f")
    result = inner.Relu(inner.MatMul(inner.Relu(inner.MatMul("a", "w")), "w"))
    opsets = [helper.make_opsetid("", 17)]
    twice = helper.make_function("local", "Twice", ["a", "w"], [result], inner.nodes, opsets)
    b = Builder()
    x = b.Twice(b.input(), b.matrix(32, 32), domain="local")
    x = b.Twice(x, b.matrix(32, 32), domain="local")
    assert cut(b.model(x, domains=["local"], functions=[twice]), X).count == 4


@pytest.mark.parametrize("opset", [6, 7, 9])
def test_old_files(cut, opset):
    b = Builder()
    x = b.Relu(
        b.MatMul(b.Relu(b.MatMul(b.input(shape=[7, 32]), b.matrix(32, 32))), b.matrix(32, 4))
    )
    expected = run_onnx(b.model(x), X)
    b.inputs += [helper.make_tensor_value_info(t.name, FLOAT, t.dims) for t in b.weights]
    model = b.model(x, opset=opset)
    model.ir_version = 3
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(x, FLOAT, [7, 4]))
    bundle = cut(model)
    bundle.assert_gives(expected, X)
    assert bundle.count == 2


def test_a_scikit_learn_export_serves_the_scores_before_its_zipmap(cut):
    b = Builder()
    ml = {"domain": "ai.onnx.ml"}
    classes = {"classlabels_strings": ["a", "b", "c"]}
    label, scores = b.LinearClassifier(
        b.input(), outputs=2, coefficients=floats(96).tolist(), intercepts=[0.0] * 3,
        post_transform="SOFTMAX", **classes, **ml,
    )  # fmt: skip
    zipped = b.ZipMap(scores, **classes, **ml)
    expected = run_onnx(b.model(label, scores, domains=["ai.onnx.ml"]), X)
    bundle = cut(b.model(label, zipped, domains=["ai.onnx.ml"]), labels=["a", "b", "c"])
    bundle.assert_gives(expected, X)
    assert bundle.manifest.row_wise
    assert (bundle.manifest.output.tensor, bundle.manifest.output.scores) == (
        scores,
        "probabilities",
    )


@pytest.mark.parametrize("one_file", [True, False])
def test_side_files(cut, tmp_path, one_file):
    b = Builder()
    model = b.model(b.layer(b.Reshape(b.layer(b.input()), np.array([-1, 32]))))
    path = tmp_path / "model.onnx"
    onnx.save(
        onnx.ModelProto.FromString(model.SerializeToString()), path, save_as_external_data=True,
        all_tensors_to_one_file=one_file, size_threshold=0,
    )  # fmt: skip
    cut(path).assert_gives(run_onnx(model, X), X)


def test_random_draws_are_made_once_and_cross(cut):
    b = Builder()
    noise = b.RandomNormal(shape=[32])
    x = b.Add(b.layer(b.layer(b.Add(b.input(), noise))), noise)
    bundle = cut(b.model(x))
    assert noise in bundle.manifest.branches[0].outputs


def test_the_callers_model_is_left_as_it_was(cut):
    b = Builder()
    model = b.model(b.layer(b.layer(b.input())))
    before = model.SerializeToString()
    cut(model)
    assert model.SerializeToString() == before


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_in_any_order(tmp_path, seed):
    b = Builder(seed)
    tensors = [b.input(), b.input("other")]

    def pick():
        return tensors[-min(b.random.geometric(0.5), len(tensors))]

    for _ in range(b.random.integers(3, 30)):
        steps = [
            lambda: b.layer(pick()),
            lambda: b.Tanh(b.Add(pick(), pick())),
            lambda: b.Reshape(b.Flatten(pick(), axis=0), b.Shape(pick())),
            lambda: b.Concat(*b.Split(b.layer(pick()), outputs=2, axis=1)[::-1], axis=1),
        ]
        tensors.append(steps[b.random.integers(len(steps))]())
    outputs = dict.fromkeys([tensors[-1], str(b.random.choice(tensors[2:]))])
    if seed % 2:
        b.nodes = [b.nodes[i] for i in b.random.permutation(len(b.nodes))]
    model = b.model(*outputs)
    feed = X | {"other": floats(7, 32, seed=2)}
    result = split(model, tmp_path / "m.bundle")
    assert result.notes == []
    Opened(result).assert_gives(run_onnx(model, feed), feed)


def test_a_rank_that_inference_loses_is_declared_unless_it_can_vary(cut):
    b = Builder()
    x = b.input(shape=["n", "length", 32])
    sizes = b.Slice(b.Shape(x), np.array([0]), b.Abs(np.array([3])))
    bundle = cut(b.model(b.layer(b.layer(b.Reshape(x, sizes)))), {"x": floats(2, 3, 32)})
    assert len(graphs_of(bundle)[1].input[0].type.tensor_type.shape.dim) == 3
    b = Builder()
    model = b.model(b.layer(b.layer(b.Squeeze(b.input(shape=[2, "length", 32])))))
    assert cut(model, {"x": floats(2, 1, 32)}, {"x": floats(2, 9, 32)}).count == 2


def test_cuts_that_would_change_the_answer_are_given_up(tmp_path):
    b = Builder()
    x = b.input(kind=TensorProto.FLOAT16)
    for _ in range(4):  # magnifies the rounding to 16 bits that a cut adds
        x = b.Sin(b.Mul(b.MatMul(x, b.matrix(32, 32, dtype=np.float16)), np.float16(100)))
    model, feed = b.model(x), {"x": floats(7, 32).astype(np.float16)}
    result = split(model, tmp_path / "m.bundle")
    assert "too many" in result.notes[-1]
    Opened(result).assert_gives(run_onnx(model, feed), feed, 1e-2)
