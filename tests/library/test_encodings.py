import contextlib

import numpy as np
import pytest

from branchline.encodings import decode, encode
from branchline.errors import InvalidInput
from branchline.tensors import DATATYPES


def round_trip(array, wanted):
    used, data = encode(array, wanted)
    return decode("t", DATATYPES[array.dtype], array.shape, used, data)


def activations(rng):
    shape = rng.choice([1, 2, 5, 40], rng.integers(0, 5)).tolist()[:3] + [3] * rng.integers(2)
    return np.asarray(np.maximum(rng.normal(size=shape), 0) * 10 ** rng.uniform(-9, 9), np.float32)


def test_zstd_is_exact_and_q8_is_within_half_a_step_whatever_the_other_rows():
    rng, quantised = np.random.default_rng(0), 0
    for _ in range(300):
        array = activations(rng)
        np.testing.assert_array_equal(round_trip(array, "zstd"), array, strict=True)
        found = round_trip(array, "q8")
        assert (found.shape, found.dtype) == (array.shape, array.dtype)
        assert abs(found - array).max() <= np.ptp(array) / 255 * 0.501
        if array.ndim:
            np.testing.assert_array_equal(round_trip(array[:1], "q8"), found[:1])
        quantised += not np.array_equal(found, array)
    assert quantised > 30


@pytest.mark.parametrize(
    "odd", [np.full((2, 99), np.inf, np.float32), np.arange(900).reshape(2, -1)]
)
def test_what_cannot_be_quantised_travels_exactly(odd):
    np.testing.assert_array_equal(round_trip(odd, "q8"), odd, strict=True)


def test_damaged_data_gives_the_stated_shape_or_a_clear_error():
    rng, array = np.random.default_rng(0), np.arange(400, dtype=np.float32).reshape(2, 4, 50)
    for wanted in ("zstd", "q8") * 300:
        data = bytearray(encode(array, wanted)[1])
        data[rng.integers(len(data))] = rng.integers(256)
        with contextlib.suppress(InvalidInput), np.errstate(all="ignore"):
            assert decode("t", "FP32", array.shape, wanted, bytes(data)).shape == array.shape
