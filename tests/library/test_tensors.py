import contextlib

import numpy as np
import pytest

from branchline.errors import InvalidInput
from branchline.sizes import format_size, parse_size
from branchline.tensors import DTYPES, cast, from_lists, from_raw, to_raw


def random_tensor(rng, dtype):
    shape = rng.integers(1, 4, size=rng.integers(0, 4)).tolist()
    if dtype.kind == "O":
        return rng.choice(np.array(["", "a", "é文\0"], object), shape or [1])
    if dtype.kind == "f":
        return np.asarray(rng.normal(size=shape) * 100).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))


@pytest.mark.parametrize("datatype", DTYPES)
def test_round_trips(datatype):
    rng = np.random.default_rng(0)
    for _ in range(50):
        array = random_tensor(rng, DTYPES[datatype]).T
        raw = from_raw("t", datatype, array.shape, to_raw(array))
        np.testing.assert_array_equal(raw, array, strict=True)
        np.testing.assert_array_equal(
            from_lists("t", array.dtype, array.tolist()), array, strict=True
        )


def test_random_bytes_give_the_stated_shape_or_a_clear_error():
    rng, decoded = np.random.default_rng(0), 0
    for _ in range(5000):
        shape = rng.choice([0, 1, 2, 4, 2**62], rng.integers(0, 3)).tolist()
        raw = rng.choice([0, 0, 0, 1, 255], rng.integers(0, 9)).astype(np.uint8).tobytes()
        with contextlib.suppress(InvalidInput):
            assert list(from_raw("t", str(rng.choice(list(DTYPES))), shape, raw).shape) == shape
            decoded += 1
    assert decoded > 100


@pytest.mark.parametrize(
    ("datatype", "value"),
    [("INT8", 128), ("UINT8", -1), ("INT64", 1.5), ("INT64", 2**63), ("FP16", 1e6), ("BOOL", 2),
     ("FP32", "1"), ("FP32", None), ("FP32", [1]), ("FP32", {}), ("BYTES", 1), ("BOOL", "true")],
)  # fmt: skip
def test_values_that_would_change_are_refused(datatype, value):
    good = "a" if datatype == "BYTES" else 1
    with pytest.raises(InvalidInput, match=r"at \[1\]"):
        from_lists("t", DTYPES[datatype], [good, value])


def test_whole_floats_are_integers_and_others_are_not():
    assert from_lists("t", DTYPES["INT64"], [1.0, 2**53 + 1]).tolist() == [1, 2**53 + 1]
    assert cast("t", np.array([2.0]), DTYPES["INT32"]).tolist() == [2]
    for value, datatype in ((2.5, "INT32"), (np.nan, "INT64"), (1e300, "FP32"), (300, "UINT8")):
        with pytest.raises(InvalidInput):
            cast("t", np.array([value]), DTYPES[datatype])


def test_sizes():
    assert [parse_size(text) for text in ("256MB", "1.5 g", "64MiB", "7")] == [
        2**28,
        3 * 2**29,
        2**26,
        7,
    ]
    assert [format_size(size) for size in (7, 1536, 2**28)] == ["7 bytes", "1.5 KB", "256 MB"]
    with pytest.raises(InvalidInput):
        parse_size("-1MB")
