"""Cast: the small types against ml_dtypes, and strings against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphs import Graph, load, oracle
from libingot import IngotError

FLOATS = {
    17: ml_dtypes.float8_e4m3fn,
    18: ml_dtypes.float8_e4m3fnuz,
    19: ml_dtypes.float8_e5m2,
    20: ml_dtypes.float8_e5m2fnuz,
    23: ml_dtypes.float4_e2m1fn,
    24: ml_dtypes.float8_e8m0fnu,
    27: ml_dtypes.float6_e2m3fn,
    28: ml_dtypes.float6_e3m2fn,
}
INTEGERS = {21: ml_dtypes.uint4, 22: ml_dtypes.int4, 25: ml_dtypes.uint2, 26: ml_dtypes.int2}
TYPES = FLOATS | INTEGERS


def cast(x, to, run=lambda model: load(model).run, opset=28, **attributes):
    g = Graph(opset=opset)
    y = g.Cast(g.input(*x.shape, dtype=x.dtype), to=to, **attributes)
    return run(g.model(y))({"x0": x})[y]


def bits(code):
    return (ml_dtypes.finfo if code in FLOATS else ml_dtypes.iinfo)(TYPES[code]).bits


def every_value(code):
    return np.arange(2 ** bits(code), dtype=np.uint8).view(TYPES[code])


def boundaries(code):
    """Each number, each tie (the one past the largest too), and their neighbours."""
    numbers = every_value(code).astype(np.float64)
    numbers = np.unique(np.abs(numbers[np.isfinite(numbers)]))
    above = np.append(numbers[1:], 2 * numbers[-1] - numbers[-2])
    points = np.concatenate([numbers, above, (numbers + above) / 2]).astype(np.float32)
    return np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])


def need_type(code):
    if code not in helper.get_all_tensor_dtypes():
        pytest.skip("this release of onnx lacks the type")


@pytest.mark.parametrize("code", TYPES)
def test_every_code_is_read(code):
    need_type(code)
    values = every_value(code)
    np.testing.assert_array_equal(cast(values, TensorProto.FLOAT), values.astype(np.float32))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("code", FLOATS.keys() - {24})
def test_every_rounding_boundary(code, saturate):
    x = np.append(boundaries(code), np.float32([1e30, np.inf, np.nan]))
    x = np.concatenate([x, -x])
    largest = float(ml_dtypes.finfo(TYPES[code]).max)
    with np.errstate(all="ignore"):
        wanted = (np.clip(x, -largest, largest) if saturate else x).astype(TYPES[code])
    got = cast(x, code, saturate=saturate)
    np.testing.assert_array_equal(got.view(np.uint8), wanted.view(np.uint8))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_exponents(mode):
    x = boundaries(24)
    x = x[x >= 2.0**-126]
    got = cast(x, 24, round_mode=mode).view(np.uint8)
    np.testing.assert_array_equal(got, numpy_helper.to_float8e8m0(x, True, mode).view(np.uint8))
    ends = np.float32([0, 1e-44, np.inf, np.nan])
    assert list(cast(ends, 24, round_mode=mode).view(np.uint8)) == [0, 0, 254, 255]
    assert list(cast(ends, 24, round_mode=mode, saturate=0).view(np.uint8)) == [255] * 4


@pytest.mark.parametrize("code", INTEGERS)
@pytest.mark.parametrize("source", [np.float32, np.int32])
def test_small_integers_wrap(code, source):
    x = np.arange(-20, 20, 0.5).astype(source)
    wanted = x.astype(np.int32).astype(TYPES[code])
    np.testing.assert_array_equal(cast(x, code).view(np.uint8), wanted.view(np.uint8))


@pytest.mark.parametrize("code", [code for code in TYPES if bits(code) < 8])
@pytest.mark.parametrize("count", [1, 2, 3, 7, 9001])
def test_packing_in_files(code, count, tmp_path):
    need_type(code)
    values = np.random.default_rng(0).choice(every_value(code), count)
    g = Graph(opset=25)
    g.constants.append(helper.make_tensor("listed", code, [count], values))
    engine = load(g.model(g.Identity(values), g.Identity("listed")))
    engine.export(tmp_path / "m.onnx")
    written = map(numpy_helper.to_array, onnx.load(tmp_path / "m.onnx").graph.initializer)
    for got in (*engine.run({}).values(), *written):
        np.testing.assert_array_equal(got.view(np.uint8), values.view(np.uint8))


@pytest.mark.parametrize(
    "x",
    [
        np.float32([0.1, -0.0, 1e10, 314.15926, 1e-7, np.nan, np.inf, -np.inf]),
        np.float16([0.1, 3]),
        np.int64([-(2**63), 0, 2**63 - 1]),
        np.uint64([2**64 - 1]),
    ],
)
def test_to_text_and_back(x):
    text = cast(x, TensorProto.STRING)
    assert list(text) == list(cast(x, TensorProto.STRING, oracle, 21))
    np.testing.assert_array_equal(cast(text, helper.np_dtype_to_tensor_dtype(x.dtype)), x)


def test_doubles_survive_text():
    x = np.float64([0.1, 1 / 3, 0.1 + 0.2, 5e-324])
    np.testing.assert_array_equal(cast(cast(x, TensorProto.STRING), TensorProto.DOUBLE), x)


@pytest.mark.parametrize("text", ["", "1,5", "Hello"])
def test_text_that_is_no_number(text):
    with pytest.raises(IngotError, match=r"element 1 .* not a number"):
        cast(np.array(["1", text], object), TensorProto.INT32)
