"""`branchline split`: pictures, labels, examples, and one clear line for bad input."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from benchmarks import models
from branchline.errors import InvalidInput
from branchline_cli.main import main
from branchline_trainer.labels import read_labels
from tests.trainer.graphs import Builder, floats

NAMES = ["tabby cat", "Bär", "tench, Tinca tinca"]


def classifier(shape=("n", 3, 32, 32), end=lambda b, x: b.Flatten(x)):
    b = Builder()
    x = b.input(shape=shape)
    channels = shape[1] if shape[1] in (1, 3) else 3
    x = b.Transpose(x, perm=[0, 3, 1, 2]) if shape[3] == 3 else x
    x = b.GlobalAveragePool(b.Relu(b.Conv(x, b.matrix(8, channels, 3, 3))))
    return b.model(end(b, b.Conv(x, b.matrix(3, 8, 1, 1))))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    models.mlp(tmp_path)

    def command(*words):
        return main(["split", "-o", "m.bundle", *words]), *capsys.readouterr()

    return command


@pytest.fixture
def refusal(command, tmp_path):
    """The message of a command that must fail, and leave an earlier bundle as it was."""

    def refusal(*words):
        (tmp_path / "m.bundle").write_text("earlier")
        before = set(tmp_path.iterdir())
        code, out, err = command(*words)
        assert (code, out, err.count("\n")) == (1, "", 1)
        assert (tmp_path / "m.bundle").read_text() == "earlier"
        assert set(tmp_path.iterdir()) == before
        return err

    return refusal


def test_table_and_json(command):
    code, out, _ = command("mlp.onnx")
    assert code == 0
    assert "4 branches" in out
    assert [line.split()[0] for line in out.splitlines()[2:6]] == ["0", "1", "2", "3"]
    report = json.loads(command("mlp.onnx", "--json")[1])
    assert (len(report["branches"]), len(report["version"]), report["row_wise"]) == (4, 64, True)


def test_cutting_onnx_does_not_import_torch(tmp_path):
    script = (
        "import sys; from branchline_cli.main import main; "
        "assert main(sys.argv[1:]) == 0; assert 'torch' not in sys.modules"
    )
    words = ["split", models.mlp(tmp_path), "-o", tmp_path / "m.bundle"]
    subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        (("n", 3, 224, 224), {}, (224, 224, 256, False)),
        ((1, 299, 299, 3), {}, (299, 299, 342, True)),
        (("n", "c", "h", "w"), {}, (224, 224, 256, False)),
        (("n", 3, "h", "w"), {"image_size": 56}, (56, 56, 64, False)),
        (("n", 1, 20, 28), {"image": "unit", "mean": [0.1]}, (20, 28, None, False)),
    ],
)
def test_pictures_fit_the_input(cut, shape, options, expected):
    manifest = cut(classifier(shape), **{"image": "imagenet"} | options).manifest
    spec = manifest.input
    assert (spec.height, spec.width, spec.shorter_side, spec.channels_last) == expected
    assert spec.mean == options.get("mean", [0.485, 0.456, 0.406])
    assert manifest.input_bytes == 4 * spec.height * spec.width * len(spec.mean)
    assert manifest.output.labels == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("rows", "end", "scores"),
    [
        ("n", lambda b, x: x, "logits"),
        (1, lambda b, x: b.Squeeze(x), "logits"),
        ("n", lambda b, x: b.LogSoftmax(b.Flatten(x)), "logits"),
        ("n", lambda b, x: b.Softmax(x, axis=1), "probabilities"),
        (1, lambda b, x: b.Flatten(b.Sigmoid(x)), "probabilities"),
        ("n", lambda b, x: b.Exp(b.LogSoftmax(b.Flatten(x))), "probabilities"),
    ],
)
def test_scores(cut, rows, end, scores):
    output = cut(classifier((rows, 3, 8, 8), end), labels=NAMES).manifest.output
    assert (output.labels, output.scores) == (NAMES, scores)


def test_a_picture_out_is_no_classifier(cut):
    b = Builder()
    model = b.model(b.Conv(b.input(shape=["n", 3, 8, 8]), b.matrix(3, 3, 3, 3)))
    assert cut(model, image="unit").manifest.output.kind == "tensor"
    with pytest.raises(InvalidInput, match=r"\[rows, classes\]"):
        cut(model, labels=NAMES)


@pytest.mark.parametrize(
    "data",
    [
        "\n".join(NAMES).encode(),
        ("\r\n\r\n".join(NAMES) + " \r\n").encode("utf-8-sig"),
        "\r\n".join(NAMES).encode("utf-16"),
        "".join(f"{i} {name}\n" for i, name in enumerate(NAMES)).encode(),
        "".join(f'{i},"{name}"\n' for i, name in enumerate(NAMES, 1)).encode(),
        ", ".join(f'"{name}"' for name in NAMES).encode(),
        json.dumps(NAMES, indent=1).encode(),
        json.dumps({i: NAMES[i] for i in (2, 0, 1)}).encode(),
        json.dumps({NAMES[i]: i for i in (2, 0, 1)}).encode(),
        json.dumps({i: [f"n{i}", name] for i, name in enumerate(NAMES)}).encode(),
        json.dumps({"depth": 50, "id2label": dict(enumerate(NAMES))}).encode(),
        repr(dict(enumerate(NAMES))).encode(),
    ],
)
def test_labels_as_people_save_them(tmp_path, data):
    (tmp_path / "labels").write_bytes(data)
    assert read_labels(tmp_path / "labels") == NAMES


@pytest.mark.parametrize("names", [["1 bedroom", "2 bedrooms"], ["[PAD]", "O"], ["0", "1"]])
def test_labels_that_only_look_like_something_else(tmp_path, names):
    (tmp_path / "labels").write_text("\n".join(names))
    assert read_labels(tmp_path / "labels") == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb\nc", "3 labels, but the model scores 10"),
        ("", "at least two"),
        ("Bär\nWolf", "save the labels as UTF-8"),
        ('["a", "b"', "no usable labels"),
        ('{"0": "a", "2": "b"}', "index 1 is missing"),
        ("[" * 100_000, "no usable labels"),
    ],
    ids=range(6),
)
def test_bad_labels(refusal, tmp_path, text, cause):
    (tmp_path / "labels.txt").write_text(text, "cp1252")
    assert cause in refusal("mlp.onnx", "--labels", "labels.txt")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.onnx"], "absent.onnx: No such file"),
        (["mlp.onnx", "--image", "imagenet"], "four axes"),
        (["cnn.onnx", "--image", "photo"], "use one of imagenet"),
        (["cnn.onnx", "--image", "unit", "--std", "0"], "std"),
        (["cnn.onnx", "--image", "unit", "--mean", "1,2"], "2 values"),
        (["cnn.onnx", "--image", "unit", "--image-size", "64"], "only pictures of 32 by 32"),
        (["cnn.onnx", "--mean", "0.5"], "add --image"),
        (["mlp.onnx", "--example", "mlp.onnx"], "numpy.savez"),
        (["mlp.onnx", "-o", "mlp.onnx"], "would replace the input"),
        (["mlp.onnx", "-o", "absent/m.bundle"], "absent is missing"),
    ],
)
def test_bad_options(refusal, words, cause):
    onnx.save(classifier(), "cnn.onnx")
    assert cause in refusal(*words)


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", b"PK\x03\x04 a checkpoint", None])
def test_a_file_that_is_no_model(refusal, tmp_path, data):
    cut_short = (tmp_path / "mlp.onnx").read_bytes()[:100_000]
    (tmp_path / "bad.onnx").write_bytes(cut_short if data is None else data)
    assert "bad.onnx is not an ONNX model" in refusal("bad.onnx")


def test_damaged_models_give_a_bundle_or_one_line(command, tmp_path):
    data, random = classifier((1, 3, 8, 8)).SerializeToString(), np.random.default_rng(0)
    outcomes = set()
    for _ in range(100):
        damaged = bytearray(data)
        damaged[random.integers(-150, 150)] = random.integers(256)
        (tmp_path / "bad.onnx").write_bytes(damaged)
        code, _, err = command("bad.onnx")
        outcomes.add((code, err.count("\n")))
    assert {(1, 1)} <= outcomes <= {(0, 0), (1, 1)}


def test_models_that_cannot_be_served(refusal):
    b = Builder()
    onnx.save(b.model(b.Mine(b.input(), domain="custom"), domains=["custom"]), "custom.onnx")
    assert "Mine" in refusal("custom.onnx")
    b = Builder()
    onnx.save(b.model(b.SequenceConstruct(b.input())), "sequence.onnx")
    assert "seq(tensor(float))" in refusal("sequence.onnx")


def test_side_files_must_be_whole_and_in_the_models_folder(command, refusal, tmp_path):
    (tmp_path / "inner").mkdir()
    onnx.save(onnx.load("mlp.onnx"), "inner/m.onnx", save_as_external_data=True, location="w.data")
    side = tmp_path / "inner" / "w.data"
    whole = side.read_bytes()
    side.write_bytes(whole[:-1])
    assert "'w.data' is cut short" in refusal("inner/m.onnx")
    side.unlink()
    assert "'w.data' is missing" in refusal("inner/m.onnx")
    (tmp_path / "private").write_bytes(whole)
    side.symlink_to(tmp_path / "private")
    assert "outside its own folder" in refusal("inner/m.onnx")
    # A hub's cache links the model to the same place.
    (tmp_path / "inner" / "m.onnx").rename(tmp_path / "blob")
    (tmp_path / "inner" / "m.onnx").symlink_to(tmp_path / "blob")
    assert command("inner/m.onnx")[0] == 0


def test_an_example_serves_where_no_made_up_input_runs(command, refusal):
    b = Builder()
    x = b.Reshape(b.input(shape=["n", "width"]), b.input("shape", [2], TensorProto.INT64))
    onnx.save(b.model(b.layer(b.layer(x, 7))), "picky.onnx")
    assert "--example FILE.npz, holding x, shape" in refusal("picky.onnx")
    np.savez("wrong.npz", x=floats(2, 14), size=[4, 7])
    assert "one array for each input: x, shape" in refusal("picky.onnx", "--example", "wrong.npz")
    np.savez("unfit.npz", x=floats(2, 14), shape=[5, 7])
    assert "cannot run on the example" in refusal("picky.onnx", "--example", "unfit.npz")
    np.savez("good.npz", shape=[4, 7], x=floats(2, 14).astype(float))
    code, out, _ = command("picky.onnx", "--example", "good.npz")
    assert code == 0
    assert "one at a time" in out
