"""Bundles with a tolerance, run by a node's rules on inputs that they have not seen."""

import itertools
import json

import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image

from branchline.bundle.manifest import TensorSpec
from branchline.encodings import decode, encode
from branchline.errors import InvalidInput
from branchline.exits import REFERENCE, margins, score_error
from branchline.runtime import Head, Segment
from branchline_cli.main import main
from branchline_trainer import split
from branchline_trainer.cutting.source import load_source
from branchline_trainer.int8.exit import int8_exit, with_check
from branchline_trainer.tolerance.heads import Pooling
from tests.trainer.graphs import Builder, Opened, floats, run_onnx

WIDE = 768


def blobs_of_rows(count, seed, width=32):
    """Four overlapping groups."""
    centres = floats(4, width, seed=7)
    return centres[np.random.default_rng(seed).integers(4, size=count)] + floats(
        count, width, seed=seed
    )


def perceptron(rows="n", sides=False, softmax=False, alpha=0.99):
    """The first layer decides, and costly ones then adjust it a little.

    Unless `alpha` is 1 there is no int8 pass, whose speed on this CPU would decide what is kept.
    """
    b = Builder()
    x = first = b.layer(b.input(shape=(rows, 32)), 32, WIDE)
    for _ in range(6):
        x = b.Add(x, b.Mul(b.Relu(b.Gemm(x, b.matrix(WIDE, WIDE), alpha=alpha)), np.float32(0.02)))
    last = b.matrix(WIDE, 4)
    scores = b.Softmax(b.MatMul(x, last)) if softmax else b.MatMul(x, last)
    return b.model(scores, b.MatMul(first, last)) if sides else b.model(scores)


def convolutional(rows="n", opset=17):
    """A residual network whose channels differ widely in range, as trained ones do."""
    b = Builder()

    def conv(x, narrow, wide, group=1, before=1, after=1):
        weights = b.random.normal(size=(wide, narrow // group, 3, 3)) / (9 * narrow / group) ** 0.5
        weights = weights * np.reshape(after, (-1, 1, 1, 1)) / np.reshape(before, (1, -1, 1, 1))
        bias = b.random.normal(0, 0.1, wide) * after
        arrays = (values.astype(np.float32) for values in (weights, bias))
        return b.Conv(x, *arrays, pads=[1] * 4, group=group)

    x = b.Relu(conv(b.input(shape=(rows, 3, 32, 32)), 3, 64))
    x = b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    for _ in range(3):
        ranges = 10 ** b.random.uniform(-1, 1, 64)
        x = b.Relu(b.Add(x, conv(b.Relu(conv(x, 64, 64, after=ranges)), 64, 64, before=ranges)))
    x = b.Clip(conv(x, 64, 64, group=64), np.float32(0), np.float32(6))
    x = b.Flatten(b.GlobalAveragePool(b.Tanh(conv(x, 64, 64, group=2))))
    return b.model(b.MatMul(x, b.matrix(64, 5)), opset=opset)


def tinted(count, seed):
    return floats(count, 3, 32, 32, seed=seed) / 2 + floats(count, 3, 1, 1, seed=seed + 1)


def changed_by_any_route(bundle, x):
    """Every choice of exits, with every lossy cut or none."""
    manifest, spec = bundle.manifest, bundle.manifest.output
    pieces = [Segment(manifest, bundle.blobs, i, i) for i in range(bundle.count)]
    exits = {
        i: b.exit
        for i, b in enumerate(manifest.branches)
        if b.exit and b.exit.threshold is not None
    }
    heads = {i: Head(exit, bundle.blobs, manifest.crossing(i + 1)) for i, exit in exits.items()}

    def scores_by_exit(lossy):
        tensors, found = {"x": x}, {}
        for i, piece in enumerate(pieces):
            tensors = piece.run(tensors)
            if i in heads:
                found[i] = heads[i].run(tensors)
            if i == lossy:
                tensors = {
                    n: decode(n, "FP32", a.shape, *encode(a, "q8")) for n, a in tensors.items()
                }
        return found | {bundle.count: tensors[spec.tensor]}

    def answers(found, enabled):
        scores, place = found[bundle.count].copy(), np.full(len(x), bundle.count)
        for i in reversed(enabled):
            sure = margins(spec, found[i]) >= exits[i].threshold
            scores[sure], place[sure] = found[i][sure], i
        return scores, place

    exact = scores_by_exit(None)
    lossy = {i: scores_by_exit(i) for i, branch in enumerate(manifest.branches) if branch.q8}
    original, changed = exact[bundle.count].argmax(1), np.zeros(len(x), bool)
    for size in range(len(exits) + 1):
        for enabled in itertools.combinations(exits, size):
            changed |= answers(exact, enabled)[0].argmax(1) != original
            for cut, found in lossy.items():
                scores, place = answers(found, enabled)
                kept = (place > cut) & (margins(spec, scores) >= manifest.branches[cut].q8.guard)
                changed |= kept & (scores.argmax(1) != original)
    return changed.mean()


def exits_of(bundle):
    return {b.exit.name: b.exit for b in bundle.manifest.branches if b.exit}


@pytest.mark.parametrize("softmax", [False, True])
def test_distilled_exits_and_lossy_cuts_keep_the_tolerance_on_every_route(tmp_path, softmax):
    model = perceptron(softmax=softmax)
    result = split(model, tmp_path / "m.bundle", samples=blobs_of_rows(2400, 1), tolerance=0.03)
    bundle = Opened(result)
    assert bundle.manifest.output.labels == ["0", "1", "2", "3"]
    assert exits_of(bundle)["side-1"].share > 0.5
    assert any(branch.q8 for branch in bundle.manifest.branches)
    assert result.gain.expected_ms < result.gain.original_ms
    x = blobs_of_rows(2000, 2)
    assert changed_by_any_route(bundle, x) <= bundle.manifest.tolerance.bound <= 0.03
    bundle.assert_gives(run_onnx(model, {"x": x[:9]}), {"x": x[:9]})


@pytest.mark.parametrize("tolerance", [None, 0.05])
def test_a_models_own_exit_is_lifted_out_where_it_forks(tmp_path, tolerance):
    model, x = perceptron(sides=True), blobs_of_rows(50, 2)
    final, side = (value.name for value in model.graph.output)
    options = {"samples": blobs_of_rows(300, 1), "tolerance": tolerance, "exits": [side]}
    bundle = Opened(split(model, tmp_path / "m.bundle", **options))
    expected, exit = run_onnx(model, {"x": x}), exits_of(bundle)[side]
    place = next(i for i, b in enumerate(bundle.manifest.branches) if b.exit == exit)
    crossing = Segment(bundle.manifest, bundle.blobs, 0, place).run({"x": x})
    scores = Head(exit, bundle.blobs, list(crossing)).run(crossing)
    np.testing.assert_allclose(scores, expected[side], atol=1e-5)
    bundle.assert_gives({final: expected[final]}, {"x": x})
    assert 0.8 < exit.agreement < 1
    assert (exit.threshold is None) == (bundle.manifest.tolerance is None) == (tolerance is None)


@pytest.mark.parametrize("tokens", [False, True])
def test_a_batch_size_that_every_layer_uses_does_not_cross_an_exit(tmp_path, tokens):
    b = Builder()
    x = given = b.input(shape=("n", 4), kind=TensorProto.INT64) if tokens else b.input()
    shape = b.Concat(b.Shape(given, end=1), np.array([32]), axis=0)
    if tokens:
        x = b.Gather(b.matrix(50, 8), given)
    x = fork = b.layer(b.Reshape(x, shape))
    for _ in range(2):
        x = b.Reshape(b.layer(x), shape)
    side = b.MatMul(b.Reshape(fork, shape), b.matrix(32, 4))
    model = b.model(final := b.MatMul(x, b.matrix(32, 4)), side)
    bundle = Opened(split(model, tmp_path / "m.bundle", exits=[side]))
    place = next(i for i, branch in enumerate(bundle.manifest.branches) if branch.exit)
    feed = {"x": np.arange(20).reshape(5, 4) if tokens else floats(5, 32)}
    crossing = Segment(bundle.manifest, bundle.blobs, 0, place).run(feed)
    rest = Segment(bundle.manifest, bundle.blobs, place + 1, bundle.count - 1)
    found = rest.run({name: values[[1, 3]] for name, values in crossing.items()})
    np.testing.assert_allclose(found[final], run_onnx(model, feed)[final][[1, 3]], atol=1e-5)


def test_a_model_for_one_row_at_a_time_gets_exits_too(tmp_path):
    model = perceptron(rows=1)
    bundle = Opened(
        split(model, tmp_path / "m.bundle", samples=blobs_of_rows(700, 1), tolerance=0.05)
    )
    assert not bundle.manifest.row_wise
    assert exits_of(bundle)


@pytest.mark.parametrize(
    ("stated", "shape", "attends", "width"),
    [
        (["n", 40], (2, 40), False, 40),
        (["n", "tokens", 48], (2, 9, 48), True, 48),
        (["n", 300, 50], (2, 300, 50), False, 900),
        (["n", 64, 7, 13], (2, 64, 7, 13), False, 1024),
        (["n", 64, None, None], (2, 64, 7, 7), False, 64),
    ],
)
def test_a_head_pools_any_layout_to_fixed_features(stated, shape, attends, width):
    spec, crossing = TensorSpec(name="t", datatype="FP32", shape=stated), {"t": floats(*shape)}
    pooling = Pooling(crossing, {"t": spec}, attends)
    (features,) = run_onnx(pooling.draft.model([spec], pooling.features), crossing).values()
    assert features.shape == (2, pooling.width) == (2, width)


def test_nothing_is_kept_that_would_slow_the_model(tmp_path):
    b = Builder()
    model = b.model(b.MatMul(b.layer(b.layer(b.layer(b.input()))), b.matrix(32, 4)))
    result = split(model, tmp_path / "m.bundle", samples=blobs_of_rows(900, 1), tolerance=0.05)
    assert result.manifest.tolerance is None
    assert all(b.graph and not b.exit and not b.q8 for b in result.manifest.branches)


def test_without_a_tolerance_hops_shrink_but_nothing_is_lossy(tmp_path):
    manifest = split(convolutional(), tmp_path / "m.bundle", image="unit").manifest
    assert not manifest.tolerance
    assert not any(branch.exit or branch.q8 for branch in manifest.branches)
    assert 0 < manifest.picture.size < manifest.input_bytes / 4
    assert all(b.zstd.size < b.output_bytes for b in manifest.branches if b.zstd)
    assert any(branch.zstd for branch in manifest.branches)


def test_the_command_takes_pictures_and_says_what_was_gained(tmp_path, capsys):
    (tmp_path / "m.onnx").write_bytes(convolutional().SerializeToString())
    (folder := tmp_path / "photos" / "any").mkdir(parents=True)
    (folder / "notes.txt").write_text("no picture")
    for i, values in enumerate(tinted(120, 1)):
        pixels = np.clip(128 + 50 * np.moveaxis(values, 0, -1), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{i}.PNG")
    command = [
        "split",
        str(tmp_path / "m.onnx"),
        "-o",
        str(tmp_path / "m.bundle"),
        "--image",
        "imagenet",
    ]
    command += ["--samples", str(folder.parent), "--tolerance", "5%"]
    main(command)
    printed = capsys.readouterr().out
    assert "Gain: " in printed
    assert "at 95% confidence" in printed
    main([*command, "--json"])
    described = json.loads(capsys.readouterr().out)
    assert described["tolerance"]["bound"] <= described["tolerance"]["allowed"] == 0.05
    assert described["picture"]["size"] in {path.stat().st_size for path in folder.iterdir()}


@pytest.mark.parametrize("form", ["npy", "npz", "csv"])
def test_repeats_are_no_evidence_in_any_form_of_file(tmp_path, form):
    rows, path = np.tile(blobs_of_rows(50, 1).astype(np.float64), (8, 1)), tmp_path / f"s.{form}"
    writers = {"npy": np.save, "npz": np.savez_compressed}
    writers.get(form, lambda path, rows: np.savetxt(path, rows, delimiter=";"))(path, rows)
    b = Builder()
    with pytest.raises(
        InvalidInput, match="at least 331 different samples, and there are 50 among 400"
    ):
        split(b.model(b.layer(b.input())), tmp_path / "m.bundle", samples=path, tolerance=0.01)


def small(ending=lambda b, x: x):
    b = Builder()
    return b.model(ending(b, b.layer(b.input())))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (small(), {"samples": None}, "needs --samples, at least 61"),
        (small(), {"samples": floats(99, 33)}, r"\[99, 33\], but input 'x' takes \[samples, 32\]"),
        (small(), {"samples": floats(0, 32)}, "no samples"),
        (small(), {"samples": np.r_[floats(99, 32), np.full((1, 32), np.nan)]}, "sample 100 holds"),
        (small(), {"samples": "."}, "add --image"),
        (small(), {"exits": ["early"]}, "no output of the model"),
        (small(lambda b, x: b.Reshape(x, np.array([-1, 4, 8]))), {}, "for classifiers"),
        (small(lambda b, x: b.Softmax(x, axis=0)), {}, "each row on its own, but its Softmax"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, model, options, message):
    with pytest.raises(InvalidInput, match=message):
        split(
            model, tmp_path / "m.bundle", **{"samples": floats(99, 32), "tolerance": 0.1} | options
        )
    assert not list(tmp_path.iterdir())


class TestInt8:
    """Made directly, since whether it pays depends on the CPU."""

    @pytest.fixture(params=["convolutional", "old operators", "perceptron", "one row"])
    def made(self, request, tmp_path):
        model, x = {
            "convolutional": lambda: (convolutional(), tinted(64, 1)),
            "old operators": lambda: (convolutional(opset=11), tinted(64, 1)),
            "perceptron": lambda: (perceptron(alpha=1.0), blobs_of_rows(64, 1)),
            "one row": lambda: (convolutional(rows=1), tinted(64, 1)),
        }[request.param]()
        labels = range(5 if x.ndim == 4 else 4)
        bundle = Opened(split(model, tmp_path / "m.bundle", labels=labels))
        feeds = ({"x": row[None]} for row in x[:48])
        exit = int8_exit(load_source(model, tmp_path), bundle.manifest, bundle.blobs, feeds)
        return bundle, with_check(exit, bundle.manifest, bundle.blobs, {"x": x[:48]}), x

    def test_it_is_close_row_wise_and_checkable(self, made):
        bundle, exit, x = made
        spec, head = bundle.manifest.output, Head(exit, bundle.blobs, ["x"])
        original = Segment(bundle.manifest, bundle.blobs, 0, bundle.count - 1)
        scores = np.concatenate([head.run({"x": row[None]}) for row in x[48:]])
        wanted = np.concatenate([original.run({"x": row[None]})[spec.tensor] for row in x[48:]])
        assert score_error(spec, scores, wanted) < 0.1 * wanted.std(1).mean()
        assert exit.weight_bytes < 0.4 * sum(b.weight_bytes for b in bundle.manifest.branches)

        with np.load(bundle.blobs.path(exit.check.arrays.sha256)) as check:
            found = np.concatenate([head.run({"x": row[None]}) for row in check["x"]])
            assert score_error(spec, found, check[REFERENCE]) == pytest.approx(
                exit.check.error, rel=0.05
            )
            assert np.isin(check["x"], x).mean() < 0.1

        if bundle.manifest.row_wise:
            batch = np.stack([x[0] * 1000, x[48], x[1]])
            batch[2].flat[0] = np.nan
            together = head.run({"x": batch})
            np.testing.assert_allclose(together[1], scores[0], atol=0.01 * wanted.std())
            assert np.isnan(margins(spec, together)).tolist() == [False, False, True]
